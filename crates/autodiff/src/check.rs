//! Compares a gradient with finite differences.

use crate::{Float, gradient};
use std::fmt;

/// The first entry of a gradient that finite differences contradict.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mismatch {
    /// Which entry.
    pub index: usize,
    /// What the gradient has there.
    pub derivative: f64,
    /// The closest of the estimates.
    pub estimate: f64,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { index, derivative, estimate } = self;
        write!(
            f,
            "the derivative by x[{index}] is {derivative}, but finite differences give {estimate}"
        )
    }
}

impl std::error::Error for Mismatch {}

/// Checks the [`gradient`] of `function` at `x`, as [`check_gradient`] does.
///
/// ```
/// enzyme_autodiff::check(|x: &[f64]| x[0].sin() * x[1], &[0.5, 2.0]).unwrap();
/// ```
pub fn check<T: Float>(mut function: impl FnMut(&[T]) -> T, x: &[T]) -> Result<(), Mismatch> {
    let slopes = gradient(&mut function, x);
    check_gradient(function, x, &slopes)
}

/// Checks a gradient against central differences, to about five digits for `f64` and two for `f32`,
/// or as far as the rounding of the function's value allows.
///
/// ```
/// let square = |x: &[f64]| x[0] * x[0];
/// assert!(enzyme_autodiff::check_gradient(square, &[3.0], &[6.0]).is_ok());
/// assert_eq!(enzyme_autodiff::check_gradient(square, &[3.0], &[6.001]).unwrap_err().index, 0);
/// ```
///
/// # Panics
///
/// If `gradient` and `x` differ in length.
#[track_caller]
pub fn check_gradient<T: Float>(
    mut function: impl FnMut(&[T]) -> T,
    x: &[T],
    gradient: &[T],
) -> Result<(), Mismatch> {
    assert_eq!(gradient.len(), x.len(), "the gradient and the point differ in length");
    let (mut moved, tolerance) = (x.to_vec(), T::EPSILON.cbrt());
    for (index, (&centre, &derivative)) in x.iter().zip(gradient).enumerate() {
        let (centre, derivative): (f64, f64) = (centre.into(), derivative.into());
        // Gives a slope and its rounding error.
        let mut estimate = |step: f64| {
            let [(left, below), (right, above)] = [-step, step].map(|step| -> (f64, f64) {
                moved[index] = T::rounded(centre + step);
                (moved[index].into(), function(&moved).into())
            });
            let rounding = 8.0 * T::EPSILON * (below.abs() + above.abs());
            ((above - below) / (right - left), rounding / (right - left))
        };
        // A function may curve on the scale of its argument, or on that of 1.
        let step = tolerance * centre.abs().max(1.0);
        let (coarse, rounding) = estimate(step);
        let finer = [step / 16.0, tolerance, tolerance * centre.abs()].map(|step| estimate(step).0);
        moved[index] = x[index];
        let distance = |estimate: f64| (estimate - derivative).abs();
        let closest = finer.into_iter().fold(coarse, |best, next| {
            if best.is_nan() || distance(next) < distance(best) { next } else { best }
        });
        let truncation = (coarse - finer[0]).abs() / 16.0;
        let allowed = tolerance * closest.abs() + rounding.max(0.0) + truncation.min(tolerance);
        if !distance(closest).le(&allowed) {
            return Err(Mismatch { index, derivative, estimate: closest });
        }
    }
    Ok(())
}
