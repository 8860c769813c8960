//! stops: there was a panic in differentiated code, which cannot run the handler
fn main() {
    let careful = |x: &[f64]| std::panic::catch_unwind(|| x[0] * x[1]).unwrap_or(x[0]);
    assert_eq!(enzyme_autodiff::gradient(careful, &[2.0, 3.0]), [3.0, 2.0]);
    std::panic::set_hook(Box::new(|_| ()));
    println!("WRONG {:?}", enzyme_autodiff::gradient(careful, &[2.0]));
}
