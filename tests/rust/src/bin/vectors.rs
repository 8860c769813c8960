//! `Vec<f64>`, with growth through `realloc`, needs no windows.
//! fast: yes
use cases::*;

fn main() {
    both_modes(|x| {
        let squares: Vec<f64> = x.iter().map(|x| x * x).collect();
        let mut copy = squares.clone();
        copy[1] *= x[0];
        norm(&copy) + squares[1]
    });
    both_modes(|x| {
        let mut path = vec![x[0]];
        for step in 0..40 {
            path.push(path[step].sin() + x[step % 5]);
        }
        path.iter().map(|x| x * x).sum()
    });
    both_modes(|x| {
        let mut state = x.to_vec();
        for _ in 0..4 {
            let mut next = vec![0.0; state.len()];
            for i in 1..state.len() {
                next[i] = (state[i] * state[i - 1]).cos();
            }
            state = next;
        }
        state.iter().sum()
    });
}
