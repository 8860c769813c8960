//! What is particular to code from flang.

mod derived;
mod descriptors;
pub mod names;
mod requests;
mod rules;

pub use requests::{expose_requests, pass_arguments};
pub use rules::{decide_overlaps, substitute};

use crate::llvm::{Module, Value};
use crate::types::tags;

pub const MADE_BY_FLANG: &str = "enzyme-flang";

pub fn is_made_by_flang(module: Module) -> bool {
    module.source_file() == "FIRModule"
}

/// flang's own tags name variables and not types, and claim what holds only within one call. But its
/// accesses are always of the type that is in memory.
pub fn on_arrival(module: Module) {
    let functions = crate::prepare::new_functions(module)
        .into_iter()
        .filter(|function| function.has_flag(MADE_BY_FLANG));
    for step in functions
        .inspect(|&function| requests::note_passing(function))
        .flat_map(Value::instructions)
    {
        step.remove_metadata("tbaa");
        if step.callee().is_some_and(|callee| {
            callee.name().starts_with(names::RUNTIME_PREFIX) && !names::is_sink(&callee.name())
        }) {
            descriptors::restate(step);
        }
        if let Some((_, ty)) =
            step.access().filter(|(_, ty)| ty.integer_bits().is_none_or(|bits| bits > 8))
        {
            tags::set(step, ty);
        }
    }
}
