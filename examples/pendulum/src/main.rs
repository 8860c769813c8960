//! How a pendulum's period depends on its length and its swing. The period comes from a C library.
//! Run it with `cargo enzyme run`.

use enzyme_autodiff::autodiff_reverse;

const GRAVITY: f64 = 9.81;

unsafe extern "C" {
    safe fn elliptic_k(modulus: f64) -> f64;
}

#[autodiff_reverse(d_period, Active, Active, Active)]
fn period(length: f64, swing: f64) -> f64 {
    4.0 * (length / GRAVITY).sqrt() * elliptic_k((swing / 2.0).sin())
}

fn main() {
    let (seconds, per_metre, per_radian) = d_period(1.0, 1.0, 1.0);
    println!("{seconds:.6} s, {per_metre:.6} s/m, {per_radian:.6} s/rad");
}
