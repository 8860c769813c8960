//! Removes what the user's optimisation level and profiling options put into the IR, so that
//! every build gives Enzyme the same code.

use crate::llvm::{Machine, Module};
use crate::names;
use anyhow::Result;

const LEVEL_ATTRIBUTES: [&str; 5] = ["optnone", "noinline", "optsize", "minsize", "optdebug"];

pub fn make_optimisable(module: Module, machine: Machine) -> Result<()> {
    for function in module.functions() {
        if function.name().starts_with("llvm.instrprof.") {
            for call in function.callers() {
                call.erase();
            }
        } else if names::request_mode(&function.name()).is_some() {
            // Merging two requests would leave one whose function and markers are variables.
            function.add_flag("nomerge");
        } else {
            for attribute in LEVEL_ATTRIBUTES {
                function.remove_flag(attribute);
            }
        }
    }
    // Lines are all that errors and debuggers can use in a derivative.
    machine.simplify(module, "strip-nonlinetable-debuginfo")?;
    module.track_inlining(|function| names::unqualified(&function.name()).to_owned());
    Ok(())
}
