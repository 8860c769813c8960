//! Recovers the stiffness, damping and starting point of a spring from its path, with argmin's
//! L-BFGS. The gradient goes through the whole simulation. Run it with `cargo enzyme run`.

use argmin::core::{CostFunction, Error, Executor, Gradient, State};
use argmin::solver::linesearch::MoreThuenteLineSearch;
use argmin::solver::quasinewton::LBFGS;
use enzyme_autodiff::autodiff_reverse;
use nalgebra::{DVector, Matrix2, Vector2, dvector};

const STEP: f64 = 0.05;
const STEPS: usize = 60;

/// The positions over time, by the implicit midpoint rule.
fn simulate(parameters: &DVector<f64>) -> DVector<f64> {
    let (stiffness, damping, start) = (parameters[0], parameters[1], parameters[2]);
    let half = Matrix2::new(0.0, 1.0, -stiffness, -damping) * (STEP / 2.0);
    let back = (Matrix2::identity() - half).try_inverse().expect("the step is too long");
    let (advance, mut state) = (back * (Matrix2::identity() + half), Vector2::new(start, 0.0));
    DVector::from_fn(STEPS, |_, _| {
        state = advance * state;
        state.x
    })
}

struct Fit {
    observed: DVector<f64>,
}

impl Fit {
    #[autodiff_reverse(d_error, Const, Duplicated, ActiveOnly)]
    fn error(&self, parameters: &DVector<f64>) -> f64 {
        (simulate(parameters) - &self.observed).norm_squared()
    }
}

impl CostFunction for Fit {
    type Param = DVector<f64>;
    type Output = f64;

    fn cost(&self, parameters: &DVector<f64>) -> Result<f64, Error> {
        Ok(self.error(parameters))
    }
}

impl Gradient for Fit {
    type Param = DVector<f64>;
    type Gradient = DVector<f64>;

    fn gradient(&self, parameters: &DVector<f64>) -> Result<DVector<f64>, Error> {
        let mut slopes = DVector::zeros(parameters.len());
        self.d_error(parameters, &mut slopes, 1.0);
        Ok(slopes)
    }
}

fn main() -> Result<(), Error> {
    let fit = Fit { observed: simulate(&dvector![4.0, 0.3, 1.5]) };
    let solver = LBFGS::new(MoreThuenteLineSearch::new(), 7);
    let guess = dvector![3.0, 1.0, 1.0];
    let run =
        Executor::new(fit, solver).configure(|state| state.param(guess).max_iters(100)).run()?;
    let best = run.state().get_best_param().ok_or(Error::msg("no step was taken"))?;
    println!("stiffness {:.4}, damping {:.4}, start {:.4}", best[0], best[1], best[2]);
    Ok(())
}
