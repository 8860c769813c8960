//! Calls that only guide Enzyme, such as `__enzyme_double`.

use crate::llvm::{Builder, Module, Value, enzyme};
use crate::names;
use anyhow::Result;

const SHADOW_OF_FUNCTION: &str = "__enzyme_virtualreverse";

fn calls(module: Module, is_wanted: impl Fn(&str) -> bool) -> Vec<Value> {
    let functions = module
        .functions()
        .into_iter()
        .filter(|function| function.is_declaration() && is_wanted(&function.name()));
    functions.flat_map(Value::callers).map(Value::without_landing_pad).collect()
}

/// Our derivatives never call through a shadow, so a function pointer is its own.
pub fn remove_function_shadows(module: Module) {
    for call in calls(module, |name| name.contains(SHADOW_OF_FUNCTION)) {
        call.replace_and_erase(call.operand(0));
    }
}

/// Outside derivatives, hints only need removing, which Enzyme does.
pub fn remove_all(module: Module) -> Result<()> {
    remove_function_shadows(module);
    if !calls(module, names::is_hint).is_empty() {
        enzyme::set_options(&["-enzyme-detect-readthrow=0".into()]);
        enzyme::run(module, "enzyme", |_| ())?;
    }
    Ok(())
}

/// Enzyme removes every hint, but these two mean something to an outer derivative as well. Each
/// gets a twin, under the name that `hide` gives it.
pub fn repeat_for_outer_requests(module: Module, hide: impl Fn(&str) -> String) {
    for call in calls(module, |name| {
        name.contains("__enzyme_iter") || name.contains("__enzyme_ignore_derivatives")
    }) {
        let (hint, mut arguments) = (call.called_value(), call.arguments());
        let twin = module.declare(&hide(&hint.name()), hint.value_type());
        twin.add_flag("nofree");
        arguments[0] = call;
        call.wrap_result(|builder: &Builder| builder.call_as(call.called_type(), twin, &arguments));
    }
}
