//! Derivatives of a closure over a slice.

use crate::{autodiff_forward, autodiff_reverse};

mod sealed {
    pub trait Sealed: Copy + Into<f64> {
        const ZERO: Self;
        const ONE: Self;
        const EPSILON: f64;

        fn rounded(value: f64) -> Self;
    }
}

/// `f32` or `f64`.
pub trait Float: sealed::Sealed {}

macro_rules! float {
    ($($type:ty),*) => {$(
        impl Float for $type {}

        impl sealed::Sealed for $type {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const EPSILON: f64 = <$type>::EPSILON as f64;

            fn rounded(value: f64) -> Self {
                value as Self
            }
        }
    )*};
}
float!(f32, f64);

#[autodiff_reverse(add_gradient, Const, Duplicated, ActiveOnly)]
fn scalar<T: Float>(function: &mut impl FnMut(&[T]) -> T, x: &[T]) -> T {
    function(x)
}

#[autodiff_forward(jacobian_times, Const, Dual, Dual)]
fn vector<T: Float, Y: AsRef<[T]>>(function: &mut impl FnMut(&[T]) -> Y, x: &[T], y: &mut [T]) {
    y.copy_from_slice(function(x).as_ref());
}

#[autodiff_forward(hessian_times, Const, Dual, Dual)]
fn slopes<T: Float>(function: &mut impl FnMut(&[T]) -> T, x: &[T], gradient: &mut [T]) {
    add_gradient(function, x, gradient, T::ONE);
}

/// The gradient of `function` at `x`, from one reverse pass.
///
/// ```
/// let slopes = enzyme_autodiff::gradient(|x| x[0] * x[1], &[2.0, 5.0]);
/// assert_eq!(slopes, [5.0, 2.0]);
/// ```
pub fn gradient<T: Float>(mut function: impl FnMut(&[T]) -> T, x: &[T]) -> Vec<T> {
    let mut gradient = vec![T::ZERO; x.len()];
    // The closure may have captured `x` too, as a constant.
    add_gradient(&mut function, &Vec::from(x), &mut gradient, T::ONE);
    gradient
}

/// The derivative of output `i` by `x[j]`, at `[i][j]`. It takes a forward pass for each `j`.
///
/// ```
/// let rows = enzyme_autodiff::jacobian(|x| [x[0] * x[1], x[1]], &[2.0, 5.0]);
/// assert_eq!(rows, [[5.0, 2.0], [0.0, 1.0]]);
/// ```
pub fn jacobian<T: Float, Y: AsRef<[T]>>(
    mut function: impl FnMut(&[T]) -> Y,
    x: &[T],
) -> Vec<Vec<T>> {
    let outputs = function(x).as_ref().len();
    by_columns(x, outputs, |x, direction, y, column| {
        jacobian_times(&mut function, x, direction, y, column);
    })
}

/// The second derivative by `x[i]` and `x[j]`, at `[i][j]`. It takes a forward pass over the
/// reverse pass for each `j`.
///
/// ```
/// let rows = enzyme_autodiff::hessian(|x| x[0] * x[0] * x[1], &[2.0, 5.0]);
/// assert_eq!(rows, [[10.0, 4.0], [4.0, 0.0]]);
/// ```
pub fn hessian<T: Float>(mut function: impl FnMut(&[T]) -> T, x: &[T]) -> Vec<Vec<T>> {
    by_columns(x, x.len(), |x, direction, gradient, column| {
        hessian_times(&mut function, x, direction, gradient, column);
    })
}

/// `product` gets `x`, a direction, and zeros for a value and for its tangent.
fn by_columns<T: Float>(
    x: &[T],
    outputs: usize,
    mut product: impl FnMut(&[T], &[T], &mut [T], &mut [T]),
) -> Vec<Vec<T>> {
    let (x, mut direction) = (x.to_vec(), vec![T::ZERO; x.len()]);
    let mut rows = vec![direction.clone(); outputs];
    for input in 0..x.len() {
        let [mut value, mut column] = [(); 2].map(|()| vec![T::ZERO; outputs]);
        direction[input] = T::ONE;
        product(&x, &direction, &mut value, &mut column);
        direction[input] = T::ZERO;
        rows.iter_mut().zip(column).for_each(|(row, slope)| row[input] = slope);
    }
    rows
}
