//! Type tags on loads and stores, which `-O0` and `-fno-strict-aliasing` builds lack.
//!
//! They are TBAA, which survives optimisation and which Enzyme reads. Each type has a root of its
//! own, so they say nothing about aliasing.

use crate::llvm::{Attribute, Module, Opcode, Place, Type, Value, word};

const ANY_BYTES: &str = "any bytes";
const INTEGER_NAMES: [&str; 6] = ["int", "long", "long long", "short", "bool", "_Bool"];

/// The name of the type that an access is tagged with, unless it may be any.
pub fn name(access: Value) -> Option<String> {
    let name = access.metadata("tbaa")?.node_operand(1)?.node_operand(0)?.metadata_text();
    (name != "omnipotent char" && name != ANY_BYTES).then_some(name)
}

pub fn is_integer(access: Value) -> bool {
    name(access).is_some_and(|name| INTEGER_NAMES.contains(&name.as_str()))
}

pub fn is_pointer(access: Value) -> bool {
    // The types of pointers are named `any pointer`, `p1 double` and so on.
    name(access).is_some_and(|name| {
        name.ends_with(" pointer")
            || name.strip_prefix('p').is_some_and(|rest| rest.starts_with(char::is_numeric))
    })
}

/// Tags a load, store or copy as being of `ty`, if Enzyme has a name for that.
pub fn set(access: Value, ty: Type) {
    let scalar = ty.scalar();
    let name = match scalar.float_bits() {
        Some(32) => "float",
        Some(64) => "double",
        None if scalar.is_pointer() => "any pointer",
        None if scalar.integer_bits().is_some() => "long",
        _ => return,
    };
    set_name(access, name);
}

/// Records that an access may be of any type, which the lack of a tag does not.
pub fn set_unknown(access: Value) {
    set_name(access, ANY_BYTES);
}

fn set_name(access: Value, name: &str) {
    let zero = word(0);
    let node = Value::node(&[
        Value::node_text(name),
        Value::node(&[Value::node_text(&format!("enzyme {name}"))]),
        zero,
    ]);
    access.set_metadata("tbaa", &[node, node, zero]);
}

pub fn is_computed(value: Value) -> bool {
    value.is_instruction() && computes(value)
}

/// Whether a load or a store in Rust's IR is of something other than the bytes of numbers.
pub fn is_evidently_no_number(access: Value) -> bool {
    let could_be_numbers = |ty: Type| {
        ty.integer_bits().is_some_and(|bits| bits >= 32) || (ty.is_vector() && ty.is_integer())
    };
    !access.access().is_some_and(|(_, ty)| could_be_numbers(ty))
        || is_integer(access)
        || is_pointer(access)
        || is_used_as_integer(access)
}

fn is_used_as_integer(access: Value) -> bool {
    if access.is(Opcode::LLVMLoad) {
        access.users().into_iter().any(computes)
    } else {
        computes(access.operand(0))
    }
}

fn computes(value: Value) -> bool {
    use Opcode::*;
    matches!(
        value.opcode(),
        Some(
            LLVMAdd
                | LLVMSub
                | LLVMMul
                | LLVMSDiv
                | LLVMUDiv
                | LLVMSRem
                | LLVMURem
                | LLVMSExt
                | LLVMSIToFP
                | LLVMUIToFP
                | LLVMFPToSI
                | LLVMFPToUI
                | LLVMGetElementPtr
                | LLVMSwitch
        )
    )
}

/// Whether a load or store is of an integer in the source. The front end also uses integers to
/// pass small structs, but never computes with those.
pub fn is_source_integer(access: Value) -> bool {
    use Opcode::*;
    let Some((address, ty)) = access.access() else { return false };
    // An element or a field, which unlike a variable is never a temporary for passing a struct.
    let is_declared_so = address.is(LLVMGetElementPtr)
        && super::layout::indexed_type(address) == ty
        && (!address.element_type().is_struct()
            || address.element_type().name().starts_with(['s', 'c']));
    ty.integer_bits().is_some_and(|bits| bits > 8) && (is_used_as_integer(access) || is_declared_so)
}

/// Tags what the front end left untagged. The bytes of a union have several types.
pub fn add_missing(module: Module) {
    let accesses =
        crate::prepare::new_typed_functions(module).into_iter().flat_map(Value::instructions);
    for access in accesses.filter(|access| access.metadata("tbaa").is_none()) {
        match access.access() {
            Some((address, _)) if super::layout::is_in_union(address) => set_unknown(access),
            Some((_, ty)) if !ty.is_integer() || is_source_integer(access) => set(access, ty),
            _ => {}
        }
    }
}

/// The optimiser drops the tags of loads that it moves or merges.
pub fn restore_integers(module: Module) {
    let is_untagged = |load: &Value| {
        load.is(Opcode::LLVMLoad)
            && load.ty().integer_bits().is_some()
            && load.metadata("tbaa").is_none()
    };
    for load in module.instructions().into_iter().filter(is_untagged) {
        let through_phis = load
            .users()
            .into_iter()
            .flat_map(|user| if user.is(Opcode::LLVMPHI) { user.users() } else { vec![user] });
        if through_phis.into_iter().any(computes) {
            set(load, load.ty());
        }
    }
}

/// Tells Enzyme that each number is one, and each pointer too. It does not go by IR types.
pub fn label_values(module: Module) {
    let label = |ty: Type| match ty.scalar() {
        scalar if scalar.is_pointer() => Some("Pointer".to_owned()),
        scalar => Some(format!(
            "Float@{}",
            ["float", "double", "fp80"]
                [[32, 64, 80].iter().position(|&bits| scalar.float_bits() == Some(bits))?]
        )),
    };
    for function in module.defined_functions() {
        for (index, parameter) in function.parameters().into_iter().enumerate() {
            if let Some(label) = label(parameter.ty()) {
                function.add_attribute(
                    Place::Parameter(index),
                    Attribute::with_text("enzyme_type", &format!("{{[-1]:{label}}}")),
                );
            }
        }
        // Bit tricks give one value two types, so a cast is left to what Enzyme infers.
        let is_cast = |value: Value| {
            matches!(value.opcode(), Some(Opcode::LLVMBitCast | Opcode::LLVMIntToPtr))
        };
        for instruction in
            function.instructions().into_iter().filter(|&instruction| !is_cast(instruction))
        {
            // On a call of libm, the tag is errno's, which Enzyme would take for the result's.
            if instruction.callee().is_some_and(|callee| !callee.is_intrinsic()) {
                instruction.remove_metadata("tbaa");
            }
            if let Some(label) = label(instruction.ty()) {
                instruction.set_metadata(
                    "enzyme_type",
                    &[
                        Value::node_text("Unknown"),
                        Value::integer(32, u64::from(u32::MAX)),
                        Value::node(&[Value::node_text(&label)]),
                    ],
                );
            }
        }
    }
}
