//! Readies functions that rustc made.

use super::new_functions;
use crate::chain::Chains;
use crate::llvm::{Builder, Module, Opcode, Place, Predicate, Type, Value};
use crate::problem::Problem;
use crate::request::Request;
use crate::rust::names::{self, ALLOCATE, DEALLOCATE, REALLOCATE};
use crate::rust::{Boundary, MADE_BY_RUSTC};

/// Promises that hold for one run of a function, but not for its reverse sweep or its shadows.
const SHORT_LIVED: [&str; 4] = ["dead_on_unwind", "dead_on_return", "writable", "initializes"];

pub fn on_arrival(module: Module) {
    for function in module.functions() {
        let name = function.name();
        if names::is_dispensable(&name) {
            function.callers().into_iter().for_each(Value::remove_call);
        } else if name.ends_with(REALLOCATE) && names::memory_kind(&name).is_some() {
            function
                .callers()
                .into_iter()
                .for_each(|call| allocate_and_copy(call.without_landing_pad(), &name));
        }
    }
    for function in
        new_functions(module).into_iter().filter(|function| function.has_flag(MADE_BY_RUSTC))
    {
        function.keep_inlined_symbols();
        if names::is_type_erased(&function.name()) {
            function.add_flag("alwaysinline");
        }
        for value in function.calls().into_iter().chain([function]) {
            let count =
                if value == function { function.parameters() } else { value.arguments() }.len();
            for (index, name) in (0..count).flat_map(|index| SHORT_LIVED.map(|name| (index, name)))
            {
                value.remove_attribute(Place::Parameter(index), name);
            }
            // A debug build says this of every call.
            value.remove_flag("noinline");
        }
    }
}

fn allocate_and_copy(call: Value, name: &str) {
    let (builder, [old, old_bytes, alignment, bytes]) =
        (Builder::before(call), [0, 1, 2, 3].map(|index| call.operand(index)));
    let new =
        builder.call_named(&names::sibling(name, ALLOCATE), Type::pointer(), &[bytes, alignment]);
    new.add_attribute(Place::Result, crate::llvm::Attribute::flag("noalias"));
    let failed = builder.compare(Predicate::LLVMIntEQ, new, Value::zero(Type::pointer()));
    let copy = builder.copy_memory(new, old, builder.least(old_bytes, bytes));
    builder.call_named(
        &names::sibling(name, DEALLOCATE),
        Type::void(),
        &[old, old_bytes, alignment],
    );
    call.replace_and_erase(new);
    drop(builder);
    crate::runtime::stop_if(failed, copy, "out of memory");
}

pub fn refuse_threads(module: Module) -> Result<(), Problem> {
    let is_threading =
        |call: &Value| call.callee().is_some_and(|callee| names::uses_threads(&callee.name()));
    let callers = module
        .defined_functions()
        .into_iter()
        .filter(|function| !names::uses_threads(&function.name()));
    let Some(call) = callers.flat_map(Value::calls).find(is_threading) else { return Ok(()) };
    let problem = Problem::new("cannot differentiate work that is given to other threads");
    Err(problem
        .within(Chains::of(module).to(call))
        .help("ask for a derivative in each thread, and add up the results"))
}

/// The closure, the inputs and the result are three variables of the caller's.
pub fn keep_arguments_apart(requests: &[Request]) {
    let shims = requests
        .iter()
        .filter(|request| Boundary::of(request.call).is_some())
        .filter_map(|request| request.function());
    for (shim, index) in
        shims.flat_map(|shim| (0..shim.parameters().len()).map(move |index| (shim, index)))
    {
        shim.add_attribute(Place::Parameter(index), crate::llvm::Attribute::flag("noalias"));
    }
}

/// On the way to a panic nothing is dropped, since Enzyme may have taken over its memory.
pub fn leak_before_panics(function: Value) {
    let returning = crate::cfg::returning_blocks(function);
    for call in function.calls().into_iter().filter(|call| !returning.contains(&call.block())) {
        let name = call.called_value().name();
        if call.is(Opcode::LLVMCall)
            && (name.ends_with(DEALLOCATE) || names::is_in(&name, &["core::ptr::drop_in_place"]))
        {
            call.remove_call();
        }
    }
}
