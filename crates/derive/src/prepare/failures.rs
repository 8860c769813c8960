//! Keeps a function's ways of failing: assertions, `abort` and exceptions.
//!
//! Enzyme assumes that every call returns. It deletes checks that lead only to a failure, and
//! ignores exception handlers.

use crate::flow::externals::{self, Kind};
use crate::flow::returning_blocks;
use crate::llvm::{Block, Builder, Linkage, Module, Opcode, Type, Value};
use crate::runtime;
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

/// The first call in `function` with a handler that the program would miss.
pub fn find_handler(function: Value) -> Option<Value> {
    let returning = returning_blocks(function);
    function.calls().into_iter().filter(|call| call.is(Opcode::LLVMInvoke)).find(|invoke| {
        let pad = invoke.block().successors()[1];
        returning.contains(&pad) || has_effects(vec![pad], &mut FxHashSet::default())
    })
}

pub fn remove_handlers(function: Value) {
    for call in function.calls() {
        call.without_landing_pad();
    }
}

/// Makes each site stop the program if an exception comes out of it.
pub fn stop_on_exception(module: Module, handler: &str) {
    let message = format!(
        "an exception was thrown in differentiated code, which cannot run the handler or destructor in {handler}"
    );
    let personality = module.declare("__gxx_personality_v0", Type::integer(32).function(&[]));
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
        builder.catch_all(personality);
        runtime::stop(&builder, module, &message);
    }
}
