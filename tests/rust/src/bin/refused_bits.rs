//! refused: src/bin/refused_bits.rs:7: error: this computes a number from the bits of another
//! refused: requested in 'refused_bits::d_outer::{{closure}}' at src/bin/refused_bits.rs:10
//! refused: which reaches 'refused_bits::outer' at src/bin/refused_bits.rs:12
//! refused: which reaches 'refused_bits::rough_root' at src/bin/refused_bits.rs:7

fn rough_root(x: f64) -> f64 {
    f64::from_bits((x.to_bits() >> 1) + (1023 << 51))
}

#[enzyme_autodiff::autodiff_reverse(d_outer, Active, Active)]
fn outer(x: f64) -> f64 {
    rough_root(x) * x
}

fn main() {
    println!("WRONG {:?}", d_outer(4.0, 1.0));
}
