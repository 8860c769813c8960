//! What the bytes of an IR type hold.

use crate::llvm::{Layout, Opcode, Type, Value};

/// Comparing two types looks at no more than this many bytes.
const COMPARED_BYTES: u64 = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Byte {
    /// Part of a floating-point number of so many bits.
    Float(u32),
    Other,
    /// Padding, characters, or storage for anything.
    Unknown,
}

pub fn is_bytes(ty: Type) -> bool {
    ty == Type::integer(8) || ty.sequence().is_some_and(|(element, _)| is_bytes(element))
}

/// A union, or a struct of nothing but bytes, in which an object of any type may be built.
pub fn is_storage(ty: Type) -> bool {
    ty.name().starts_with("union.")
        || matches!(ty.fields()[..], [only] if is_bytes(only) && only.sequence().is_some_and(|(_, length)| length >= 4))
}

pub fn is_only_integers(ty: Type) -> bool {
    !ty.contains(|part| part.is_float() || part.is_pointer() || is_storage(part))
}

/// The type that a GEP points to.
pub fn indexed_type(gep: Value) -> Type {
    gep.operands().into_iter().skip(2).fold(gep.element_type(), |ty, index| match ty.sequence() {
        Some((element, _)) => element,
        None => ty.fields()[index.as_integer().unwrap_or(0) as usize],
    })
}

/// The type that an address is made with, if it is a variable or a GEP.
pub fn own_type(address: Value) -> Option<Type> {
    match address.opcode() {
        Some(Opcode::LLVMAlloca) => Some(address.element_type()),
        Some(Opcode::LLVMGetElementPtr) => Some(indexed_type(address)),
        _ => address.is_variable().then(|| address.value_type()),
    }
}

pub fn is_in_union(address: Value) -> bool {
    own_type(address).is_some_and(is_storage)
        || (address.is(Opcode::LLVMGetElementPtr) && is_in_union(address.operand(0)))
}

/// The offset and type of each field.
pub fn fields(ty: Type, layout: Layout) -> impl Iterator<Item = (u64, Type)> {
    ty.fields()
        .into_iter()
        .enumerate()
        .map(move |(index, field)| (layout.field_offset(ty, index), field))
}

fn byte_at(ty: Type, offset: u64, layout: Layout) -> Byte {
    if is_bytes(ty) || is_storage(ty) {
        Byte::Unknown
    } else if let Some((element, _)) = ty.sequence() {
        offset
            .checked_rem(layout.size(element))
            .map_or(Byte::Unknown, |offset| byte_at(element, offset, layout))
    } else if ty.is_struct() {
        let field = fields(ty, layout)
            .find(|&(start, field)| (start..start + layout.size(field)).contains(&offset));
        field.map_or(Byte::Unknown, |(start, field)| byte_at(field, offset - start, layout))
    } else {
        ty.float_bits().map_or(Byte::Other, Byte::Float)
    }
}

/// Whether the first `bytes` of `part` could be the start of an array of `whole`.
pub fn agrees(whole: Type, part: Type, bytes: u64, layout: Layout) -> bool {
    (0..bytes.min(layout.size(part)).min(COMPARED_BYTES)).step_by(4).all(|offset| {
        let pair = [byte_at(whole.array(0), offset, layout), byte_at(part, offset, layout)];
        pair[0] == pair[1] || pair.contains(&Byte::Unknown)
    })
}

/// A type for `bytes` bytes of `ty` from `start` on, unless that would cut a number in two.
pub fn part(ty: Type, start: u64, bytes: u64, layout: Layout) -> Option<Type> {
    if start == 0 && bytes == layout.size(ty) {
        return Some(ty);
    }
    if is_storage(ty) {
        return None;
    }
    if let Some((element, _)) = ty.sequence() {
        let size = layout.size(element);
        let (skipped, count, rest) = (start.checked_rem(size)?, bytes / size, bytes % size);
        return match (skipped, rest) {
            (0, 0) => Some(element.array(count)),
            (0, _) => Some(Type::structure(
                &[element.array(count), part(element, 0, rest, layout)?],
                true,
            )),
            _ => part(element, skipped, bytes, layout).filter(|_| skipped + bytes <= size),
        };
    }
    let (mut parts, mut end) = (Vec::new(), start);
    for (offset, field) in fields(ty, layout) {
        let (from, to) = (offset.max(start), (offset + layout.size(field)).min(start + bytes));
        if from < to {
            parts.extend([
                Type::integer(8).array(from - end),
                part(field, from - offset, to - from, layout)?,
            ]);
            end = to;
        }
    }
    parts.push(Type::integer(8).array(start + bytes - end));
    ty.is_struct().then(|| Type::structure(&parts, true))
}
