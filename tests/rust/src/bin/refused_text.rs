//! refused: writes a number with a derivative to text
//! refused: writes a number with a derivative to text
//! refused: writes a number with a derivative to text
//! refused: writes a number with a derivative to text

use std::fmt::Write;

#[enzyme_autodiff::autodiff_reverse(d_reparsed, Active, Active)]
fn reparsed(x: f64) -> f64 {
    let mut written = String::new();
    write!(written, "{x}").unwrap();
    let mut bytes = Vec::new();
    std::io::Write::write_fmt(&mut bytes, format_args!("{x:?}")).unwrap();
    let sent = String::from_utf8(bytes).unwrap();
    let texts = [written, sent, format!("{:e}", x * x), x.to_string()];
    texts.iter().map(|text| text.parse::<f64>().unwrap()).product::<f64>() * x
}

fn main() {
    println!("WRONG {:?}", d_reparsed(2.0, 1.0));
}
