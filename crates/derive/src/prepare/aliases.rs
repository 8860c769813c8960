//! An argument and a global have a shadow each. If they are the same memory, what passes through
//! the global's name would be missing from the argument's derivative.

use crate::flow::{Flow, Functions};
use crate::llvm::{Builder, Module, Opcode, Predicate, Type, Value, word};
use crate::request::Request;
use crate::request::arguments::Activity;
use crate::signature::Signature;
use crate::{names, runtime};
use indexmap::IndexSet;

/// A request, one of its pointers, and a variable that the pointer must not point into.
pub struct Check([Value; 3]);

/// A struct is left alone: passing one of its fields and naming another is common, and right.
fn holds_only_numbers(ty: Type) -> bool {
    ty.is_float() || ty.sequence().is_some_and(|(element, _)| holds_only_numbers(element))
}

pub fn plan(flow: &Flow, functions: &Functions, requests: &[Request]) -> Vec<Check> {
    let named: IndexSet<Value> = flow
        .differentiated(functions)
        .into_iter()
        .filter_map(Value::access)
        .flat_map(|(address, _)| flow.targets(address))
        .filter_map(|object| flow.origin(object))
        .filter(|origin| origin.is_variable() && !origin.is_read_only())
        .filter(|variable| holds_only_numbers(variable.value_type()))
        .filter(|variable| variable.metadata("enzyme_shadow").is_none())
        .filter(|variable| variable.metadata("enzyme_inactive").is_none())
        .collect();
    let mut checks = Vec::new();
    for request in requests {
        let arguments = request.function().and_then(|f| request.arguments(&Signature::of(f)).ok());
        for binding in arguments.into_iter().flat_map(|arguments| arguments.bindings) {
            let pointer = binding.primal.map(|index| request.call.operand(index));
            let Some(pointer) = pointer.filter(|value| value.ty().is_pointer()) else { continue };
            let clashes =
                |variable: &&Value| binding.activity != Activity::Const || flow.matters(**variable);
            checks.extend(
                named
                    .iter()
                    .filter(clashes)
                    .map(|&variable| Check([request.call, pointer, variable])),
            );
        }
    }
    checks
}

/// Inlining leaves claims that two accesses differ *in one call*. Enzyme takes them to hold across
/// the iterations of a loop too, and reads again what has been overwritten.
pub fn forget_scopes(module: Module) {
    for instruction in module.instructions() {
        ["alias.scope", "noalias"].into_iter().for_each(|kind| instruction.remove_metadata(kind));
    }
    module.calls_of("llvm.experimental.noalias.scope.decl").for_each(Value::erase);
}

pub fn carry_out(checks: Vec<Check>) {
    for Check([request, pointer, variable]) in checks {
        let builder = Builder::before(request);
        let number = |pointer| builder.cast(Opcode::LLVMPtrToInt, pointer, Type::integer(64));
        let offset = builder.arithmetic(Opcode::LLVMSub, number(pointer), number(variable));
        let size = word(variable.module().layout().size(variable.value_type()));
        let message = format!(
            "an argument of a request points to '{}', which the function also uses by name; pass a copy, or use only the parameter",
            names::readable(&variable.name())
        );
        runtime::stop_if(builder.compare(Predicate::LLVMIntULT, offset, size), request, &message);
    }
}
