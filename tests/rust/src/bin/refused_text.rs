//! refused: writes a number with a derivative to text
//! refused: writes a number with a derivative to text
//! refused: writes a number with a derivative to text
//! refused: 3 problems

use std::fmt::Write;

#[enzyme_autodiff::autodiff_reverse(d_reparsed, Active, Active)]
fn reparsed(x: f64) -> f64 {
    println!("The console does not count: {x}");
    let mut written = String::new();
    write!(written, "{x}").unwrap();
    let texts = [written, format!("{:e}", x * x), x.to_string()];
    texts.iter().map(|text| text.parse::<f64>().unwrap()).product::<f64>() * x
}

fn main() {
    println!("WRONG {:?}", d_reparsed(2.0, 1.0));
}
