//! Memory that is still moved as plain bytes after optimisation. Enzyme would guess its type.

use super::dispatch::place;
use super::shadow_rules::{self, MIRROR, MIRROR_ZEROS, REFLECT};
use crate::flow::{Flow, Functions};
use crate::llvm::{Builder, Module, Opcode, Predicate, Type, Value, word};
use crate::problem::Problem;
use crate::runtime;
use crate::types::{copies, tags};

pub fn untyped() -> Problem {
    Problem::new("cannot tell which of the bytes that are moved here are floating-point numbers")
        .help("compile this file with -g, or move the data through pointers to its real type")
}

pub enum Treatment {
    Remainder,
    /// The offset and type of each number. The other bytes are the same in the shadow.
    Typed(Vec<(u64, Type)>),
    /// An array of numbers of this type.
    Array(Type),
    /// An integer store of a number of this type.
    StoreAs(Type),
    /// An atomic operation on an integer, whose result the shadow gets too.
    Counter,
    Refused,
}

pub fn plan(flow: &Flow, functions: &Functions) -> Vec<(Value, Treatment)> {
    let treatment = |instruction: Value| match instruction {
        store if store.is(Opcode::LLVMStore) && store.operand(0).ty().is_integer() => {
            flow.float_accessed_as_integer(store).map(Treatment::StoreAs)
        }
        atomic if is_counter(atomic, flow) => Some(Treatment::Counter),
        _ if !copies::is_copy(instruction) && !copies::is_zeroing(instruction) => {
            moves_part_of_a_float(instruction, flow).then_some(Treatment::Refused)
        }
        copy if !flow.matters(copy.operand(0)) => Some(Treatment::Typed(Vec::new())),
        copy if copy.has_flag(copies::REMAINDER) => Some(Treatment::Remainder),
        // What is not known here is left to Enzyme's analysis of memory.
        zeroing if copies::is_zeroing(zeroing) => {
            let as_array = || flow.element_of_copy(zeroing).map(Treatment::Array);
            let refusal = flow.is_untyped().then_some(Treatment::Refused);
            flow.floats_in_copy(zeroing).map(Treatment::Typed).or_else(as_array).or(refusal)
        }
        copy => Some(
            flow.floats_in_copy(copy)
                .map(Treatment::Typed)
                .or_else(|| flow.element_of_copy(copy).map(Treatment::Array))
                .unwrap_or(Treatment::Refused),
        ),
    };
    let instructions = flow.differentiated(functions).into_iter();
    instructions.filter_map(|instruction| Some((instruction, treatment(instruction)?))).collect()
}

/// Whether bytes are left whose type only Enzyme's analysis of memory can find.
pub fn needs_memory_types(flow: &Flow, plan: &[(Value, Treatment)]) -> bool {
    let treated: rustc_hash::FxHashSet<_> =
        plan.iter().map(|&(instruction, _)| instruction).collect();
    flow.instructions().into_iter().filter(|instruction| !treated.contains(instruction)).any(
        |instruction| match instruction.access() {
            Some((address, ty)) if instruction.is(Opcode::LLVMStore) => {
                ty.contains(Type::is_integer)
                    && !tags::is_integer(instruction)
                    && flow.matters(address)
                    && (flow.is_active(instruction.operand(0))
                        || flow.may_access_derivative(instruction))
            }
            _ => copies::is_fill(instruction) && flow.matters(instruction.operand(0)),
        },
    )
}

fn is_counter(atomic: Value, flow: &Flow) -> bool {
    let is_atomic = atomic.is(Opcode::LLVMAtomicRMW) || atomic.is(Opcode::LLVMAtomicCmpXchg);
    // A loop of exchanges is how a number is updated atomically.
    is_atomic
        && atomic.operand(1).ty().integer_bits().is_some()
        && !atomic.operands().into_iter().any(|operand| flow.is_active(operand))
}

/// Returns what cannot be typed.
pub fn carry_out(plan: Vec<(Value, Treatment)>, module: Module) -> Vec<(Value, Problem)> {
    let mut problems = Vec::new();
    for (instruction, treatment) in plan {
        match treatment {
            Treatment::Remainder => require_empty(instruction),
            Treatment::Typed(floats) => split(instruction, floats, module),
            Treatment::Array(element) => {
                copies::expand_as_array(instruction, element).into_iter().for_each(require_empty)
            }
            Treatment::StoreAs(float) => instruction.set_operand(
                0,
                Builder::before(instruction).cast(
                    Opcode::LLVMBitCast,
                    instruction.operand(0),
                    float,
                ),
            ),
            Treatment::Counter => {
                instruction.set_metadata("enzyme_inactive", &[]);
                let bytes = word(module.layout().size(instruction.operand(1).ty()));
                shadow_rules::call(
                    &Builder::after(instruction),
                    REFLECT,
                    Type::void(),
                    &[instruction.operand(0), bytes],
                );
            }
            Treatment::Refused => problems.push((instruction, untyped())),
        }
    }
    problems
}

/// As a `swap` of `void *` arguments does, a byte at a time.
fn moves_part_of_a_float(load: Value, flow: &Flow) -> bool {
    let is_narrow =
        load.is(Opcode::LLVMLoad) && load.ty().integer_bits().is_some_and(|bits| bits < 32);
    is_narrow
        && tags::name(load).is_none()
        && flow.may_access_derivative(load)
        && load.users().iter().any(|user| user.is(Opcode::LLVMStore))
}

fn require_empty(copy: Value) {
    let (bytes, message) = (
        copy.operand(2),
        format!("a copy in {} ends part of the way through an element", place(copy)),
    );
    runtime::stop_if(
        Builder::before(copy).compare(Predicate::LLVMIntNE, bytes, Value::zero(bytes.ty())),
        copy,
        &message,
    );
    copy.erase();
}

fn split(copy: Value, floats: Vec<(u64, Type)>, module: Module) {
    let ([to, from], builder, is_copy) =
        (copies::pointers(copy), Builder::before(copy), copies::is_copy(copy));
    let bytes = builder.resize(copy.operand(2), Type::integer(64));
    let mirror = |start: u64, length: Value| {
        if length.as_integer() != Some(0) {
            shadow_rules::call(
                &builder,
                if is_copy { MIRROR } else { MIRROR_ZEROS },
                Type::void(),
                &[builder.offset(to, start), builder.offset(from, start), length],
            );
        }
    };
    let mut done = 0;
    for (start, ty) in floats {
        mirror(done, word(start - done));
        let value =
            if is_copy { builder.load(ty, builder.offset(from, start)) } else { Value::zero(ty) };
        for access in [value, builder.store(value, builder.offset(to, start))]
            .into_iter()
            .filter(|access| access.is_instruction())
        {
            access.set_alignment(1);
            tags::set(access, ty);
        }
        done = start + module.layout().size(ty);
    }
    mirror(done, builder.arithmetic(Opcode::LLVMSub, bytes, word(done)));
    copy.erase();
}
