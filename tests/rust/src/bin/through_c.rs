//! Into C that a build script compiled, which allocates, and calls back into Rust.
use cases::*;

unsafe extern "C" {
    fn smoothed_sum(x: *const f64, count: usize, shape: extern "C" fn(f64) -> f64) -> f64;
}

extern "C" fn squashed(x: f64) -> f64 {
    x.tanh()
}

fn main() {
    both_modes(|x| unsafe { smoothed_sum(x.as_ptr(), x.len(), squashed) });
    both_modes(|x| {
        let tagged: Vec<_> = x.iter().zip(0u8..).map(|(x, tag)| (tag, x * x)).collect();
        let squares: Vec<_> = tagged.clone().iter().map(|&(tag, x)| x + f64::from(tag)).collect();
        unsafe { smoothed_sum(squares.as_ptr(), x.len(), squashed) }
    });
}
