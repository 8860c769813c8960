//! Generates the typed loads and stores that take the place of a copy.

use super::copies::{REMAINDER, is_zeroing, pointers};
use super::{layout, tags};
use crate::llvm::{Builder, Layout, Linkage, Module, Opcode, Place, Predicate, Type, Value, word};
use rustc_hash::FxHashMap;

/// Arrays of more bytes are copied by a loop, which keeps them out of registers.
const LONGEST_UNROLLED: u64 = 128;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Operation {
    Copy,
    /// A copy whose two sides may overlap.
    Move,
    Zero,
}

/// What a generated function does to each element of an array.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Job {
    operation: Operation,
    ty: Type,
    is_aligned: bool,
}

pub struct Copiers {
    module: Module,
    layout: Layout,
    made: FxHashMap<Job, Value>,
}

impl Copiers {
    pub fn new(module: Module) -> Self {
        Self { module, layout: module.layout(), made: FxHashMap::default() }
    }

    /// The functions that it has generated.
    pub fn made(&self) -> impl Iterator<Item = Value> {
        self.made.values().copied()
    }

    /// Returns the copy of any remainder.
    pub fn replace(&mut self, call: Value, ty: Type) -> Option<Value> {
        let mut remainder = None;
        let ([to, from], builder) = (pointers(call), Builder::before(call));
        let is_aligned = |index| {
            call.attribute(Place::Parameter(index), "align")
                .is_some_and(|bytes| bytes.number() >= 4)
        };
        let operation = match call.called_value().name() {
            _ if is_zeroing(call) => Operation::Zero,
            name if name.starts_with("llvm.memmove") => Operation::Move,
            _ => Operation::Copy,
        };
        let job = Job { operation, ty, is_aligned: is_aligned(0) && (to == from || is_aligned(1)) };
        let bytes = builder.resize(call.operand(2), Type::integer(64));
        if bytes.is_constant() && operation != Operation::Move {
            self.emit(&builder, job, to, from);
        } else {
            let element = if bytes.is_constant() {
                ty.sequence().map_or(ty, |(element, _)| element)
            } else {
                ty
            };
            let size = word(self.layout.size(element));
            let count = builder.arithmetic(Opcode::LLVMUDiv, bytes, size);
            builder.call(self.for_arrays(Job { ty: element, ..job }), &[to, from, count]);
            let rest = builder.arithmetic(Opcode::LLVMURem, bytes, size);
            if rest.as_integer() != Some(0) {
                remainder = Some(untyped(
                    &builder,
                    operation,
                    builder.element(element, to, count),
                    builder.element(element, from, count),
                    rest,
                ));
            }
        }
        call.erase();
        remainder.inspect(|copy| copy.add_flag(REMAINDER))
    }

    /// A function of a destination, a source and a count.
    fn for_arrays(&mut self, job: Job) -> Value {
        if let Some(&made) = self.made.get(&job) {
            return made;
        }
        let function = self.module.add(
            "memcpy.copy",
            Type::void().function(&[Type::pointer(), Type::pointer(), Type::integer(64)]),
        );
        function.set_linkage(Linkage::LLVMInternalLinkage);
        function.add_flag("alwaysinline");
        self.made.insert(job, function);
        let [to, from, count] = [0, 1, 2].map(|index| function.parameters()[index]);
        let [entry, body, end] = [(); 3].map(|()| function.add_block());
        let (builder, zero, one) = (Builder::at_end(entry), word(0), word(1));
        let goes_down = if job.operation == Operation::Move {
            let is_above = builder.compare(Predicate::LLVMIntUGT, to, from);
            is_above.set_metadata(DIRECTION, &[]);
            is_above
        } else {
            Value::integer(1, 0)
        };
        let last = builder.arithmetic(Opcode::LLVMSub, count, one);
        builder.branch_if(builder.compare(Predicate::LLVMIntEQ, count, zero), end, body);

        builder.move_to_end(body);
        let step = builder.phi(Type::integer(64));
        let index =
            builder.select(goes_down, builder.arithmetic(Opcode::LLVMSub, last, step), step);
        self.emit(
            &builder,
            job,
            builder.element(job.ty, to, index),
            builder.element(job.ty, from, index),
        );
        let next = builder.arithmetic(Opcode::LLVMAdd, step, one);
        step.add_incoming(zero, entry);
        step.add_incoming(next, body);
        builder.branch_if(builder.compare(Predicate::LLVMIntEQ, next, count), end, body);
        builder.move_to_end(end);
        builder.ret_zero(Type::void());
        function
    }

    fn emit(&mut self, builder: &Builder, job: Job, to: Value, from: Value) {
        let (ty, size) = (job.ty, self.layout.size(job.ty));
        let whole = || untyped(builder, job.operation, to, from, word(size));
        let mut parts = Vec::new();
        match ty.sequence() {
            _ if size == 0 => {}
            _ if layout::is_storage(ty) => tags::set_unknown(whole()),
            Some(_) if layout::is_only_integers(ty) => tags::set(whole(), Type::integer(64)),
            Some((element, count)) if size > LONGEST_UNROLLED => {
                builder.call(self.for_arrays(Job { ty: element, ..job }), &[to, from, word(count)]);
            }
            Some((element, count)) => {
                parts.extend((0..count).map(|index| (index * self.layout.size(element), element)))
            }
            None if ty.is_struct() => parts.extend(layout::fields(ty, self.layout)),
            None => {
                let value = if job.operation == Operation::Zero {
                    Value::zero(ty)
                } else {
                    builder.load(ty, from)
                };
                for access in [value, builder.store(value, to)]
                    .into_iter()
                    .filter(|access| access.is_instruction())
                {
                    access.set_alignment(if job.is_aligned {
                        access.alignment().min(8)
                    } else {
                        1
                    });
                    tags::set(access, ty);
                }
            }
        }
        for (offset, ty) in parts {
            self.emit(
                builder,
                Job { ty, ..job },
                builder.offset(to, offset),
                builder.offset(from, offset),
            );
        }
    }
}

fn untyped(builder: &Builder, operation: Operation, to: Value, from: Value, bytes: Value) -> Value {
    if operation == Operation::Zero {
        builder.fill_with_zeros(to, bytes)
    } else {
        builder.move_memory(to, from, bytes)
    }
}

/// Marks the comparison that chooses which way a move goes.
const DIRECTION: &str = "enzyme.direction";

/// A move between a new block and any other can go the simple way.
pub fn go_upwards(function: Value, is_allocation: fn(Value) -> bool) {
    let layout = function.module().layout();
    for test in
        function.instructions().into_iter().filter(|test| test.metadata(DIRECTION).is_some())
    {
        let [first, second] = [0, 1].map(|side| test.operand(side).base_and_offset(layout).0);
        let is_block = |base: Value| is_allocation(base) || base.is(Opcode::LLVMAlloca);
        let is_apart = |new, other: Value| {
            is_block(new) && (is_block(other) || other.is_parameter() || other.is_global())
        };
        if first != second && (is_apart(first, second) || is_apart(second, first)) {
            test.replace_and_erase(Value::integer(1, 0));
        }
    }
}
