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
use crate::types::lanes::Lanes;
use crate::types::{copies, pieces, tags};
use rustc_hash::{FxHashMap, FxHashSet};

/// Enzyme would treat a caller's shadow as if it had the capacities and contents of its primal.
fn is_out_of_reach(boundary: &Boundary) -> bool {
    let shapes = &boundary.shapes;
    let has_unchecked_pointers = |form: &Form| match form {
        Form::Block(block) => {
            !shapes.has_numbers(block.element)
                && shapes.inline(block.element).any(Form::is_indirect)
        }
        _ => matches!(form, Form::Opaque { may_have_numbers: false, .. }),
    };
    (boundary.is_output_active && shapes.inline(boundary.output).any(Form::is_indirect))
        || (!boundary.is_trusted && shapes.reachable(boundary.inputs).any(has_unchecked_pointers))
}

/// Types every access, or gives one that cannot be. `is_strict` is for when there is another way.
pub fn type_accesses(
    flow: &Flow,
    functions: &Functions,
    requests: &[Request],
    is_strict: bool,
) -> Result<(), Value> {
    let mut unfit = requests.iter().filter(|request| {
        is_strict && Boundary::of(request.call).is_some_and(|boundary| is_out_of_reach(&boundary))
    });
    unfit.next().map_or(Ok(()), |request| Err(request.call))?;
    let instructions = flow.differentiated(functions);
    let Some(layout) = requests.first().map(|request| request.call.function().module().layout())
    else {
        return Ok(());
    };
    let mut separation = Separation {
        flow,
        layout,
        is_strict,
        lanes: Lanes::new(flow, layout),
        changes: Vec::new(),
    };
    for &instruction in &instructions {
        separation.examine(instruction).ok_or(instruction)?;
    }
    for access in flow.instructions() {
        if let Some((_, ty)) = access.access().filter(|_| tags::name(access).is_none()) {
            tags::set(access, ty);
        }
    }
    let mut replaced = FxHashMap::default();
    for (old, new) in separation.changes {
        // What was to take one cast's place may be another.
        let new = std::iter::successors(Some(new), |new| replaced.get(new).copied())
            .last()
            .unwrap_or(new);
        replaced.extend((old != new).then_some((old, new)));
        old.replace_and_erase(new);
    }
    Ok(())
}

struct Separation<'a> {
    flow: &'a Flow,
    layout: Layout,
    is_strict: bool,
    lanes: Lanes<'a>,
    /// Instructions that are to go, each with what takes its place.
    changes: Vec<(Value, Value)>,
}

fn only_if(condition: bool) -> Option<()> {
    condition.then_some(())
}

impl Separation<'_> {
    fn may_restructure(&self, address: Value) -> Option<()> {
        only_if(
            !self.is_strict
                || self
                    .flow
                    .targets(address)
                    .into_iter()
                    .all(|object| self.flow.may_restructure(object)),
        )
    }

    fn examine(&mut self, instruction: Value) -> Option<()> {
        let (flow, ty) = (self.flow, instruction.ty());
        match instruction.opcode()? {
            Opcode::LLVMStore if flow.matters(instruction.operand(1)) => {
                self.examine_store(instruction)
            }
            Opcode::LLVMBitCast | Opcode::LLVMIntToPtr
                if !ty.is_integer() && self.lanes.carries(instruction.operand(0), ty.scalar()) =>
            {
                // Arithmetic on an address is left to Enzyme.
                let typed = self.assemble(instruction.operand(0), ty, instruction);
                self.changes.extend(typed.map(|typed| (instruction, typed)));
                only_if(typed.is_some() || (ty.is_pointer() && !self.is_strict))
            }
            Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg => {
                self.may_restructure(instruction.operand(0))
            }
            // An inner derivative's own shadows are memory that Enzyme knows nothing of.
            _ if instruction.is_call_of(END) => only_if(!self.is_strict),
            _ if flow.kind(instruction) == Some(Kind::Frees) => only_if(
                !self.is_strict
                    || flow
                        .targets(instruction.operand(0))
                        .into_iter()
                        .all(|object| flow.owner(object) != Owner::Duplicated),
            ),
            _ if copies::is_copy(instruction) || copies::is_zeroing(instruction) => {
                self.may_restructure(instruction.operand(0))
            }
            _ => Some(()),
        }
    }

    fn examine_store(&mut self, store: Value) -> Option<()> {
        let (flow, value, address) = (self.flow, store.operand(0), store.operand(1));
        let has_pointers = self.lanes.carries(value, Type::pointer());
        if value.ty().scalar().is_float() {
            return only_if(!has_pointers);
        }
        let ty = if flow.is_active(value)
            || (flow.overlaps_derivatives(store) && (self.is_strict || flow.overlaps_floats(store)))
        {
            only_if(value.ty().is_integer() && !has_pointers)?;
            flow.float_accessed_as_integer(store)?.scalar()
        } else {
            self.may_restructure(address)?;
            if !has_pointers || !value.ty().is_integer() {
                return Some(());
            }
            Type::pointer()
        };
        let (builder, bytes, each) =
            (Builder::before(store), self.layout.stored_size(value.ty()), self.layout.size(ty));
        only_if(bytes.is_multiple_of(each))?;
        for offset in (0..bytes).step_by(each as usize) {
            let part = builder
                .store(self.lanes.get(value, offset, ty, store)?, builder.offset(address, offset));
            part.set_alignment(store.alignment().min(each as u32));
            tags::set(part, ty);
        }
        self.changes.push((store, store));
        Some(())
    }

    fn assemble(&mut self, value: Value, ty: Type, before: Value) -> Option<Value> {
        let Some((element, count)) = ty.sequence() else {
            return self.lanes.get(value, 0, ty, before);
        };
        (0..count).try_fold(Value::zero(ty), |vector, index| {
            let lane = self.lanes.get(value, index * self.layout.size(element), element, before)?;
            Some(Builder::before(before).with_lane(vector, index, lane))
        })
    }
}

/// The places where a number is made by computing with the bits of one that has a derivative.
pub fn bit_tricks(flow: &Flow, functions: &Functions) -> Vec<(Value, Problem)> {
    let is_trick = |&sink: &Value| {
        let is_cast = sink.is(Opcode::LLVMBitCast) && sink.ty().scalar().is_float();
        if !(is_cast || sink.is(Opcode::LLVMStore) && flow.overlaps_floats(sink)) {
            return false;
        }
        let layout = sink.function().module().layout();
        let (mut seen, mut pending) = (FxHashSet::default(), vec![(sink.operand(0), false)]);
        while let Some((value, has_computed)) = pending.pop() {
            if !value.ty().is_integer()
                || layout.size(value.ty()) < 4
                || value.is_constant()
                || !seen.insert((value, has_computed))
            {
                continue;
            }
            let is_number = match value.opcode() {
                Some(Opcode::LLVMBitCast) => value.operand(0).ty().scalar().is_float(),
                Some(Opcode::LLVMLoad) => {
                    is_cast || flow.float_accessed_as_integer(value).is_some()
                }
                _ => {
                    is_cast
                        && (value.is_parameter()
                            || value.callee().is_some_and(|callee| !callee.is_intrinsic()))
                }
            };
            if is_number && has_computed && flow.is_active(value) {
                return true;
            }
            if value.is_instruction()
                && !value.is(Opcode::LLVMLoad)
                && value.callee().is_none_or(Value::is_intrinsic)
            {
                let only_moves = value.is(Opcode::LLVMPHI)
                    || (value.is(Opcode::LLVMSelect) && !value.operand(0).ty().is_vector())
                    || pieces::of(value, layout).is_some();
                pending.extend(
                    value
                        .operands()
                        .into_iter()
                        .map(|operand| (operand, has_computed || !only_moves)),
                );
            }
        }
        false
    };
    let problem = Problem::new("this computes a number from the bits of another, which has no derivative")
        .help("use the methods of f32 and f64; for a crate with its own maths functions, turn on its `std` feature");
    let instructions = flow.differentiated(functions).into_iter();
    instructions.filter(is_trick).map(|sink| (sink, problem.clone())).collect()
}
