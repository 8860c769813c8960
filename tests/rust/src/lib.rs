//! What the cases share. It is also their "other crate".

use enzyme_autodiff::{check_gradient, gradient, jacobian};

pub const POINT: [f64; 5] = [0.7, -1.3, 2.1, 0.4, 1.6];

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64]) {
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-11 * b.abs().max(1.0);
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_close),
        "WRONG: {found:?}, not {expected:?}"
    );
}

/// Reverse mode must agree with finite differences, and forward mode with reverse mode.
#[track_caller]
pub fn both_modes(function: impl Fn(&[f64]) -> f64) {
    for x in [POINT, POINT.map(|x| 0.9 - x * 0.6)] {
        let slopes = gradient(&function, &x);
        assert!(slopes.iter().any(|&slope| slope != 0.0), "WRONG: {slopes:?}");
        check_gradient(&function, &x, &slopes).expect("WRONG");
        assert_close(&jacobian(|x| [function(x)], &x)[0], &slopes);
    }
}

/// The message of the panic that `action` must end in.
#[track_caller]
pub fn panic_of<T>(action: impl FnOnce() -> T) -> String {
    std::panic::set_hook(Box::new(|_| ()));
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(action));
    drop(std::panic::take_hook());
    let payload = outcome.err().expect("WRONG: no panic");
    payload
        .downcast_ref::<&str>()
        .map(|text| text.to_string())
        .or(payload.downcast_ref().cloned())
        .unwrap()
}

#[inline(never)]
pub fn norm(x: &[f64]) -> f64 {
    x.iter().map(|x| x * x).sum::<f64>().sqrt()
}

#[enzyme_autodiff::autodiff_reverse(d_cube, Active, Active)]
pub fn cube<T: Copy + std::ops::Mul<Output = T>>(x: T) -> T {
    x * x * x
}

#[enzyme_autodiff::autodiff_reverse(d_length, Duplicated, Active)]
pub fn length(x: &[f64]) -> f64 {
    norm(x)
}
