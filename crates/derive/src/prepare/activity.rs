//! Tells Enzyme what the flow analysis has proved, where its own analysis is wrong or gives up.

use super::requests::without_bitcode;
use crate::Definition;
use crate::flow::externals::{self, Kind};
use crate::flow::{Flow, Functions};
use crate::llvm::{Module, Opcode, Type, Value};
use crate::problem::Problem;
use crate::types::tags;
use crate::{Program, names};

/// Goes with each flag that we add, since the next level of a nested request needs other flags.
const OURS: &str = "enzyme-proved";
/// Marks the store of a pointer whose shadow nothing will ever use.
pub const HARMLESS_MIX: &str = "enzyme.harmless";

const SYSTEM_LIBRARIES: [&str; 8] =
    ["libc.", "libm.", "libm-", "libstdc++.", "libc++", "libgcc", "libomp.", "libpthread."];

pub fn mark_inactive(function_or_call: Value) {
    if !function_or_call.has_flag("enzyme_inactive") {
        for flag in ["enzyme_inactive", OURS] {
            function_or_call.add_flag(flag);
        }
    }
    // Or Enzyme would want a copy of it that frees nothing, and leak.
    function_or_call.add_flag("nofree");
    function_or_call.add_flag("enzyme_no_escaping_allocation");
}

/// For an allocation that Enzyme should free as usual, but give no shadow.
pub fn mark_constant_block(call: Value) {
    call.add_flag("enzyme_inactive_val");
    call.add_flag(OURS);
}

pub fn mark_active(call: Value) {
    call.add_flag("enzyme_active");
    call.add_flag(OURS);
}

/// For a call of a function that has effects on derivatives, whatever it returns.
pub fn mark_differentiated(call: Value, has_active_result: bool) {
    call.remove_flag("enzyme_active");
    for flag in [
        "enzyme_active_inst",
        if has_active_result { "enzyme_active_val" } else { "enzyme_inactive_val" },
        OURS,
    ] {
        call.add_flag(flag);
    }
}

/// In forward mode, Enzyme leaves invalid IR where a loop passes a math function's result on to
/// nothing but itself and a log. A tangent that nothing reads is removed later.
pub fn insist_on_tangents(flow: &Flow) {
    for call in flow.instructions() {
        if flow.kind(call) == Some(Kind::Other)
            && call.ty().is_float()
            && flow.is_active(call)
            && !call.has_flag("enzyme_inactive")
            && !externals::has_rule(call.called_value())
        {
            mark_active(call);
        }
    }
}

/// Returns the calls that have no derivative, though Enzyme would not notice.
pub fn annotate(
    module: Module,
    flow: &Flow,
    functions: &Functions,
    program: &dyn Program,
) -> Vec<(Value, Problem)> {
    let (mixed, globals) = (flow.mixed_with_shadowed(), flow.globals_near_derivatives());
    let mut problems = super::leaks::refuse(flow, program);
    problems.extend(super::round_trips::find(flow));
    functions.inert.iter().copied().for_each(mark_inactive);
    for instruction in flow.instructions() {
        match (instruction.opcode(), flow.kind(instruction)) {
            _ if !instruction.is_call()
                && (instruction.ty().is_pointer() || instruction.ty().integer_bits().is_some())
                && !flow.matters(instruction) =>
            {
                instruction.set_metadata("enzyme_inactive", &[])
            }
            (Some(Opcode::LLVMStore), _)
                if !flow.matters(instruction.operand(0))
                    && !flow
                        .targets(instruction.operand(0))
                        .iter()
                        .any(|object| mixed.contains(object)) =>
            {
                instruction.set_metadata(HARMLESS_MIX, &[]);
            }
            (_, Some(Kind::Sink)) => mark_inactive(instruction),
            _ if flow.moves_blocks(instruction)
                && !instruction.arguments().into_iter().any(|argument| flow.matters(argument)) =>
            {
                mark_inactive(instruction)
            }
            (_, Some(Kind::Other))
                if is_unknown(instruction.called_value())
                    && !flow.is_given_derivative(instruction) =>
            {
                problems.extend(
                    hidden_use_of_global(instruction, &globals, program)
                        .map(|problem| (instruction, problem)),
                );
                if !flow.matters(instruction)
                    || instruction.ty().is_pointer()
                        && flow
                            .targets(instruction)
                            .iter()
                            .all(|&object| flow.owner(object).lacks_shadow())
                {
                    mark_inactive(instruction);
                }
            }
            _ if instruction.is_call()
                && instruction.callee().is_none()
                && flow.is_given_derivative(instruction)
                && !instruction.ty().is_void() =>
            {
                let help =
                    "write it in C, or register a custom rule for the function that holds it";
                problems.push((
                    instruction,
                    Problem::new("cannot differentiate inline assembly").help(help),
                ));
                mark_inactive(instruction);
            }
            _ if instruction.is_call() && instruction.callee().is_none() => {
                mark_inactive(instruction)
            }
            // Enzyme takes a call whose arguments are all constant to be constant.
            _ if instruction.callee().is_some_and(|callee| {
                functions.using_globals.contains(&callee) && !functions.inert.contains(&callee)
            }) =>
            {
                instruction.add_flag(if flow.matters(instruction) {
                    "enzyme_active"
                } else {
                    "enzyme_active_inst"
                });
                instruction.add_flag(OURS);
            }
            _ => {}
        }
        tag_access(instruction, flow);
    }
    // What is left runs only on the way to an abort or an exception.
    let analysed: rustc_hash::FxHashSet<_> = flow.instructions().into_iter().collect();
    for call in flow.functions().flat_map(Value::calls).filter(|call| !analysed.contains(call)) {
        if call.callee().is_some_and(|callee| {
            !callee.is_intrinsic() && externals::memory_kind(&callee.name()).is_none()
        }) {
            mark_inactive(call);
        }
    }
    for function in module.functions().into_iter().filter(|function| function.is_declaration()) {
        if !function.is_intrinsic()
            && (names::is_hint(&function.name())
                || function.callers().iter().all(|call| call.has_flag("enzyme_inactive")))
        {
            function.add_flag("nofree");
        }
    }
    problems
}

fn is_unknown(function: Value) -> bool {
    crate::slice::is_native(function)
        && !externals::has_rule(function)
        && !function.name().starts_with("__kmpc_")
}

/// Optimisation makes new loads and stores, and merges the tags of old ones away.
fn tag_access(access: Value, flow: &Flow) {
    let Some((_, ty)) = access.access().filter(|_| tags::name(access).is_none()) else { return };
    let value = if access.is(Opcode::LLVMLoad) { access } else { access.operand(0) };
    if !ty.is_integer() {
        tags::set(access, ty);
    } else if let Some(float) = flow.float_accessed_as_integer(access) {
        tags::set(access, float);
    } else if !flow.is_active(value)
        && flow.targets(value).is_empty()
        && !flow.overlaps_floats(access)
    {
        tags::set(access, Type::integer(64));
    }
}

/// A function without bitcode gets no derivative as an argument, but may read one from a global.
fn hidden_use_of_global(call: Value, globals: &[Value], program: &dyn Program) -> Option<Problem> {
    let global = globals.first()?;
    let symbol = call.called_value().name();
    let is_system = match program.definition(&symbol) {
        Definition::Opaque { file, .. } => file
            .rsplit('/')
            .next()
            .is_some_and(|name| SYSTEM_LIBRARIES.iter().any(|library| name.starts_with(library))),
        _ => symbol.starts_with("enzyme"),
    };
    // A comparison gives only an order.
    let may_call_back = call.arguments().into_iter().any(Value::is_function)
        && !["qsort", "bsearch"].contains(&symbol.as_str());
    let may_see_it = globals.iter().any(|global| names::split_qualified(&global.name()).is_none());
    (may_call_back || (!is_system && may_see_it)).then(|| {
        let problem = without_bitcode(&symbol, program);
        Problem {
            message: format!(
                "{}, and it may use '{}', which leads to a derivative",
                problem.message,
                names::readable(&global.name())
            ),
            ..problem
        }
    })
}

/// Takes back what was proved for one level of a nested request.
pub fn forget(module: Module) {
    for value in module.functions().into_iter().chain(module.instructions()) {
        if value.is_instruction() {
            value.remove_metadata("enzyme_inactive");
            value.remove_metadata(HARMLESS_MIX);
        }
        if (value.is_function() || value.is_call()) && value.has_flag(OURS) {
            for flag in [
                "enzyme_inactive",
                "enzyme_active",
                "enzyme_active_inst",
                "enzyme_active_val",
                "enzyme_inactive_val",
                "nofree",
                OURS,
            ] {
                value.remove_flag(flag);
            }
        }
    }
}
