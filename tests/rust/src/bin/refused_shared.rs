//! refused: a gradient cannot be written through the shared references in a `&[&[f64]]`
#[enzyme_autodiff::autodiff_reverse(d_first, Duplicated, Active)]
fn first(rows: &[&[f64]]) -> f64 {
    rows[0][0]
}

fn main() {
    println!("WRONG {}", d_first(&[&[1.0]], &mut [&[0.0]], 1.0));
}
