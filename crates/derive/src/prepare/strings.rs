//! Before C++20, the members of `std::string` are in the shared library, and are only called. From then
//! on a program has its own, which move bytes that nothing could type. They are only called too.

use crate::flow::Flow;
use crate::llvm::{Module, Opcode, Place, Value};
use crate::types::copies;
use rustc_hash::FxHashSet;

const MEMBERS: [&str; 2] = ["_ZNSt7__cxx1112basic_stringIc", "_ZNKSt7__cxx1112basic_stringIc"];
const COPY: &str = "4copyEPcmm";

fn is_member(function: Value) -> bool {
    let name = function.name();
    MEMBERS.iter().any(|prefix| name.starts_with(prefix))
}

pub fn set_apart(module: Module) {
    for function in module.defined_functions() {
        if is_member(function) && !function.has_flag("alwaysinline") {
            ["noinline", "enzyme_inactive", "nofree"]
                .into_iter()
                .for_each(|flag| function.add_flag(flag));
        }
    }
}

/// An instruction that may put a derivative among a string's bytes, if another takes floats from one.
pub fn carrying_numbers(flow: &Flow, steps: &[Value]) -> Option<Value> {
    let calls_member = |step: &Value| step.callee().is_some_and(is_member);
    let buffers: FxHashSet<_> =
        steps.iter().copied().filter(calls_member).filter_map(|call| flow.object(call)).collect();
    let is_in_string =
        |address| flow.targets(address).iter().any(|object| buffers.contains(object));
    // What is read through a `char *` has no alignment, unlike a field that is only beside a string.
    let unpacks = |step: &Value| {
        if copies::is_copy(*step) {
            let [destination, source] = copies::pointers(*step);
            step.attribute(Place::Parameter(1), "align").is_none_or(|align| align.number() == 1)
                && is_in_string(source)
                && flow.may_point_to_float(destination)
        } else if step.is(Opcode::LLVMLoad) {
            step.alignment() == 1 && step.ty().scalar().is_float() && is_in_string(step.operand(0))
        } else {
            calls_member(step)
                && step.called_value().name().contains(COPY)
                && flow.may_point_to_float(step.operand(1))
        }
    };
    let packs = |step: &Value| {
        if copies::is_copy(*step) {
            let [destination, source] = copies::pointers(*step);
            is_in_string(destination) && flow.holds_derivatives(source, None)
        } else if step.is(Opcode::LLVMStore) {
            flow.is_active(step.operand(0)) && is_in_string(step.operand(1))
        } else {
            calls_member(step) && flow.is_given_derivative(*step)
        }
    };
    if steps.iter().any(unpacks) { steps.iter().copied().find(packs) } else { None }
}
