//! Tapes and shadows on a device.

use crate::cfg::cycles;
use crate::llvm::{Builder, Module, Opcode, Type, Value, word};
use crate::prepare::{allocated_bytes, is_zeroed};

/// Starts the name of a built-in function of ours, which ends with a type and an address space.
pub const ADD_PREFIX: &str = "enzyme_add_";
/// CUDA has a heap for larger tapes, and OpenCL has none.
const LARGEST_PRIVATE_TAPE: [i64; 2] = [64 << 10, 4 << 10];

/// Puts tapes of a constant size in a thread's own memory, if they all are, and have one each.
pub fn make_tapes_private(module: Module, is_cuda: bool) {
    let allocations: Vec<_> = module.calls_of("malloc").chain(module.calls_of("calloc")).collect();
    let size = |&call: &Value| {
        let function = call.function();
        let is_repeated = !function.callers().is_empty()
            || cycles(function).iter().any(|cycle| cycle.defines(call));
        let is_constant = !is_repeated && call.arguments().into_iter().all(Value::is_constant);
        let bytes =
            is_constant.then(|| allocated_bytes(&Builder::before(call), call).as_integer())??;
        (0..=LARGEST_PRIVATE_TAPE[usize::from(is_cuda)])
            .contains(&bytes)
            .then_some(bytes.cast_unsigned())
    };
    let Some(sizes) = allocations.iter().map(size).collect::<Option<Vec<_>>>() else {
        return;
    };
    for (call, bytes) in allocations.into_iter().zip(sizes) {
        // SPIR-V's pointers have types, so a tape is declared as what it holds.
        let steps = call.users().into_iter().filter(|user| user.is(Opcode::LLVMGetElementPtr));
        let element = steps
            .map(Value::element_type)
            .max_by_key(|&ty| module.layout().size(ty))
            .unwrap_or(Type::integer(8));
        let tape = call
            .function()
            .add_block_on_stack(element.array(bytes.div_ceil(module.layout().size(element))));
        if is_zeroed(call) {
            Builder::before(call).fill_with_zeros(tape, word(bytes));
        }
        call.replace_and_erase(tape);
    }
    module.calls_of("free").for_each(Value::erase);
}

/// CUDA has only `malloc` and `free`.
pub fn use_plain_heap(module: Module) {
    for call in module.calls_of("calloc") {
        let builder = Builder::before(call);
        let bytes = allocated_bytes(&builder, call);
        let new = builder.call_named("malloc", call.ty(), &[bytes]);
        builder.fill_with_zeros(new, bytes);
        call.replace_and_erase(new);
    }
}

/// Marks the additions to shadows, which are told from the user's own after inlining.
const TO_SHADOW: &str = "enzyme.to_shadow";

pub fn mark_atomics(module: Module) {
    let is_addition = |step: &Value| {
        step.is(Opcode::LLVMAtomicRMW) && step.ty().scalar().is_float() && step.users().is_empty()
    };
    module
        .instructions()
        .into_iter()
        .filter(is_addition)
        .for_each(|step| step.set_metadata(TO_SHADOW, &[]));
}

fn is_private(address: Value) -> bool {
    match address.opcode() {
        Some(Opcode::LLVMGetElementPtr | Opcode::LLVMAddrSpaceCast) => {
            is_private(address.operand(0))
        }
        other => other == Some(Opcode::LLVMAlloca),
    }
}

pub fn lower_atomics(module: Module) {
    for step in module.instructions().into_iter().filter(|step| step.metadata(TO_SHADOW).is_some())
    {
        let (builder, mut address, term) =
            (Builder::before(step), step.operand(0), step.operand(1));
        if is_private(address) {
            builder.store(
                builder.arithmetic(Opcode::LLVMFAdd, builder.load(term.ty(), address), term),
                address,
            );
        } else {
            let name = if term.ty().float_bits() == Some(32) { "float" } else { "double" };
            if address.is(Opcode::LLVMAddrSpaceCast) && address.ty().address_space() != 0 {
                address = address.operand(0);
            }
            builder.call_named(
                &format!("{ADD_PREFIX}{name}_{}", address.ty().address_space()),
                Type::void(),
                &[address, term],
            );
        }
        step.erase();
    }
}
