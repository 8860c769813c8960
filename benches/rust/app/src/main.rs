use model::loss::{WEIGHTS, d_loss, loss, verdict};

fn main() {
    let data = model::data::generate(50);
    let mut weights: Vec<f64> = (0..WEIGHTS).map(|i| (i as f64).cos()).collect();
    let before = loss(&weights, &data);
    for _ in 0..100 {
        let mut slopes = vec![0.0; WEIGHTS];
        d_loss(&weights, &mut slopes, &data, 1.0);
        weights
            .iter_mut()
            .zip(slopes)
            .for_each(|(weight, slope)| *weight -= (0.01 + 0.001/* app */) * slope);
    }
    let after = loss(&weights, &data);
    assert!(
        cfg!(without_derivatives) || after < before / 2.0,
        "{}: {}",
        model::summary::describe(&data),
        verdict(after)
    );
}
