//! refused: error: cannot differentiate work that is given to other threads
//! refused: at src/bin/refused_threads.rs:5

fn main() {
    let apart = |x: &[f64]| std::thread::scope(|scope| scope.spawn(|| x[0] * x[0]).join().unwrap());
    println!("WRONG {:?}", enzyme_autodiff::gradient(apart, &[3.0]));
}
