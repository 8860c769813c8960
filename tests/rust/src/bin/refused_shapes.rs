//! Types whose shadows cannot be checked, or written.
//! refused: refused_shapes.rs:7: error: cannot check that a shadow has the shape of a `std::collections::hash::map::HashMap<u8, f64
//! refused: 'refused_shapes::d_lookup'
use enzyme_autodiff::autodiff_reverse;
use std::collections::HashMap;

#[autodiff_reverse(d_lookup, Duplicated, Active)]
fn lookup(table: &HashMap<u8, f64>) -> f64 {
    table[&0]
}

fn main() {
    println!("WRONG {}", d_lookup(&HashMap::from([(0, 1.0)]), &mut HashMap::new(), 1.0));
}
