//! refused: an `Active` argument must be plain numbers, but `&f64` is not
#[enzyme_autodiff::autodiff_reverse(d_read, Active, Active)]
fn read<T: std::borrow::Borrow<f64>>(x: T) -> f64 {
    *x.borrow()
}

fn main() {
    println!("WRONG {:?}", d_read(&1.0, 1.0));
}
