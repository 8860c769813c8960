//! The signatures are those of `std::autodiff`.
#![forbid(unsafe_code)]
#![deny(warnings)]
use cases::*;
use enzyme_autodiff::{autodiff_forward, autodiff_reverse};

#[autodiff_forward(by_x, Dual, Const, Dual)]
#[autodiff_forward(only_slope, Dual, Dual, DualOnly)]
#[autodiff_forward(only_value, Dual, Dual, Const)]
#[autodiff_forward(two_ways, 2, Dual, Dual, Dual)]
#[autodiff_forward(two_slopes, 2, Dual, Dual, DualOnly)]
#[autodiff_reverse(both, Active, Active, Active)]
#[autodiff_reverse(both_only, Active, Active, ActiveOnly)]
#[autodiff_reverse(second_only, ActiveOnly, Active, Active)]
fn valley(x: f64, y: f64) -> f64 {
    (1.0 - x).powi(2) + 100.0 * (y - x * x).powi(2)
}

#[autodiff_forward(push_forward, Dual, Dual, Const)]
#[autodiff_forward(packed, 2, Dualv, Dualv, Const)]
#[autodiff_reverse(pull_back, Duplicated, Duplicated, Const)]
#[autodiff_reverse(two_rows, 2, Duplicated, Duplicated, Const)]
fn polar(x: &[f64], y: &mut [f64]) -> usize {
    y[0] = x[0] * x[1];
    y[1] = x[0] + 3.0 * x[1];
    7
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Spring {
    stiffness: f32,
    rest: f64,
}

#[autodiff_reverse(d_energy, Active, Active, Const, Active)]
fn energy(Spring { stiffness, rest }: Spring, mut at: [f64; 2], label: String) -> f64 {
    at[0] -= rest;
    f64::from(stiffness) * at[0] * at[1] * label.len() as f64
}

#[autodiff_forward(d_pair, Dual, Dual)]
#[autodiff_reverse(pair_back, Active, Active)]
fn pair(x: f32) -> (f32, [f32; 2]) {
    (x * x, [2.0 * x, 5.0])
}

#[autodiff_forward(d_squares, Dual, Dual)]
fn squares(mut x: Vec<f64>) -> Vec<f64> {
    x.push(x[0] * x[1]);
    x.into_iter().map(|x| x * x).collect()
}

#[autodiff_forward(d_root, Dual, Dual)]
fn root(x: f64) -> Result<f64, String> {
    if x >= 0.0 { Ok(x.sqrt()) } else { Err(format!("{x}")) }
}

#[autodiff_reverse(d_dot, Duplicated, Const, Active)]
fn dot<T: Copy + std::iter::Sum + std::ops::Mul<Output = T>, const N: usize>(
    a: &[T; N],
    b: impl AsRef<[T]>,
) -> T {
    a.iter().zip(b.as_ref()).map(|(&a, &b)| a * b).sum()
}

#[autodiff_reverse(d_nothing, Const)]
fn nothing(_: f64) {}

fn main() {
    assert_eq!(by_x(1.0, 1.0, 3.0), (400.0, -800.0));
    assert_eq!((only_slope(1.0, 1.0, 3.0, 1.0), only_value(1.0, 1.0, 3.0, 1.0)), (-400.0, 400.0));
    assert_eq!(two_ways(1.0, 1.0, 0.0, 3.0, 0.0, 1.0), [400.0, -800.0, 400.0]);
    assert_eq!(two_slopes(1.0, 1.0, 0.0, 3.0, 0.0, 1.0), [-800.0, 400.0]);
    assert_eq!(both(1.0, 3.0, 1.0), (400.0, -800.0, 400.0));
    assert_eq!(
        (both_only(1.0, 3.0, 0.5), second_only(1.0, 3.0, 1.0)),
        ((-400.0, 200.0), (400.0, 400.0))
    );

    let (x, mut y, mut dy) = ([2.0, 5.0], [0.0; 2], [9.0; 2]);
    assert_eq!(
        (push_forward(&x, &[1.0, 0.0], &mut y, &mut dy), y, dy),
        (7, [10.0, 17.0], [5.0, 1.0])
    );
    let mut columns = [0.0; 4];
    packed(&x, &[1.0, 0.0, 0.0, 1.0], &mut y, &mut columns);
    assert_eq!(columns, [5.0, 1.0, 2.0, 3.0]);
    let (mut dx, mut seed) = ([100.0, 0.0], [1.0, 10.0]);
    assert_eq!((pull_back(&x, &mut dx, &mut y, &mut seed), dx, seed), (7, [115.0, 32.0], [0.0; 2]));
    let [mut first, mut second] = [[0.0; 2]; 2];
    two_rows(&x, &mut first, &mut second, &mut y, &mut [1.0, 0.0], &mut [0.0, 1.0]);
    assert_eq!([first, second], [[5.0, 2.0], [1.0, 3.0]]);

    let slopes = d_energy(Spring { stiffness: 2.0, rest: 1.0 }, [4.0, 5.0], "ab".into(), 1.0);
    assert_eq!(slopes, (60.0, Spring { stiffness: 30.0, rest: -20.0 }, [20.0, 12.0]));
    assert_eq!(d_pair(3.0, 1.0), ((9.0, [6.0, 5.0]), (6.0, [2.0, 0.0])));
    assert_eq!(pair_back(3.0, (1.0, [10.0, 100.0])), ((9.0, [6.0, 5.0]), 26.0));
    assert_eq!(
        d_squares(vec![2.0, 3.0], vec![1.0, 0.0]),
        (vec![4.0, 9.0, 36.0], vec![4.0, 0.0, 36.0])
    );
    assert_eq!((d_root(4.0, 1.0), d_root(-1.0, 1.0).0), ((Ok(2.0), Ok(0.25)), Err("-1".into())));

    let (mut narrow, mut wide) = ([0.0f32; 2], [0.0f64; 3]);
    assert_eq!((d_dot(&[1.0, 2.0], &mut narrow, [3.0, 4.0], 1.0), narrow), (11.0, [3.0, 4.0]));
    assert_eq!((d_dot(&[1.0; 3], &mut wide, vec![3.0, 4.0], 2.0), wide), (7.0, [6.0, 8.0, 0.0]));
    d_nothing(1.0);

    // A library's own derivatives.
    assert_eq!((d_cube(2.0f32, 1.0), d_cube(2.0f64, 1.0)), ((8.0, 12.0), (8.0, 12.0)));
    let mut dx = [0.0; 2];
    assert_eq!(d_length(&[3.0, 4.0], &mut dx, 1.0), 5.0);
    assert_close(&dx, &[0.6, 0.8]);
}
