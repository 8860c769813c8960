//! A function often ends by storing its result for the caller. That might be over its input, so Enzyme
//! would tape all that it had read. Nothing is overwritten if the store waits for the reverse sweep.

use crate::cfg::reachable;
use crate::flow::Flow;
use crate::flow::externals::Kind;
use crate::llvm::{Builder, Module, Opcode, Predicate, Type, Value};
use crate::names::Mode;
use crate::request::Request;

const DELAYED: &str = "enzyme.delayed";

/// The function of the only request, if that is in reverse mode and nothing else calls it.
pub fn sole_root(requests: &[Request]) -> Option<Value> {
    let [request] = requests else { return None };
    request
        .function()
        .filter(|function| request.mode == Mode::Reverse && function.callers().is_empty())
}

/// The stores of numbers to a parameter's memory, after which the function only tidies up.
pub fn last_stores(root: Value, flow: &Flow) -> Vec<Value> {
    let layout = root.module().layout();
    let is_output = |step: &Value| {
        step.is(Opcode::LLVMStore)
            && step.is_plain_access()
            && step.operand(0).ty().is_float()
            && step.operand(1).base_and_offset(layout).0.is_parameter()
    };
    let is_harmless = |step: Value| match step.access() {
        Some((address, _)) => is_output(&step) || flow.is_local(address),
        None if flow.kind(step) == Some(Kind::Frees) => flow.is_local(step.operand(0)),
        None => {
            !step.is_call()
                && !matches!(
                    step.opcode(),
                    Some(
                        Opcode::LLVMAtomicRMW
                            | Opcode::LLVMAtomicCmpXchg
                            | Opcode::LLVMFence
                            | Opcode::LLVMUnreachable
                    )
                )
                || step.callee().is_some_and(|callee| {
                    ["llvm.lifetime", "llvm.fmuladd"]
                        .iter()
                        .any(|prefix| callee.name().starts_with(prefix))
                })
        }
    };
    let is_last = |&store: &Value| {
        let later = reachable(store.block(), None);
        let rest = store.block().instructions().into_iter().skip_while(|&step| step != store);
        !later.contains(&store.block())
            && rest.chain(later.iter().flat_map(|block| block.instructions())).all(is_harmless)
    };
    let outputs: Vec<_> = root.instructions().into_iter().filter(is_output).collect();
    // They keep their order only if they all wait, and are in one block or on different paths.
    let is_alone = |store: &Value| {
        reachable(store.block(), None)
            .iter()
            .all(|&block| outputs.iter().all(|other| other.block() != block))
    };
    if outputs.iter().all(|store| is_last(store) && is_alone(store)) { outputs } else { Vec::new() }
}

pub fn delay(stores: &[Value]) {
    for &store in stores {
        store.set_metadata(DELAYED, &[]);
        // Or Enzyme's own passes might give the stored number to a load in the reverse sweep.
        let zero = super::loops::hidden_zero(store.function(), usize::MAX);
        store.set_operand(
            1,
            Builder::before(store).element(Type::integer(8), store.operand(1), zero),
        );
    }
}

/// Moves Enzyme's copies of those stores to the end of the derivative.
pub fn store_at_end(module: Module) {
    for store in module.instructions().into_iter().filter(|store| store.metadata(DELAYED).is_some())
    {
        let (function, [number, address]) =
            (store.function(), [0, 1].map(|index| store.operand(index)));
        let entry = Builder::before(function.instructions()[0]);
        let slots = [number.ty(), address.ty()].map(|ty| entry.variable(ty));
        entry.store(Value::zero(address.ty()), slots[1]);
        let builder = Builder::before(store);
        builder.store(number, slots[0]);
        builder.store(address, slots[1]);
        for end in function.returns() {
            let builder = Builder::before(end);
            let target = builder.load(address.ty(), slots[1]);
            let is_due = builder.compare(Predicate::LLVMIntNE, target, Value::zero(address.ty()));
            let builder = Builder::instead_of(end, is_due);
            builder
                .store(builder.load(number.ty(), slots[0]), target)
                .set_alignment(store.alignment());
            builder.go_to(end.block());
        }
        store.erase();
    }
}
