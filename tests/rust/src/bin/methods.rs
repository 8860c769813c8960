#![deny(warnings)]
use enzyme_autodiff::{autodiff_forward, autodiff_reverse};

#[derive(Clone, Debug, Default, PartialEq)]
struct Model<T> {
    name: String,
    steps: usize,
    bias: T,
    weights: Vec<T>,
}

impl Model<f64> {
    #[autodiff_reverse(d_predict, Duplicated, Duplicated, Active)]
    #[autodiff_reverse(by_input, Const, Duplicated, Active)]
    fn predict(&self, x: &[f64]) -> f64 {
        self.bias + self.steps as f64 * self.weights.iter().zip(x).map(|(w, x)| w * x).sum::<f64>()
    }

    #[autodiff_forward(d_grow, Dual, Dual)]
    fn grow(&mut self, by: f64) {
        self.steps += 1;
        self.weights.push(self.bias * by);
    }

    #[autodiff_reverse(d_decay, Duplicated, Active)]
    fn decay(&mut self, by: f64) {
        self.weights = self.weights.iter().map(|w| w * by).collect();
    }
}

impl<T: Copy + std::ops::Mul<Output = T>> Model<T> {
    #[autodiff_reverse(d_square, Active, Active)]
    fn square(x: T) -> T {
        x * x
    }

    #[autodiff_forward(d_bias, Dual, Dual)]
    fn into_bias(self) -> T {
        Self::square(self.bias)
    }
}

trait Curve {
    #[autodiff_reverse(slope, Const, Active, Active)]
    fn height(&self, x: f64) -> f64;

    #[autodiff_forward(d_doubled, Const, Dual, DualOnly)]
    fn doubled(&self, x: f64) -> f64 {
        2.0 * self.height(x)
    }
}

trait Potential {
    fn value(&self, x: f64) -> f64;
    fn force(&self, x: f64, seed: f64) -> (f64, f64);
}

struct Parabola(f64);

impl Curve for Parabola {
    fn height(&self, x: f64) -> f64 {
        self.0 * x * x
    }
}

impl Potential for Parabola {
    #[autodiff_reverse(force, Const, Active, Active)]
    fn value(&self, x: f64) -> f64 {
        -self.height(x)
    }
}

fn main() {
    let mut model = Model { name: "line".into(), steps: 2, bias: 1.0, weights: vec![3.0, 4.0] };
    let blank = Model { weights: vec![0.0; 2], ..Model::default() };
    let (mut shadow, mut dx) = (blank.clone(), [0.0; 2]);
    assert_eq!(model.d_predict(&mut shadow, &[5.0, 6.0], &mut dx, 1.0), 79.0);
    assert_eq!(shadow, Model { bias: 1.0, weights: vec![10.0, 12.0], ..blank.clone() });
    model.by_input(&[5.0, 6.0], &mut dx, 1.0);
    assert_eq!(dx, [12.0, 16.0]);

    // Seeds belong to the new block, and gradients to the old.
    let mut seeds = Model { weights: vec![1.0, 10.0], ..blank.clone() };
    assert_eq!((model.d_decay(&mut seeds, 0.5), &seeds.weights[..]), (43.0, &[0.5, 5.0][..]));
    let mut tangent = Model { bias: 1.0, ..blank };
    model.d_grow(&mut tangent, 7.0, 0.0);
    assert_eq!(
        (&model.weights[..], &tangent.weights[..]),
        (&[1.5, 2.0, 7.0][..], &[0.0, 0.0, 7.0][..])
    );
    assert_eq!((Model::d_square(3.0f32, 1.0), model.d_bias(tangent)), ((9.0, 6.0), (1.0, 2.0)));

    let curve: &dyn Curve = std::hint::black_box(&Parabola(3.0));
    assert_eq!((curve.slope(2.0, 1.0), curve.d_doubled(2.0, 1.0)), ((12.0, 12.0), 24.0));
    assert_eq!((Parabola(3.0).value(2.0), Parabola(3.0).force(2.0, 1.0)), (-12.0, (-12.0, -12.0)));

    #[autodiff_forward(d_inner, Dual, DualOnly)]
    fn inner(y: f64) -> f64 {
        if y < 0.0 {
            return -y;
        }
        y * y
    }
    assert_eq!((d_inner(3.0, 1.0), d_inner(-3.0, 1.0)), (6.0, -1.0));
}
