//! Two `f32` travel in one integer.
use enzyme_autodiff::{check, gradient, jacobian};

#[inline(never)]
fn rotate([x, y]: [f32; 2], angle: f32) -> [f32; 2] {
    [x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()]
}

fn spiral(x: &[f32]) -> f32 {
    let mut points = vec![[x[0], x[1]]];
    for step in 0..6 {
        points.push(rotate(points[step], x[2]));
    }
    points.iter().map(|[a, b]| a + 2.0 * b).sum()
}

fn main() {
    let x = [0.5, 1.5, 0.3];
    check(spiral, &x).unwrap();
    let (reverse, forward) = (gradient(spiral, &x), jacobian(|x| [spiral(x)], &x));
    assert!(
        reverse.iter().zip(&forward[0]).all(|(a, b)| (a - b).abs() < 1e-4),
        "{reverse:?} {forward:?}"
    );
    assert_eq!(gradient(|x: &[f32]| x.iter().product(), &[2.0, 3.0, 4.0]), [12.0, 8.0, 6.0]);
}
