//! Replaces `memcpy`, `memmove` and `memset` with typed loads and stores.
//!
//! Enzyme's own rule treats an overlapping move as a copy, and an array of mixed structs as an
//! array of their first field.

use super::copiers::Copiers;
use super::evidence::Evidence;
use super::{layout, tags};
use crate::llvm::{Builder, Module, Type, Value};

/// Marks the copy of what is left after the last whole element, which is nearly always nothing.
pub const REMAINDER: &str = "enzyme-remainder";

/// How often a function with a copy of unknown type is inlined into its callers, which may know.
const MOST_INLININGS: usize = 3;

pub fn is_copy(call: Value) -> bool {
    call.calls_family("llvm.memcpy") || call.calls_family("llvm.memmove")
}

pub fn is_fill(call: Value) -> bool {
    call.calls_family("llvm.memset.")
}

pub fn is_zeroing(call: Value) -> bool {
    is_fill(call) && call.operand(1).as_integer() == Some(0)
}

/// The destination and the source. Zeroing has only the first.
pub fn pointers(call: Value) -> [Value; 2] {
    [call.operand(0), call.operand(is_copy(call).into())]
}

pub fn expand(module: Module) {
    use_intrinsics(module);
    let mut copiers = Copiers::new(module);
    for round in 0..=MOST_INLININGS {
        let is_open = |call: &Value| {
            (is_copy(*call) || is_zeroing(*call))
                && !tags::is_integer(*call)
                && !call.has_flag(REMAINDER)
                && !copiers.made().any(|made| made == call.function())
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
    let mut copiers = Copiers::new(module);
    let ty = copy
        .operand(2)
        .as_integer()
        .map_or(element, |bytes| element.array(bytes.cast_unsigned() / layout.size(element)));
    let remainder = copiers.replace(copy, ty);
    copiers.made().flat_map(Value::callers).for_each(|call| _ = call.inline());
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
