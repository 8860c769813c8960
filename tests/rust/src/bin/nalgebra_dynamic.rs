//! The LU solve is wrong if aliasing scopes reach Enzyme.
use cases::*;
use nalgebra::{DMatrix, DVector};

fn matrix(x: &[f64], size: usize) -> DMatrix<f64> {
    DMatrix::from_fn(size, size, |i, j| {
        (x[i % 5] * (j + 1) as f64).sin() + if i + j == size - 1 { 4.0 } else { 0.0 }
    })
}

fn main() {
    both_modes(|x| (matrix(x, 5) * DVector::from_column_slice(x)).norm());
    both_modes(|x| matrix(x, 5).lu().solve(&DVector::from_column_slice(x)).unwrap().sum());
    both_modes(|x| (matrix(x, 8) * matrix(x, 8).transpose()).map(f64::sin).sum());
}
