//! Removes what the user's optimisation level and profiling options put into the IR, so that
//! every build gives Enzyme the same code.

use crate::llvm::{Machine, Module, Value};
use crate::names;
use crate::rust::MADE_BY_RUSTC;
use anyhow::Result;

const LEVEL_ATTRIBUTES: [&str; 5] = ["optnone", "noinline", "optsize", "minsize", "optdebug"];

/// The functions that are still as the front end made them.
pub fn new_functions(module: Module) -> Vec<Value> {
    module.defined_functions().into_iter().filter(|function| !function.has_flag(ARRIVED)).collect()
}

/// Those of them whose IR shows the types in memory.
pub fn new_typed_functions(module: Module) -> Vec<Value> {
    new_functions(module).into_iter().filter(|function| !function.has_flag(MADE_BY_RUSTC)).collect()
}

const ARRIVED: &str = "enzyme-arrived";

pub fn remove_profiling(module: Module) {
    let counters = module
        .functions()
        .into_iter()
        .filter(|function| function.name().starts_with("llvm.instrprof."));
    counters.flat_map(Value::callers).for_each(Value::erase);
}

pub fn make_optimisable(module: Module, machine: Machine) -> Result<()> {
    for function in new_functions(module) {
        let is_pinned = crate::slice::is_pinned(function);
        LEVEL_ATTRIBUTES
            .iter()
            .filter(|&&flag| !(is_pinned && flag == "noinline"))
            .for_each(|flag| function.remove_flag(flag));
        function.add_flag(ARRIVED);
    }
    // Merging two requests would leave one whose function and markers are variables.
    module
        .functions()
        .into_iter()
        .filter(|function| names::request_mode(&function.name()).is_some())
        .for_each(|request| request.add_flag("nomerge"));
    module.track_inlining(|function| names::unqualified(&function.name()).to_owned());
    // Lines are all that errors and debuggers can use in a derivative.
    machine.simplify(module, "strip-nonlinetable-debuginfo")
}

/// A function is inlined only into one for the same processor, or a better.
pub fn suit_any_processor(function: Value) {
    ["target-cpu", "target-features", "tune-cpu"]
        .into_iter()
        .for_each(|flag| function.remove_flag(flag));
}
