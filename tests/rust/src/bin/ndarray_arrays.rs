use cases::*;
use ndarray::{Array1, Array2, Axis};

fn matrix(x: &[f64]) -> Array2<f64> {
    Array2::from_shape_fn((5, 5), |(i, j)| x[i] * x[j].cos() + i as f64)
}

fn main() {
    both_modes(|x| {
        let v = Array1::from(x.to_vec());
        (&v * &v.mapv(f64::sin) + 2.0 * &v).sum()
    });
    both_modes(|x| matrix(x).dot(&Array1::from(x.to_vec())).mapv(f64::sin).sum());
    both_modes(|x| matrix(x).dot(&matrix(x).t()).sum_axis(Axis(0)).mapv(f64::sin).sum());
}
