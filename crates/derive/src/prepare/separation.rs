//! Rust's IR does not say what is in memory, and moves numbers as integers or as bytes. Where the
//! flow analysis shows that numbers keep apart from everything else, each access gets its type
//! here, and Enzyme can work as it does for C. Otherwise the derivative needs windows.

use crate::flow::externals::{END, Kind};
use crate::flow::{Flow, Functions, Owner};
use crate::llvm::{Builder, Layout, Opcode, Type, Value};
use crate::problem::Problem;
use crate::request::Request;
use crate::rust::Boundary;
use crate::rust::shapes::Form;
use crate::types::{copies, pieces, tags};
use indexmap::IndexMap;
use rustc_hash::FxHashSet;

/// Enzyme would treat a caller's shadow as if it had the capacities and contents of its primal.
fn is_out_of_reach(boundary: &Boundary) -> bool {
    let shapes = &boundary.shapes;
    let has_unchecked_pointers = |form: &Form| match form {
        Form::Block(block) => !shapes.has_numbers(block.element) && shapes.inline(block.element).any(Form::is_indirect),
        _ => matches!(form, Form::Opaque { may_have_numbers: false, .. }),
    };
    (boundary.is_output_active && shapes.inline(boundary.output).any(Form::is_indirect))
        || (!boundary.is_trusted && shapes.reachable(boundary.inputs).any(has_unchecked_pointers))
}

/// Types every access, or gives one that cannot be. `is_strict` is for when there is another way.
pub fn type_accesses(flow: &Flow, functions: &Functions, requests: &[Request], is_strict: bool) -> Result<(), Value> {
    let mut unfit = requests.iter().filter(|request| is_strict && Boundary::of(request.call).is_some_and(|boundary| is_out_of_reach(&boundary)));
    unfit.next().map_or(Ok(()), |request| Err(request.call))?;
    let mut instructions = flow.instructions();
    instructions.retain(|instruction| !functions.inert.contains(&instruction.function()));
    let mut types = IndexMap::new();
    for &instruction in &instructions {
        let layout = instruction.function().module().layout();
        examine(instruction, flow, layout, is_strict, &mut types).ok_or(instruction)?;
    }
    for access in flow.instructions().into_iter().filter(|access| !types.contains_key(access)) {
        if let Some((_, ty)) = access.access().filter(|_| tags::name(access).is_none()) {
            let is_pointer = access.is(Opcode::LLVMLoad) && becomes_pointer(access);
            tags::set(access, if is_pointer { Type::pointer() } else { ty });
        }
    }
    // Loads come first, so that a store finds its value's new form.
    types.sort_by_cached_key(|access, _| access.is(Opcode::LLVMStore));
    types.into_iter().for_each(|(access, ty)| retype(access, ty));
    Ok(())
}

fn becomes_pointer(integer: Value) -> bool {
    let (mut seen, mut pending) = (FxHashSet::default(), vec![integer]);
    while let Some(value) = pending.pop() {
        let merges = value.users().into_iter().filter(|user| user.is(Opcode::LLVMPHI) || user.is(Opcode::LLVMSelect));
        pending.extend(merges.filter(|&user| seen.insert(user)));
        if value.users().iter().any(|user| user.is(Opcode::LLVMIntToPtr)) {
            return true;
        }
    }
    false
}

fn examine(instruction: Value, flow: &Flow, layout: Layout, is_strict: bool, types: &mut IndexMap<Value, Type>) -> Option<()> {
    let only_if = |condition: bool| condition.then_some(());
    let has_shadows = |value| flow.targets(value).into_iter().any(|object| flow.needs_shadow(object));
    let may_restructure = |address| !is_strict || flow.targets(address).into_iter().all(|object| flow.may_restructure(object));
    let as_numbers = |access: Value| {
        let (number, (_, ty)) = (flow.float_accessed_as_integer(access)?.scalar(), access.access()?);
        let (size, each) = (layout.stored_size(ty), layout.size(number));
        (ty.is_integer() && size.is_multiple_of(each)).then(|| if size == each { number } else { number.vector(size / each) })
    };
    let mut trace_number = |value: Value| match value.opcode() {
        _ if !flow.is_active(value) => Some(()),
        Some(Opcode::LLVMBitCast) => only_if(value.operand(0).ty().scalar().is_float()),
        Some(Opcode::LLVMLoad) => as_numbers(value).map(|ty| _ = types.insert(value, ty)),
        _ => None,
    };
    match instruction.opcode()? {
        Opcode::LLVMStore => {
            let (value, address) = (instruction.operand(0), instruction.operand(1));
            if !flow.matters(address) {
                Some(())
            } else if value.ty().scalar().is_float() {
                only_if(!has_shadows(value))
            } else if flow.is_active(value) || (flow.overlaps_derivatives(instruction) && (is_strict || flow.overlaps_floats(instruction))) {
                trace_number(value).filter(|()| !has_shadows(value))?;
                as_numbers(instruction).map(|ty| _ = types.insert(instruction, ty))
            } else if value.ty().is_integer() && has_shadows(value) && !tags::is_computed(value) {
                let is_moved = (value.is(Opcode::LLVMLoad) || value.is(Opcode::LLVMPtrToInt)) && value.ty() == Type::integer(64);
                types.extend([instruction, value].into_iter().filter(|access| access.access().is_some()).map(|access| (access, Type::pointer())));
                only_if(is_moved && may_restructure(address))
            } else {
                only_if(may_restructure(address))
            }
        }
        Opcode::LLVMBitCast if instruction.ty().scalar().is_float() => trace_number(instruction.operand(0)),
        Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg => only_if(may_restructure(instruction.operand(0))),
        // An inner derivative's own shadows are memory that Enzyme knows nothing of.
        _ if instruction.callee().is_some_and(|callee| callee.name() == END) => only_if(!is_strict),
        _ if flow.kind(instruction) == Some(Kind::Frees) => {
            only_if(!is_strict || flow.targets(instruction.operand(0)).into_iter().all(|object| flow.owner(object) != Owner::Duplicated))
        }
        _ if copies::is_copy(instruction) || copies::is_zeroing(instruction) => only_if(may_restructure(instruction.operand(0))),
        _ => Some(()),
    }
}

fn converted(builder: &Builder, value: Value, to: Type) -> Value {
    let is_cast = value.is_instruction() && matches!(value.opcode(), Some(Opcode::LLVMBitCast | Opcode::LLVMPtrToInt));
    match (value.ty().is_pointer(), to.is_pointer()) {
        _ if is_cast && value.operand(0).ty() == to => value.operand(0),
        (true, false) => builder.cast(Opcode::LLVMPtrToInt, value, to),
        (false, true) => builder.cast(Opcode::LLVMIntToPtr, value, to),
        _ => builder.cast(Opcode::LLVMBitCast, value, to),
    }
}

fn retype(access: Value, ty: Type) {
    let builder = Builder::before(access);
    if access.is(Opcode::LLVMStore) {
        let old = access.operand(0);
        access.set_operand(0, converted(&builder, old, ty));
        tags::set(access, ty);
        return erase_unused_cast(old);
    }
    let load = builder.load(ty, access.operand(0));
    load.set_alignment(access.alignment());
    tags::set(load, ty);
    let bits = converted(&builder, load, access.ty());
    access.replace_and_erase(bits);
    for cast in bits.users().into_iter().filter(|user| user.is(Opcode::LLVMBitCast) && user.ty() == ty) {
        cast.replace_and_erase(load);
    }
    erase_unused_cast(bits);
}

fn erase_unused_cast(value: Value) {
    if value.is_instruction() && value.access().is_none() && !value.is_call() && value.users().is_empty() {
        value.erase();
    }
}

/// The places where a number is made by computing with the bits of one that has a derivative.
pub fn bit_tricks(flow: &Flow, functions: &Functions) -> Vec<(Value, Problem)> {
    let is_trick = |&sink: &Value| {
        let is_cast = sink.is(Opcode::LLVMBitCast) && sink.ty().scalar().is_float();
        if !is_cast && !(sink.is(Opcode::LLVMStore) && flow.overlaps_floats(sink)) {
            return false;
        }
        let layout = sink.function().module().layout();
        let (mut seen, mut pending) = (FxHashSet::default(), vec![(sink.operand(0), false)]);
        while let Some((value, has_computed)) = pending.pop() {
            if !value.ty().is_integer() || layout.size(value.ty()) < 4 || value.is_constant() || !seen.insert((value, has_computed)) {
                continue;
            }
            let is_number = match value.opcode() {
                Some(Opcode::LLVMBitCast) => value.operand(0).ty().scalar().is_float(),
                Some(Opcode::LLVMLoad) => is_cast || flow.float_accessed_as_integer(value).is_some(),
                _ => is_cast && (value.is_parameter() || value.callee().is_some_and(|callee| !callee.is_intrinsic())),
            };
            if is_number && has_computed && flow.is_active(value) {
                return true;
            }
            if value.is_instruction() && !value.is(Opcode::LLVMLoad) && value.callee().is_none_or(Value::is_intrinsic) {
                let only_moves = value.is(Opcode::LLVMPHI) || (value.is(Opcode::LLVMSelect) && !value.operand(0).ty().is_vector()) || pieces::of(value, layout).is_some();
                pending.extend(value.operands().into_iter().map(|operand| (operand, has_computed || !only_moves)));
            }
        }
        false
    };
    let problem = Problem::new("this computes a number from the bits of another, which has no derivative")
        .help("use the methods of f32 and f64; for a crate with its own maths functions, turn on its `std` feature");
    let instructions = flow.instructions().into_iter().filter(|instruction| !functions.inert.contains(&instruction.function()));
    instructions.filter(is_trick).map(|sink| (sink, problem.clone())).collect()
}
