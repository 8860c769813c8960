use cases::*;
use std::collections::{BTreeMap, HashMap, VecDeque};

fn main() {
    both_modes(|x| {
        let mut sums = HashMap::new();
        for i in 0..40 {
            *sums.entry(i % 17).or_insert(0.5) += x[i % 5] * x[i % 3];
        }
        sums.remove(&3);
        (0..17).filter_map(|key| sums.get(&key)).fold(0.0, |all, x: &f64| all * 0.5 + x.sin())
    });
    both_modes(|x| {
        let mut sums = BTreeMap::new();
        for i in 0..80 {
            *sums.entry(i * 7 % 41).or_insert(0.5) += x[i % 5] * x[i % 3];
        }
        sums.values().fold(0.0, |all, x: &f64| all * 0.9 + x.sin())
    });
    both_modes(|x| {
        let mut recent: VecDeque<f64> = x.iter().copied().collect();
        for _ in 0..20 {
            let oldest = recent.pop_front().unwrap();
            recent.extend([oldest.sin(), oldest * recent[0]]);
        }
        recent.iter().sum()
    });
}
