use cases::*;
use nalgebra::{Matrix3, Rotation3, Vector3};

fn main() {
    both_modes(|x| {
        let (a, b) = (Vector3::new(x[0], x[1], x[2]), Vector3::from_column_slice(&x[2..]));
        let matrix = Matrix3::identity() * 3.0 + a * b.transpose();
        (matrix.try_inverse().unwrap() * a.cross(&b)).norm()
            + (Rotation3::new(a) * b).x
            + matrix.determinant()
    });
}
