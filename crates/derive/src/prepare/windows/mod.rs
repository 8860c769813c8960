//! Derivatives through memory whose types are unknown, or change.
//!
//! Enzyme's shadows mix derivatives with pointers, so it must know which bytes are which. Here a
//! derivative lives in a *window*, at a fixed distance from its number, and windows hold nothing
//! else. Any bytes can then be moved as if they were numbers: the rest have the derivative zero.
//! Enzyme sees no active pointer but those of the accesses themselves.

mod carriers;
mod entry;
pub mod planes;

use super::activity::{self, mark_inactive};
use super::requests::without_bitcode;
use super::{bytes, heap};
use crate::flow::externals::{self, Kind, MOVE_ADJOINTS, TRANSFER};
use crate::flow::{Flow, Functions, ObjectId};
use crate::llvm::{Builder, Opcode, Type, Value};
use crate::problem::Problem;
use crate::request::Request;
use crate::rust::Boundary;
use crate::slice::Slice;
use crate::types::copies::is_fill;
use carriers::Carriers;
use indexmap::IndexSet;
use planes::{Plane, Spot};
use rustc_hash::FxHashSet;

/// The caller's derivatives are copied in and out, which takes knowing where they all are.
pub fn can_serve(request: &Request) -> bool {
    Boundary::of(request.call)
        .is_some_and(|boundary| boundary.shapes.opaque_numbers(boundary.inputs).is_none())
}

/// The differentiated code, and which of its memory has derivatives in windows.
struct Scope<'a> {
    flow: &'a Flow,
    instructions: Vec<Value>,
    inert: &'a IndexSet<Value>,
    objects: FxHashSet<ObjectId>,
}

impl<'a> Scope<'a> {
    fn new(flow: &'a Flow, functions: &'a Functions) -> Self {
        let (inert, instructions) = (&functions.inert, flow.differentiated(functions));
        let mut objects = FxHashSet::default();
        for address in instructions.iter().flat_map(|&instruction| addresses(instruction)) {
            // Constant memory is read through a window too, if the same pointer may be active.
            if flow.holds_derivatives(address, None) {
                objects.extend(flow.targets(address));
            }
        }
        Self { flow, instructions, inert, objects }
    }

    fn has_window(&self, address: Value) -> bool {
        self.flow.targets(address).iter().any(|object| self.objects.contains(object))
    }

    fn is_differentiated(&self, function: Value) -> bool {
        !function.is_declaration()
            && !self.inert.contains(&function)
            && !function.has_flag("enzyme_inactive")
    }
}

/// The memory that an instruction reads or writes itself.
fn addresses(instruction: Value) -> Vec<Value> {
    match instruction.access() {
        Some((address, _)) => vec![address],
        None if is_fill(instruction) => vec![instruction.operand(0)],
        None if externals::moves_bytes(instruction) => instruction.arguments()[..2].to_vec(),
        None => Vec::new(),
    }
}

/// The size of the numbers in a type that holds nothing else, and which Enzyme can follow itself.
fn number_size(ty: Type) -> Option<u64> {
    let parts = ty.sequence().map_or_else(|| ty.fields(), |(element, _)| vec![element]);
    match parts.split_first() {
        Some((&first, rest)) => number_size(first)
            .filter(|&size| rest.iter().all(|&part| number_size(part) == Some(size))),
        None => ty.float_bits().map(|bits| u64::from(bits) / 8),
    }
}

/// Returns the instructions that have no derivative.
pub fn apply(
    flow: &Flow,
    functions: &Functions,
    slice: &Slice,
    requests: &[Request],
) -> Vec<(Value, Problem)> {
    let (module, scope) = (slice.module, Scope::new(flow, functions));
    let mut obstacles = activity::annotate(module, flow, functions, slice.program);
    obstacles.extend(
        scope.instructions.iter().filter_map(|&at| Some((at, obstacle(at, &scope, slice)?))),
    );
    let blocks = heap::Plan::without_shadows(&scope.instructions, flow);
    scope.instructions.iter().for_each(|&instruction| state_activity(instruction, &scope));
    module.variables().into_iter().for_each(super::globals::keep_from_enzyme);

    let mut replacements = Vec::new();
    for plane in planes_in_use(&scope, requests) {
        move_and_clear(&scope, plane);
        replacements.extend(Carriers::follow(&scope, plane));
    }
    for &access in &scope.instructions {
        let Some((address, size)) =
            access.access().and_then(|(address, ty)| Some((address, number_size(ty)?)))
        else {
            continue;
        };
        let is_load = access.is(Opcode::LLVMLoad);
        if if is_load { flow.is_active(access) } else { flow.overlaps_derivatives(access) } {
            access.set_operand(
                (!is_load).into(),
                Plane(size).window(&Builder::before(access), address),
            );
        }
    }
    requests.iter().for_each(|&request| entry::wrap(request, flow, slice));
    for (value, read, except) in replacements {
        value
            .users()
            .into_iter()
            .filter(|&user| user != except)
            .for_each(|user| user.replace_operand(value, read));
    }
    blocks.carry_out();
    for instruction in module.instructions() {
        instruction.remove_metadata("tbaa");
        // Two variables must not share an address, and so a derivative.
        if instruction.calls_family("llvm.lifetime") {
            instruction.erase();
        } else {
            planes::hide_cast(instruction);
        }
    }
    obstacles
}

fn planes_in_use(scope: &Scope, requests: &[Request]) -> IndexSet<Plane> {
    let active = scope.instructions.iter().filter(|&&value| scope.flow.is_active(value));
    let mut sizes: IndexSet<_> = active.filter_map(|value| number_size(value.ty())).collect();
    for Boundary { shapes, inputs, .. } in
        requests.iter().filter_map(|request| Boundary::of(request.call))
    {
        sizes.extend(shapes.float_sizes(inputs));
    }
    sizes.into_iter().map(Plane).collect()
}

fn obstacle(instruction: Value, scope: &Scope, slice: &Slice) -> Option<Problem> {
    let flow = scope.flow;
    if instruction.is(Opcode::LLVMAtomicRMW) || instruction.is(Opcode::LLVMAtomicCmpXchg) {
        let is_number = |value: Value| {
            flow.is_active(value) && (value.ty().is_float() || value.is(Opcode::LLVMBitCast))
        };
        return instruction
            .operands()
            .into_iter()
            .any(is_number)
            .then(|| Problem::new("cannot differentiate an atomic update of a number here"));
    }
    if flow.is_active(instruction)
        && number_size(instruction.ty()).is_some_and(|size| size != 4 && size != 8)
    {
        return Some(bytes::untyped());
    }
    let callee = instruction.callee()?;
    let has_pointer = instruction
        .arguments()
        .into_iter()
        .any(|argument| argument.ty().scalar().is_pointer() && flow.matters(argument));
    let is_outside = match flow.kind(instruction) {
        Some(Kind::Other) => callee
            .name()
            .strip_prefix(enzyme_runtime::SYMBOL_PREFIX)
            .is_none_or(|name| name == "transfer_shadow"),
        Some(kind) => kind == Kind::Relinks,
        None => externals::has_rule(callee) || externals::is_vector_access(&callee.name()),
    };
    (is_outside && has_pointer && !instruction.has_flag("enzyme_inactive") && flow.is_given_derivative(instruction)).then(|| {
        match callee.is_declaration() && !callee.is_intrinsic() && !externals::has_rule(callee) {
            true => without_bitcode(&callee.name(), slice.program),
            false => Problem::new(format!("the rule for '{}' takes pointers, so it needs the type of all memory, which this code does not show", crate::names::readable(&callee.name()))),
        }
    })
}

/// Only numbers are active. A call may have an effect on windows whatever its arguments are.
fn state_activity(instruction: Value, scope: &Scope) {
    let is_number = number_size(instruction.ty()).is_some();
    match instruction.callee() {
        Some(callee)
            if scope.is_differentiated(callee) && scope.flow.kind(instruction).is_none() =>
        {
            activity::mark_differentiated(
                instruction,
                is_number && scope.flow.is_active(instruction),
            );
        }
        Some(_) if !is_number => mark_inactive(instruction),
        _ if is_number
            || (instruction.ty().is_void()
                && instruction.access().is_none_or(|(_, ty)| number_size(ty).is_some())) => {}
        _ => instruction.set_metadata("enzyme_inactive", &[]),
    }
}

/// Repeats each copy of bytes in the windows. Memory is cleared when it is given up, since the
/// next thing at its address may be a constant.
fn move_and_clear(scope: &Scope, plane: Plane) {
    let word = Type::integer(64);
    for &instruction in &scope.instructions {
        let layout = instruction.function().module().layout();
        let argument = |index| instruction.operand(index);
        let (builder, kind) = (Builder::before(instruction), scope.flow.kind(instruction));
        if instruction.is(Opcode::LLVMAlloca) && scope.has_window(instruction) {
            let (count, each) =
                (argument(0), Value::integer(64, layout.size(instruction.element_type())));
            let bytes = builder.arithmetic(Opcode::LLVMMul, builder.resize(count, word), each);
            if instruction.block() == instruction.function().blocks()[0] {
                plane.clear_on_return(instruction, bytes);
            }
        } else if kind == Some(Kind::Allocates) && scope.has_window(instruction) {
            let builder = Builder::after(instruction);
            plane.clear(&builder, instruction, heap::allocated_bytes(&builder, instruction));
        } else if kind == Some(Kind::Frees) && scope.has_window(argument(0)) {
            plane.clear(&builder, argument(0), heap::freed_bytes(&builder, instruction));
        } else if instruction.is_call_of(externals::END) {
            plane.forget_inner_windows(&builder, argument(0));
        } else if instruction.is_call_of(MOVE_ADJOINTS) {
            plane.repeat_move_of_adjoints(&builder, instruction);
        } else if is_fill(instruction) || externals::moves_bytes(instruction) {
            let holds = |side| {
                scope.flow.holds_derivatives(
                    argument(side),
                    argument(2).as_integer().map(i64::cast_unsigned),
                )
            };
            if !holds(0) {
                continue;
            }
            let mut bytes = builder.resize(argument(2), word);
            if instruction.is_call_of(TRANSFER) {
                bytes = builder.least(bytes, heap::usable_bytes(&builder, argument(1)));
            }
            if is_fill(instruction) || !holds(1) {
                plane.clear(&builder, argument(0), bytes);
            } else {
                plane.copy(
                    &builder,
                    Spot::at(argument(0), layout),
                    Spot::at(argument(1), layout),
                    bytes,
                );
            }
        }
    }
}
