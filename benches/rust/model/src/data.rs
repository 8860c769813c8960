use nalgebra::{DMatrix, DVector};
use ndarray::{Array1, Array2};

pub const INPUTS: usize = 6;

pub struct Data {
    pub loads: Array2<f64>,
    pub sags: Array1<f64>,
}

pub fn stiffness() -> DMatrix<f64> {
    DMatrix::from_fn(INPUTS, INPUTS, |i, j| [2.0, -1.0].get(i.abs_diff(j)).copied().unwrap_or(0.0))
}

pub fn generate(count: usize) -> Data {
    let loads = Array2::from_shape_fn((count, INPUTS), |(i, j)| ((i * INPUTS + j) as f64).sin());
    let factors = stiffness().cholesky().expect("the chain is stable");
    let sag = |load: ndarray::ArrayView1<f64>| {
        factors.solve(&DVector::from_iterator(INPUTS, load.iter().copied())).amax()
    };
    Data { sags: loads.rows().into_iter().map(sag).collect(), loads }
}
