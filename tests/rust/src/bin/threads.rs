//! Each thread has derivatives of its own.
use enzyme_autodiff::gradient;

fn main() {
    let tagged = |x: &[f64]| {
        vec![(1u8, x[0]); 50].clone().iter().map(|&(tag, x)| f64::from(tag) * x * x).sum()
    };
    std::thread::scope(|scope| {
        for x in [1.0, 2.0, 3.0, 4.0] {
            scope.spawn(move || {
                (0..500).for_each(|_| assert_eq!(gradient(tagged, &[x]), [100.0 * x]))
            });
        }
    });
}
