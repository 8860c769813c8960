//! A running choice whose every value is used.
use cases::*;

fn main() {
    both_modes(|x| {
        let (mut best, mut sum) = (None, 0.0);
        for &x in x {
            if x > best.unwrap_or(0.0) {
                best = Some(x);
            }
            sum += best.map_or(1.0, |best| best * x);
        }
        sum
    });
    both_modes(|x| {
        let roots: Vec<Option<f64>> = x.iter().map(|&x| (x > 0.0).then(|| x.sqrt())).collect();
        roots.iter().flatten().product()
    });
    both_modes(|x| {
        let checked = |x: f64| if x > 0.0 { Ok(x.ln()) } else { Err(format!("{x} is negative")) };
        x.iter()
            .map(|&x| checked(x).unwrap_or_else(|text| text.starts_with('-') as u8 as f64 * x))
            .sum()
    });
}
