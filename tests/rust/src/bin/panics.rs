//! Checks survive differentiation, and the next request is unharmed.
use cases::*;
use enzyme_autodiff::{gradient, jacobian};

fn picky(x: &[f64], index: usize) -> f64 {
    let mut all = vec![(1u8, x[0])];
    all.extend(x.iter().map(|&x| (2, x * x)));
    assert!(x[0] > 0.0, "{} is not positive", x[0]);
    all.clone()[index].1
}

fn main() {
    let plain = |x: &[f64]| {
        assert!(x[0] < 1.0);
        x[0] * x[1]
    };
    assert_eq!(panic_of(|| gradient(plain, &[2.0, 1.0])), "assertion failed: x[0] < 1.0");
    assert!(panic_of(|| gradient(plain, &[0.5])).starts_with("index out of bounds"));
    assert!(
        panic_of(|| gradient(|x: &[f64]| x.iter().copied().find(|&x| x > 9.0).unwrap(), &[0.5]))
            .contains("None")
    );
    for (x, index, message) in
        [(-1.0, 1, "-1 is not positive"), (1.0, 7, "index out of bounds"), (3.0, 1, "")].repeat(50)
    {
        let reverse = || gradient(|x| picky(x, index), &[x]);
        let forward = || jacobian(|y| [picky(&[y[0] * x], index)], &[1.0]);
        if message.is_empty() {
            assert_eq!((reverse(), forward()), (vec![6.0], vec![vec![18.0]]));
        } else {
            assert!(
                panic_of(reverse).starts_with(message) && panic_of(forward).starts_with(message)
            );
        }
    }
}
