//! Keeps a function's ways of failing: assertions, `abort` and exceptions.
//!
//! Enzyme assumes that every call returns. It deletes checks that lead only to a failure, and
//! ignores exception handlers.

use crate::cfg::returning_blocks;
use crate::flow::externals::{self, Kind};
use crate::flow::{Flow, ObjectId};
use crate::graph::closure;
use crate::llvm::{Block, Builder, Linkage, Module, Opcode, Predicate, Type, Value};
use crate::runtime;
use crate::rust::MADE_BY_RUSTC;
use crate::slice::sites;
use rustc_hash::FxHashSet;

/// A call that may throw is not deleted, even where it is said to return.
pub fn keep_checks(module: Module) {
    for call in module.instructions().into_iter().filter(|instruction| instruction.is_call()) {
        let Some(callee) =
            call.callee().filter(|callee| callee.has_flag("noreturn") || call.has_flag("noreturn"))
        else {
            continue;
        };
        if callee.name() == "llvm.trap" || callee.name() == "llvm.ubsantrap" {
            let abort = module.declare("abort", Type::void().function(&[]));
            abort.remove_flag("nounwind");
            Builder::before(call).call(abort, &[]);
        } else {
            call.remove_flag("nounwind");
            callee.remove_flag("nounwind");
        }
    }
}

/// Takes back Enzyme's assumptions before anything is optimised with them.
pub fn allow_failure(module: Module) {
    for function in module.defined_functions() {
        for flag in ["willreturn", "nounwind", "memory"] {
            function.remove_flag(flag);
        }
        for call in function.calls() {
            call.remove_flag("willreturn");
            if call.callee().is_some_and(|callee| !callee.is_declaration()) {
                call.remove_flag("nounwind");
            }
        }
    }
}

/// Whether running this does more than give memory back.
fn has_effects(blocks: Vec<Block>, seen: &mut FxHashSet<Block>) -> bool {
    blocks.into_iter().any(|block| {
        let has_effect = |instruction: Value, seen: &mut _| match instruction.callee() {
            None => {
                instruction.is_indirect_call()
                    || (instruction.is(Opcode::LLVMStore) && instruction.operand(1).is_constant())
            }
            Some(callee) if !callee.is_declaration() => has_effects(callee.blocks(), seen),
            Some(callee) => {
                let name = callee.name();
                let is_machinery = ["__cxa_", "llvm.", "_ZSt9terminate", "enzyme.rt."]
                    .iter()
                    .any(|prefix| name.starts_with(prefix))
                    || name.contains("basic_string");
                !is_machinery && externals::memory_kind(&name) != Some(Kind::Frees)
            }
        };
        seen.insert(block)
            && (block.instructions().into_iter().any(|instruction| has_effect(instruction, seen))
                || has_effects(block.successors(), seen))
    })
}

/// Safe Rust survives a destructor that does not run, unless that one would have put back in order
/// some memory that outlives the request.
fn may_repair(pad: Block, flow: &Flow, restructured: &FxHashSet<ObjectId>) -> bool {
    let layout = pad.function().module().layout();
    let steps = closure([pad], Block::successors).into_iter().flat_map(Block::instructions);
    let mut pointers = steps.flat_map(Value::operands).filter(|operand| operand.ty().is_pointer());
    pointers.any(|pointer| {
        !flow.reachable_from(pointer.base_and_offset(layout).0).is_disjoint(restructured)
    })
}

/// The first call with a handler that the program would miss.
pub fn find_handler(functions: &[Value], flow: &Flow) -> Option<Value> {
    let restructured = flow.restructured();
    functions.iter().find_map(|&function| {
        let returning = returning_blocks(function);
        function.calls().into_iter().filter(|call| call.is(Opcode::LLVMInvoke)).find(|invoke| {
            let pad = invoke.block().successors()[1];
            returning.contains(&pad)
                || match function.has_flag(MADE_BY_RUSTC) {
                    true => !restructured.is_empty() && may_repair(pad, flow, &restructured),
                    false => has_effects(vec![pad], &mut FxHashSet::default()),
                }
        })
    })
}

pub fn has_handlers(function: Value) -> bool {
    function
        .calls()
        .into_iter()
        .any(|call| call.is(Opcode::LLVMInvoke) || externals::is_setjmp(call))
}

/// An exception then goes on to the site's guard, and a `longjmp` stops where it lands.
pub fn remove_handlers(function: Value) {
    for call in function.calls().into_iter().map(Value::without_landing_pad) {
        if externals::is_setjmp(call) {
            stop_after_jump(call);
        }
    }
}

fn stop_after_jump(setjmp: Value) {
    let mut rest = setjmp.block().instructions().into_iter().skip_while(|&step| step != setjmp);
    let (Some(next), zero) = (rest.nth(1), Value::zero(setjmp.ty())) else { return };
    setjmp.replace_uses_with(zero);
    let has_jumped = Builder::before(next).compare(Predicate::LLVMIntNE, setjmp, zero);
    let place = super::dispatch::place(setjmp);
    runtime::stop_if(
        has_jumped,
        next,
        &format!("a derivative cannot follow a longjmp back to {place}"),
    );
}

/// Sees to what comes out of each site. If a `handler` was passed over, the program stops.
/// Otherwise it goes on, after the run-time support has been told that the request is over.
pub fn guard_sites(module: Module, handler: Option<&str>, is_rust: bool) {
    let states = super::shadow_rules::states(module);
    let may_unwind = is_rust
        || module.functions().iter().any(|function| {
            function.is_declaration()
                && ["_Z", "__cxa_"].iter().any(|prefix| function.name().starts_with(prefix))
        });
    let is_pooled = crate::pool::is_used(module);
    if handler.is_none() && (!may_unwind || states.is_empty() && !is_pooled) {
        return;
    }
    let (personality, event) = match is_rust {
        true => ("rust_eh_personality", "there was a panic"),
        false => ("__gxx_personality_v0", "an exception was thrown"),
    };
    let personality = module.declare(personality, Type::integer(32).function(&[]));
    for site in sites(module) {
        let name = site.name();
        site.set_name("enzyme.guarded");
        site.set_linkage(Linkage::LLVMInternalLinkage);
        let guard = module.add(&name, site.value_type());
        guard.copy_signature_attributes(site);
        guard.copy_attributes(crate::llvm::Place::Function, site, crate::llvm::Place::Function);
        guard.set_personality(personality);
        let (builder, returned, thrown) =
            (Builder::at_end(guard.add_block()), guard.add_block(), guard.add_block());
        let result = builder.invoke(site, &guard.parameters(), returned, thrown);
        result.copy_signature_attributes(site);
        site.add_flag("noinline");
        builder.move_to_end(returned);
        builder.ret(result);
        builder.move_to_end(thrown);
        if let Some(handler) = handler {
            builder.catch_all(personality);
            runtime::stop(
                &builder,
                module,
                &format!(
                    "{event} in differentiated code, which cannot run the handler or destructor in {handler}"
                ),
            );
        } else {
            builder.on_the_way_out(personality, || {
                states
                    .iter()
                    .for_each(|&state| _ = runtime::call(&builder, "end", Type::void(), &[state]));
                if is_pooled {
                    crate::pool::call(&builder, "leave_pool", Type::void(), &[]);
                }
            });
        }
    }
}
