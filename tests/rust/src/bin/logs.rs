//! A number with a derivative may go to the console, and anywhere else if no number is read back.
//! prints: 2 times 2.5

use cases::assert_close;
use std::io::{BufWriter, Write};

#[enzyme_autodiff::autodiff_reverse(d_logged, Active, Active)]
fn logged(x: f64) -> f64 {
    let (mut bytes, mut text) = (Vec::new(), String::new());
    let mut file = BufWriter::new(std::fs::File::create("log.txt").unwrap());
    let mut product = 1.0;
    for step in 0..3 {
        product *= x;
        writeln!(bytes, "{step}: {product}").unwrap();
        writeln!(file, "{product:e}").unwrap();
        std::fmt::Write::write_fmt(&mut text, format_args!("{product:.1} ")).unwrap();
    }
    assert_eq!(String::from_utf8(bytes).unwrap(), "0: 2\n1: 4\n2: 8\n");
    assert_eq!(text, "2.0 4.0 8.0 ");
    product
}

#[enzyme_autodiff::autodiff_reverse(d_scaled, Active, Const, Active)]
fn scaled(x: f64, factor: &str) -> f64 {
    println!("{x} times {factor}");
    x * factor.parse::<f64>().unwrap()
}

fn main() {
    assert_close(&[d_scaled(2.0, "2.5", 1.0).1], &[2.5]);
    assert_close(&[d_logged(2.0, 1.0).1], &[12.0]);
    assert_eq!(std::fs::read_to_string("log.txt").unwrap(), "2e0\n4e0\n8e0\n");
}
