//! Some of `benches/kernels` in Rust, for its harness.

use enzyme_autodiff::autodiff_reverse;
use std::slice::{from_raw_parts, from_raw_parts_mut};

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn soft_maximum(x: &[f64]) -> f64 {
    let largest = x.iter().fold(x[0], |largest, &x| if x > largest { x } else { largest });
    largest + x.iter().map(|x| (x - largest).exp()).sum::<f64>().ln()
}

#[autodiff_reverse(d_log_sum_exp, Duplicated, Const, Const, ActiveOnly)]
fn log_sum_exp(x: &[f64], _data: &[f64], _d: usize) -> f64 {
    soft_maximum(x)
}

#[autodiff_reverse(d_polynomial, Duplicated, Const, Const, ActiveOnly)]
fn polynomial(x: &[f64], data: &[f64], _d: usize) -> f64 {
    let squared_error = |(i, &wanted): (usize, &f64)| {
        let t = -1.0 + 2.0 * i as f64 / (data.len() - 1) as f64;
        let step = |(residual, power): (f64, f64), x: &f64| (residual - x * power, power * t);
        x.iter().fold((wanted, 1.0), step).0.powi(2)
    };
    data.iter().enumerate().map(squared_error).sum::<f64>() / 2.0
}

#[autodiff_reverse(d_network, Duplicated, Const, Const, ActiveOnly)]
fn network(x: &[f64], data: &[f64], d: usize) -> f64 {
    const CLASSES: usize = 8;
    let width = x.len() / (d + CLASSES);
    let (first, second) = x.split_at(width * d);
    let loss = |(row, input): (usize, &[f64])| {
        let mut hidden: Vec<_> = first.chunks_exact(d).map(|unit| dot(unit, input)).collect();
        hidden.iter_mut().for_each(|unit| *unit = unit.tanh());
        let scores: Vec<_> = second.chunks_exact(width).map(|class| dot(class, &hidden)).collect();
        soft_maximum(&scores) - scores[row % CLASSES]
    };
    data.chunks_exact(d).enumerate().map(loss).sum()
}

fn solve_cubic(target: f64) -> f64 {
    let mut y = target;
    loop {
        let change = (y * y * y + y - target) / (3.0 * y * y + 1.0);
        y -= change;
        if change.abs() <= 1e-13 {
            return y;
        }
    }
}

#[autodiff_reverse(d_fixed_point, Duplicated, Const, Const, ActiveOnly)]
fn fixed_point(x: &[f64], data: &[f64], _d: usize) -> f64 {
    data.iter().enumerate().map(|(i, data)| solve_cubic(x[i % x.len()] + 20.0 * data).powi(2)).sum()
}

macro_rules! export {
    ($($kernel:ident $derivative:ident)*) => {$(const _: () = {
        #[unsafe(export_name = concat!(stringify!($kernel), "_primal"))]
        unsafe extern "C" fn primal(x: *const f64, n: u32, data: *const f64, m: u32, d: u32) -> f64 {
            // SAFETY: the harness passes arrays of these lengths.
            unsafe { $kernel(from_raw_parts(x, n as _), from_raw_parts(data, m as _), d as _) }
        }

        #[unsafe(export_name = concat!(stringify!($kernel), "_gradient"))]
        unsafe extern "C" fn gradient(x: *const f64, dx: *mut f64, n: u32, data: *const f64, m: u32, d: u32) {
            // SAFETY: as above.
            unsafe {
                let (x, dx) = (from_raw_parts(x, n as _), from_raw_parts_mut(dx, n as _));
                $derivative(x, dx, from_raw_parts(data, m as _), d as _, 1.0)
            }
        }
    };)*};
}

export!(log_sum_exp d_log_sum_exp polynomial d_polynomial network d_network fixed_point d_fixed_point);
