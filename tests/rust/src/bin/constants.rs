//! A pointer that is sometimes to constant data never writes there.
use cases::*;

fn main() {
    let fixed = std::hint::black_box(vec![1.0, 2.0, 3.0, 4.0, 5.0]);
    both_modes(|x| (0..5).map(|i| norm(if i % 2 == 0 { x } else { &fixed }) * x[i]).sum());
    both_modes(|x| {
        let sources = [(0u8, x), (1, &fixed), (2, x)].to_vec();
        let pairs: Vec<_> =
            sources.iter().map(|&(tag, all)| (tag, all[usize::from(tag)] * norm(all))).collect();
        pairs.clone().iter().map(|pair| pair.1).product()
    });
    assert_eq!(fixed, [1.0, 2.0, 3.0, 4.0, 5.0]);

    let mut workspace = vec![0.0; 5];
    let through = |x: &[f64]| {
        workspace.iter_mut().zip(x).for_each(|(entry, x)| *entry += x * x);
        workspace.iter().sum()
    };
    assert_close(&enzyme_autodiff::gradient(through, &POINT), &POINT.map(|x| 2.0 * x));
}
