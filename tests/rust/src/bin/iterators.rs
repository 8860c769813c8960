//! Iterators, closures, arrays and another crate need no windows.
//! fast: yes
use cases::*;

fn main() {
    both_modes(|x| x.iter().zip(x.iter().rev()).map(|(a, b)| a.sin() * b).sum());
    both_modes(|x| {
        x.windows(2).enumerate().fold(1.0, |all, (i, w)| all * (w[0] + i as f64 * w[1]).cos())
    });
    both_modes(|x| norm(&x[1..]) * x[0].powi(3) + x[2].abs().powf(1.5) + x[3].tanh().exp());
    both_modes(|x| {
        let mut table = [0.5; 200];
        for (i, entry) in table.iter_mut().enumerate() {
            *entry += x[i % 5] * (i as f64).sqrt();
        }
        let mut copy = table;
        copy.swap(3, 77);
        copy.iter().zip(&table).map(|(a, b)| (a * b).sin()).sum()
    });
}
