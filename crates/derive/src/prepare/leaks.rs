//! Calls of libraries in which a derivative would be lost without a word.

use super::activity::mark_inactive;
use super::requests::without_bitcode;
use crate::flow::{Flow, externals};
use crate::llvm::Value;
use crate::problem::Problem;
use crate::{Program, slice};

/// Enzyme has a rule for each of these names, whatever a library means by it.
const GUESSED: [&str; 4] = ["gsl_sf_legendre_array_e", "sinc", "sincf", "sincl"];

/// Enzyme has rules for these, but they hang, crash or give wrong numbers on ordinary calls.
fn distrust(symbol: &str, program: &dyn Program) -> Option<Problem> {
    if symbol.starts_with("MPI_") || symbol.starts_with("PMPI_") {
        let problem =
            Problem::new(format!("cannot pass a derivative between processes with '{symbol}'"));
        return Some(problem.help(
            "communicate outside the request, or register a custom rule for a function that does",
        ));
    }
    (super::blas::is_known_to_enzyme(symbol) || GUESSED.contains(&symbol))
        .then(|| without_bitcode(symbol, program))
}

/// Gives each such call, and keeps Enzyme away from it.
pub fn refuse(flow: &Flow, program: &dyn Program) -> Vec<(Value, Problem)> {
    let mut calls = flow.instructions();
    calls.retain(|call| {
        call.callee().is_some_and(|callee| slice::is_native(callee) && !externals::has_rule(callee))
    });
    let leak = |call: Value| {
        let problem = distrust(&call.called_value().name(), program)?;
        let is_lost =
            flow.is_given_derivative(call) && !call.called_value().has_flag("enzyme_inactive");
        is_lost.then_some((call, problem))
    };
    calls.into_iter().filter_map(leak).inspect(|&(call, _)| mark_inactive(call)).collect()
}
