//! Loops over chunks of a length that is known only at run time.
//! fast: yes
use cases::*;

fn main() {
    let data: Vec<f64> = (0..12).map(f64::from).collect();
    let layer = |x: &[f64]| {
        let inputs = x.len() / 2 - 1;
        let error = |row: &[f64]| {
            let neuron = |w: &[f64]| {
                w[inputs] * w.iter().zip(row).map(|(w, x)| 0.1 * w * x).sum::<f64>().tanh()
            };
            (x.chunks_exact(inputs + 1).map(neuron).sum::<f64>() - row[0]).powi(2)
        };
        data.chunks_exact(inputs).map(error).sum()
    };
    enzyme_autodiff::check(layer, std::hint::black_box(&[POINT, POINT].concat())).expect("WRONG");
    both_modes(|x| x.rchunks(x.len() - 3).chain(x.chunks(x.len() / 2)).map(norm).product());
}
