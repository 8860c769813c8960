//! Reads the constants that flang puts in descriptors, from its code as it made it.

use crate::llvm::{Builder, Layout, Opcode, Predicate, Type, Value};
use crate::runtime;
use crate::types::{copies, layout};

/// The places of a descriptor's fields.
pub const BASE: usize = 0;
const RANK: usize = 3;
const TYPE: usize = 4;
/// Bounds the search through copies, which may go in a circle.
const MOST_COPIES: usize = 12;

pub fn is_descriptor(ty: Type) -> bool {
    let start = [Type::pointer(), Type::integer(64), Type::integer(32), Type::integer(8)];
    ty.is_struct() && ty.name().is_empty() && ty.fields().starts_with(&start)
}

pub fn is_temporary(value: Value) -> bool {
    value.is(Opcode::LLVMAlloca) && is_descriptor(value.element_type())
}

/// A constant that the field is given somewhere.
pub fn constant(descriptor: Value, field: usize, layout: Layout) -> Option<Value> {
    in_memory(descriptor, field, layout, MOST_COPIES)
}

fn in_memory(descriptor: Value, field: usize, layout: Layout, depth: usize) -> Option<Value> {
    let depth = depth.checked_sub(1)?;
    let written = |user: Value| match user.opcode()? {
        Opcode::LLVMStore if user.operand(1) == descriptor => {
            in_value(user.operand(0), field, layout, depth)
        }
        Opcode::LLVMCall if copies::is_copy(user) && user.operand(0) == descriptor => {
            in_memory(user.operand(1), field, layout, depth)
        }
        _ => None,
    };
    match descriptor.initializer().or_else(|| initial_component(descriptor, layout)) {
        Some(whole) => in_value(whole, field, layout, depth),
        None => descriptor
            .is(Opcode::LLVMAlloca)
            .then(|| descriptor.users().into_iter().find_map(written))?,
    }
}

fn in_value(mut whole: Value, field: usize, layout: Layout, depth: usize) -> Option<Value> {
    while whole.is(Opcode::LLVMInsertValue) && whole.indices() != [field as u64] {
        whole = whole.operand(0);
    }
    (is_descriptor(whole.ty()) && field < whole.ty().fields().len()).then_some(())?;
    let mut part = if whole.is(Opcode::LLVMInsertValue) {
        whole.operand(1)
    } else {
        whole.is_aggregate().then(|| whole.operand(field))?
    };
    while matches!(part.opcode(), Some(Opcode::LLVMTrunc | Opcode::LLVMSExt)) {
        part = part.operand(0);
    }
    if part.is(Opcode::LLVMLoad) {
        let (source, offset) = part.operand(0).base_and_offset(layout);
        return (offset == Some(layout.field_offset(whole.ty(), field).cast_signed()))
            .then(|| in_memory(source, field, layout, depth))?;
    }
    (part.is_global() || part.as_integer().is_some()).then_some(part)
}

pub const UNKNOWN_TYPE: &str =
    "differentiated code copies or allocates a variable whose type is known only at run time";

/// Checks that a call's descriptors still have the rank and type that they were made with. After the
/// check, the optimiser knows them.
pub fn restate(call: Value) {
    let layout = call.function().module().layout();
    for descriptor in call.arguments().into_iter().filter(|argument| argument.ty().is_pointer()) {
        let Some(ty) = type_of(descriptor) else { continue };
        let description =
            ty.fields().into_iter().rposition(Type::is_pointer).filter(|&field| field != BASE);
        for field in [RANK, TYPE].into_iter().chain(description) {
            // The type of `class(*)` is negative until it has one.
            if let Some(value) = constant(descriptor, field, layout)
                .filter(|value| value.as_integer().is_none_or(|code| code >= 0))
            {
                let builder = Builder::before(call);
                let actual = builder
                    .load(value.ty(), builder.offset(descriptor, layout.field_offset(ty, field)));
                runtime::stop_if(
                    builder.compare(Predicate::LLVMIntNE, actual, value),
                    call,
                    UNKNOWN_TYPE,
                );
            }
        }
    }
}

fn type_of(pointer: Value) -> Option<Type> {
    layout::own_type(pointer).filter(|&ty| is_descriptor(ty))
}

/// A component of a local variable starts as a copy of a constant.
fn initial_component(descriptor: Value, layout: Layout) -> Option<Value> {
    let (variable, offset) = descriptor.base_and_offset(layout);
    let is_start = |copy: &Value| copies::is_copy(*copy) && copy.operand(0) == variable;
    let mut whole = variable.is(Opcode::LLVMAlloca).then(|| {
        variable.users().into_iter().filter(is_start).find_map(|copy| copy.operand(1).initializer())
    })??;
    let mut offset = offset?.cast_unsigned();
    while !is_descriptor(whole.ty()) {
        let starts = (0..whole.ty().fields().len())
            .map(|field| (field, layout.field_offset(whole.ty(), field)));
        let (field, start) = starts
            .take_while(|&(_, start)| start <= offset)
            .last()
            .filter(|_| whole.is_aggregate())?;
        (whole, offset) = (whole.operand(field), offset - start);
    }
    Some(whole)
}
