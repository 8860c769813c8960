use cases::*;
use enzyme_autodiff::{autodiff_forward, autodiff_reverse, check_gradient, gradient, hessian};

#[autodiff_reverse(d_bowl, Duplicated, Duplicated)]
fn bowl(x: &[f64; 2], y: &mut f64) {
    *y = x[0] * x[0] * x[1] + x[1] * x[0];
}

#[autodiff_forward(curvature, Dual, Dual, Dual, Dual)]
fn slopes(x: &[f64; 2], dx: &mut [f64; 2], y: &mut f64, dy: &mut f64) {
    d_bowl(x, dx, y, dy);
}

#[autodiff_reverse(second, Active, Active)]
fn first(x: f64) -> f64 {
    d_cube(x, 1.0).1
}

fn check(function: impl Fn(&[f64]) -> f64) {
    for (i, row) in hessian(&function, &POINT).iter().enumerate() {
        check_gradient(|x| gradient(&function, x)[i], &POINT, row).expect("WRONG");
    }
}

fn main() {
    let (mut dx, mut column) = ([0.0; 2], [0.0; 2]);
    curvature(
        &[2.0, 3.0],
        &[1.0, 0.0],
        &mut dx,
        &mut column,
        &mut 0.0,
        &mut 0.0,
        &mut 1.0,
        &mut 0.0,
    );
    assert_eq!((dx, column), ([15.0, 6.0], [6.0, 5.0]));
    assert_eq!(second(2.0, 1.0), (12.0, 12.0));
    check(|x| {
        x.windows(2).map(|w| 100.0 * (w[1] - w[0] * w[0]).powi(2) + (1.0 - w[0]).powi(2)).sum()
    });
    check(|x| {
        let mut path = vec![x[0]];
        for step in 0..9 {
            path.push(path[step].sin() * x[step % 5]);
        }
        norm(&path)
    });
    check(|x| {
        let mut pairs: Vec<_> = x.iter().enumerate().map(|(i, x)| (i, x.exp())).collect();
        pairs.rotate_left(2);
        pairs.clone().iter().fold(0.3, |all, &(i, x)| (all * x).sin() + i as f64)
    });
}
