//! Replaces `memcpy`, `memmove` and `memset` with typed loads and stores.
//!
//! Enzyme's own rule treats an overlapping move as a copy, and an array of mixed structs as an
//! array of their first field.

use super::evidence::Evidence;
use super::{layout, tags};
use crate::llvm::{Builder, Layout, Linkage, Module, Opcode, Place, Predicate, Type, Value};
use rustc_hash::FxHashMap;

/// Marks the copy of what is left after the last whole element, which is nearly always nothing.
pub const REMAINDER: &str = "enzyme-remainder";

/// How often a function with a copy of unknown type is inlined into its callers, which may know.
const MOST_INLININGS: usize = 3;
/// Arrays of more bytes are copied by a loop, which keeps them out of registers.
const LONGEST_UNROLLED: u64 = 128;

pub fn is_copy(call: Value) -> bool {
    call.callee().is_some_and(|callee| {
        callee.name().starts_with("llvm.memcpy") || callee.name().starts_with("llvm.memmove")
    })
}

pub fn is_zeroing(call: Value) -> bool {
    call.callee().is_some_and(|callee| callee.name().starts_with("llvm.memset."))
        && call.operand(1).as_integer() == Some(0)
}

/// The destination and the source. Zeroing has only the first.
pub fn pointers(call: Value) -> [Value; 2] {
    [call.operand(0), call.operand(is_copy(call).into())]
}

pub fn expand(module: Module) {
    use_intrinsics(module);
    let mut copiers = Copiers { module, layout: module.layout(), made: FxHashMap::default() };
    for round in 0..=MOST_INLININGS {
        let is_open = |call: &Value| {
            (is_copy(*call) || is_zeroing(*call))
                && !tags::is_integer(*call)
                && !call.has_flag(REMAINDER)
                && !copiers.made.values().any(|&made| made == call.function())
        };
        let copies: Vec<_> = crate::prepare::new_typed_functions(module)
            .into_iter()
            .flat_map(Value::calls)
            .filter(is_open)
            .collect();
        if copies.is_empty() {
            return;
        }
        copies.iter().copied().for_each(tags::set_unknown);
        let evidence = Evidence::of(module);
        let length = |copy: Value| copy.operand(2).as_integer().map(i64::cast_unsigned);
        let typed: Vec<_> =
            copies.iter().map(|&copy| evidence.copied_type(pointers(copy), length(copy))).collect();
        let mut generic = indexmap::IndexSet::new();
        for (copy, ty) in copies.into_iter().zip(typed) {
            match ty {
                Some(ty) if layout::is_only_integers(ty) => tags::set(copy, Type::integer(64)),
                Some(ty) if layout::is_storage(ty) => {}
                Some(ty) => _ = copiers.replace(copy, ty),
                None => _ = generic.insert(copy.function()),
            }
        }
        generic.retain(|function| {
            round < MOST_INLININGS && function.is_local() && function.callers().len() > 1
        });
        if generic.is_empty() {
            return;
        }
        for function in generic {
            for call in function.callers().into_iter().filter(|call| call.function() != function) {
                call.inline();
            }
            if function.users().is_empty() {
                function.erase();
            }
        }
    }
}

/// Expands one copy whose type was found later. Returns the copy of any remainder.
pub fn expand_as_array(copy: Value, element: Type) -> Option<Value> {
    let (module, layout) = (copy.function().module(), copy.function().module().layout());
    let mut copiers = Copiers { module, layout, made: FxHashMap::default() };
    let ty = copy
        .operand(2)
        .as_integer()
        .map_or(element, |bytes| element.array(bytes.cast_unsigned() / layout.size(element)));
    let remainder = copiers.replace(copy, ty);
    copiers.made.into_values().flat_map(Value::callers).for_each(|call| _ = call.inline());
    remainder
}

/// `-fno-builtin` and `_FORTIFY_SOURCE` leave calls of the C library.
fn use_intrinsics(module: Module) {
    for name in ["memcpy", "memmove", "memset", "__memcpy_chk", "__memmove_chk", "__memset_chk"] {
        for call in module.calls_of(name).map(Value::without_landing_pad) {
            match call.arguments()[..] {
                [to, from, bytes, ..] if from.ty().is_pointer() => {
                    Builder::before(call).move_memory(to, from, bytes)
                }
                [to, byte, bytes, ..] if byte.as_integer() == Some(0) => {
                    Builder::before(call).fill_with_zeros(to, bytes)
                }
                _ => continue,
            };
            call.replace_and_erase(call.operand(0));
        }
    }
}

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

struct Copiers {
    module: Module,
    layout: Layout,
    made: FxHashMap<Job, Value>,
}

impl Copiers {
    /// Returns the copy of any remainder.
    fn replace(&mut self, call: Value, ty: Type) -> Option<Value> {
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
            let size = Value::integer(64, self.layout.size(element));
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
        let (builder, zero, one) =
            (Builder::at_end(entry), Value::integer(64, 0), Value::integer(64, 1));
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
        let whole = || untyped(builder, job.operation, to, from, Value::integer(64, size));
        let mut parts = Vec::new();
        match ty.sequence() {
            _ if size == 0 => {}
            _ if layout::is_storage(ty) => tags::set_unknown(whole()),
            Some(_) if layout::is_only_integers(ty) => tags::set(whole(), Type::integer(64)),
            Some((element, count)) if size > LONGEST_UNROLLED => {
                builder.call(
                    self.for_arrays(Job { ty: element, ..job }),
                    &[to, from, Value::integer(64, count)],
                );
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
