use cases::*;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static CALLS: AtomicU32 = AtomicU32::new(0);

fn cube(x: f64) -> f64 {
    CALLS.fetch_add(1, Relaxed);
    vec![(0u8, x); 3].clone().into_iter().map(|(_, x)| x).product()
}

fn main() {
    both_modes(|x| (0..64).map(|i| cube(x[0]) * f64::from(i % 2)).sum());
}
