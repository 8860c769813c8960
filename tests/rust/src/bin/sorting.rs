use cases::*;

fn weighted(x: impl Iterator<Item = f64>) -> f64 {
    x.enumerate().map(|(i, x)| x * x * i as f64).sum()
}

fn main() {
    both_modes(|x| {
        let mut all: Vec<f64> = (0..60).map(|i| (x[i % 5] * (i + 1) as f64).sin()).collect();
        all.sort_by(f64::total_cmp);
        weighted(all.into_iter())
    });
    both_modes(|x| {
        let mut all: Vec<(usize, f64)> =
            (0..60).map(|i| (i, (x[i % 5] * (i + 1) as f64).sin())).collect();
        all.sort_unstable_by(|a, b| a.1.partial_cmp(&b.1).unwrap());
        weighted(all.into_iter().map(|(i, x)| x + i as f64))
    });
}
