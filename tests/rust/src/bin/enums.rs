//! One offset holds an `f64`, an `i64`, an `f32` or a pointer, as the variant says.
use cases::*;

#[derive(Clone)]
enum Shape {
    Point,
    Circle(f64),
    Rectangle { width: f64, height: f64 },
}

#[derive(Clone)]
enum Term {
    Number(f64),
    Count(i64),
    Small(f32, f32),
    Product(Box<Term>, Box<Term>),
    Sum(Vec<Term>),
}

fn value(term: &Term) -> f64 {
    match term {
        Term::Number(x) => *x,
        Term::Count(n) => *n as f64,
        Term::Small(a, b) => f64::from(a * b),
        Term::Product(a, b) => value(a) * value(b),
        Term::Sum(terms) => terms.iter().map(value).sum(),
    }
}

fn main() {
    both_modes(|x| {
        let shape = |w: &[f64]| match w[0] {
            radius if radius > 1.0 => Shape::Circle(radius),
            width if width > 0.0 => Shape::Rectangle { width, height: w[1] },
            _ => Shape::Point,
        };
        let area = |shape: Shape| match shape {
            Shape::Point => 0.0,
            Shape::Circle(radius) => 3.0 * radius * radius,
            Shape::Rectangle { width, height } => width * height,
        };
        let shapes: Vec<_> = x.windows(2).map(shape).collect();
        shapes.clone().into_iter().chain(shapes).map(area).sum()
    });
    both_modes(|x| {
        let mut term = Term::Count(-3);
        for &x in x {
            let factor = Term::Sum(vec![
                Term::Number(x),
                Term::Small(0.5, 0.25),
                Term::Count(1),
                term.clone(),
            ]);
            term = Term::Sum(vec![
                Term::Product(Box::new(factor), Box::new(Term::Number(x.sin()))),
                term,
            ]);
        }
        value(&term)
    });
    let small = |x: &[f32]| {
        let mut terms =
            vec![Term::Number(f64::from(x[0])), Term::Small(x[0], x[1]), Term::Count(7)];
        terms.rotate_left(1);
        terms.push(Term::Product(Box::new(terms[0].clone()), Box::new(terms[2].clone())));
        value(&Term::Sum(terms)) as f32
    };
    assert_eq!(enzyme_autodiff::gradient(small, &[2.0, 3.0]), [16.0, 6.0]);
    assert_eq!(enzyme_autodiff::jacobian(|x| [small(x)], &[2.0, 3.0]), [[16.0, 6.0]]);
}
