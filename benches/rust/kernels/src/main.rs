//! Times gradients in Rust against the same algorithms in C, and prints a row for each.

use enzyme_autodiff::autodiff_reverse;
use std::time::Instant;

const DIMENSIONS: usize = 8;
const HIDDEN: usize = 32;
const STEPS: usize = 100;

#[autodiff_reverse(d_mixture, Duplicated, Const, ActiveOnly)]
fn mixture(x: &[f64], data: &[f64]) -> f64 {
    let (mut terms, mut total) = (vec![0.0; x.len() / (2 * DIMENSIONS)], 0.0);
    for point in data.chunks_exact(DIMENSIONS) {
        let mut largest = f64::NEG_INFINITY;
        for (term, component) in terms.iter_mut().zip(x.chunks_exact(2 * DIMENSIONS)) {
            let (mean, scale) = component.split_at(DIMENSIONS);
            let distance: f64 =
                (0..DIMENSIONS).map(|d| ((point[d] - mean[d]) * scale[d]).powi(2)).sum();
            *term = -0.5 * distance;
            largest = largest.max(*term);
        }
        total += largest + terms.iter().map(|term| (term - largest).exp()).sum::<f64>().ln();
    }
    total
}

#[autodiff_reverse(d_network, Duplicated, Const, ActiveOnly)]
fn network(x: &[f64], data: &[f64]) -> f64 {
    let inputs = x.len() / HIDDEN - 1;
    let error = |row: &[f64]| {
        let neuron = |weights: &[f64]| {
            weights[inputs] * weights.iter().zip(row).map(|(w, x)| w * x).sum::<f64>().tanh()
        };
        (x.chunks_exact(inputs + 1).map(neuron).sum::<f64>() - row[0]).powi(2)
    };
    data.chunks_exact(inputs).map(error).sum()
}

#[autodiff_reverse(d_diffusion, Duplicated, Const, ActiveOnly)]
fn diffusion(x: &[f64], data: &[f64]) -> f64 {
    let mut now = x.to_vec();
    for _ in 0..STEPS {
        let mut next = vec![0.0; now.len()];
        for i in 1..now.len() - 1 {
            next[i] =
                now[i] + 0.1 * (1.0 + now[i] * now[i]) * (now[i - 1] - 2.0 * now[i] + now[i + 1]);
        }
        now = next;
    }
    now.iter().zip(data).map(|(x, weight)| x * weight).sum()
}

type InRust = fn(&[f64], &mut [f64], &[f64], f64);
type InC = unsafe extern "C" fn(*const f64, *mut f64, usize, *const f64, usize);

unsafe extern "C" {
    fn c_mixture(_: *const f64, _: *mut f64, _: usize, _: *const f64, _: usize);
    fn c_network(_: *const f64, _: *mut f64, _: usize, _: *const f64, _: usize);
    fn c_diffusion(_: *const f64, _: *mut f64, _: usize, _: *const f64, _: usize);
}

fn main() {
    let kernels: [(&str, InRust, InC, usize, usize); 3] = [
        ("Gaussian mixture", d_mixture, c_mixture, 20 * 2 * DIMENSIONS, 2000 * DIMENSIONS),
        ("Neural network", d_network, c_network, 65 * HIDDEN, 64 * 400),
        ("Diffusion", d_diffusion, c_diffusion, 2000, 2000),
    ];
    for (name, in_rust, in_c, n, m) in kernels {
        let numbers = |count, rate: f64| -> Vec<f64> {
            (0..count).map(|i| (i as f64 * rate).sin() / 2.0).collect()
        };
        let (x, data) = (numbers(n, 0.7), numbers(m, 1.3));
        let (mut slopes, mut times) = ([vec![0.0; n], vec![0.0; n]], [Vec::new(), Vec::new()]);
        for side in [0, 1].repeat(101) {
            let (dx, started) = (&mut slopes[side], Instant::now());
            match side {
                0 => in_rust(&x, dx, &data, 1.0),
                // SAFETY: the lengths are the slices' own.
                _ => unsafe { in_c(x.as_ptr(), dx.as_mut_ptr(), n, data.as_ptr(), m) },
            }
            times[side].push(started.elapsed().as_secs_f64() * 1e3);
        }
        assert!(
            slopes[0].iter().zip(&slopes[1]).all(|(a, b)| (a - b).abs() <= 1e-8 * (1.0 + b.abs()))
        );
        let [rust, c] = times.map(|mut times| *times.select_nth_unstable_by(50, f64::total_cmp).1);
        println!("| Gradient against C: {name} | {rust:.2} ms | {c:.2} ms | {:.2} |", rust / c);
    }
}
