//! Output happens once, as in the plain function.
//! prints: x = 3.00, [3.0, 9.0], Reading(3.0) 9 is large
//! prints: [6.0]
#[derive(Debug)]
#[allow(dead_code)]
struct Reading(f64);

fn main() {
    let noisy = |x: &[f64]| {
        let values = vec![x[0], x[0] * x[0]];
        let label = format!("{} is {}", values[1], if values[1] > 5.0 { "large" } else { "small" });
        println!("x = {:.2}, {values:?}, {:?} {label}", x[0], Reading(x[0]));
        eprint!("");
        values[1]
    };
    println!("{:?}", enzyme_autodiff::gradient(noisy, &[3.0]));
}
