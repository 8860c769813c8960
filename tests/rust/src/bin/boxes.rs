use cases::*;
use std::rc::Rc;

struct Node {
    value: f64,
    next: Option<Box<Node>>,
}

trait Layer {
    fn apply(&self, x: f64) -> f64;
}

struct Scale(f64);
struct Polynomial(Vec<f64>);
struct Tanh;

impl Layer for Scale {
    fn apply(&self, x: f64) -> f64 {
        self.0 * x
    }
}

impl Layer for Polynomial {
    fn apply(&self, x: f64) -> f64 {
        self.0.iter().fold(0.0, |sum, a| sum * x + a)
    }
}

impl Layer for Tanh {
    fn apply(&self, x: f64) -> f64 {
        x.tanh()
    }
}

fn main() {
    both_modes(|x| {
        let list = x.iter().fold(None, |next, &value| Some(Box::new(Node { value, next })));
        std::iter::successors(list.as_deref(), |node| node.next.as_deref())
            .fold(1.0, |all, node| all.sin() + node.value)
    });
    both_modes(|x| {
        let layers: Vec<Box<dyn Layer>> =
            vec![Box::new(Scale(x[0])), Box::new(Tanh), Box::new(Polynomial(x[1..4].to_vec()))];
        layers.iter().fold(x[4], |x, layer| layer.apply(x))
    });
    let fixed: Vec<Box<dyn Layer>> =
        vec![Box::new(Polynomial(vec![1.0, 2.0, 3.0])), Box::new(Scale(0.1)), Box::new(Tanh)];
    let scale = std::hint::black_box(3.0);
    let last: Box<dyn Fn(f64) -> f64> = std::hint::black_box(Box::new(|x| x * x * scale));
    both_modes(|x| last(fixed.iter().fold(norm(x), |x, layer| layer.apply(x))));
    both_modes(|x| {
        let shared = Rc::new(std::cell::RefCell::new(x.to_vec()));
        let other = Rc::clone(&shared);
        other.borrow_mut()[0] *= x[1];
        norm(&shared.borrow())
    });
}
