//! Which memory the differentiated code may change.

use super::calls::{self, may_write};
use super::externals::{self, Kind};
use super::shaped::Shaped;
use super::{Flow, ObjectId, Owner};
use crate::llvm::{Opcode, Place, Value};
use rustc_hash::FxHashSet;

/// The pointers that an instruction may write through, but for those that it passes to the slice.
pub(super) fn written_addresses(instruction: Value) -> Vec<Value> {
    match instruction.opcode() {
        Some(Opcode::LLVMStore) => vec![instruction.operand(1)],
        Some(Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg) => vec![instruction.operand(0)],
        _ if !instruction.is_call() || calls::entered(instruction).is_some() => Vec::new(),
        _ if instruction.calls_family("llvm.lifetime") => Vec::new(),
        _ => {
            let arguments = instruction.arguments().into_iter().enumerate();
            arguments
                .filter(|&(index, _)| may_write(instruction, index))
                .map(|(_, argument)| argument)
                .collect()
        }
    }
}

/// Whether a function without bitcode may write memory that it is not given.
fn may_write_anywhere(call: Value) -> bool {
    const WRITES_OTHER_MEMORY: u64 = 0b10 << 6;
    let may = |of: Value| {
        of.attribute(Place::Function, "memory")
            .is_none_or(|effects| effects.number() & WRITES_OTHER_MEMORY != 0)
    };
    may(call) && call.callee().is_none_or(may)
}

impl Flow {
    /// The caller's memory that stays as it is for the whole request, but for the `ignored` stores.
    pub fn unchanging(&self, ignored: &[Value]) -> FxHashSet<ObjectId> {
        let (mut written, mut is_shared_written) = (FxHashSet::default(), false);
        for instruction in
            self.instructions().into_iter().filter(|instruction| !ignored.contains(instruction))
        {
            for address in written_addresses(instruction)
                .into_iter()
                .filter(|address| address.ty().scalar().is_pointer())
            {
                let is_opaque = matches!(
                    self.kind(instruction),
                    Some(Kind::Other | Kind::Sink | Kind::Relinks)
                );
                written.extend(if is_opaque {
                    self.reachable_from(address).into_iter().collect()
                } else {
                    self.targets(address)
                });
            }
            let is_unknown = instruction.is_call()
                && (instruction.callee().is_none_or(|callee| callee.has_flag("enzyme_inactive"))
                    || self.kind(instruction) == Some(Kind::Other));
            is_shared_written |= is_unknown && may_write_anywhere(instruction);
        }
        // Any two of the caller's pointers may be to one place, unless one is `restrict` or `&mut`.
        let is_restricted = |origin: Value| {
            origin.is_parameter()
                && origin.parent().callers().is_empty()
                && origin
                    .parent()
                    .parameters()
                    .into_iter()
                    .position(|parameter| parameter == origin)
                    .is_some_and(|index| {
                        origin.parent().attribute(Place::Parameter(index), "noalias").is_some()
                    })
        };
        let is_exclusive = |object| {
            self.memory.shape(object).map_or_else(
                || self.origin(object).is_some_and(is_restricted),
                |shape| !shape.has_cell(),
            )
        };
        let is_private = |object| {
            matches!(self.owner(object), Owner::Local | Owner::ReadOnly) || is_exclusive(object)
        };
        is_shared_written |= written.iter().any(|&object| !is_private(object));
        let is_callers = |object| matches!(self.owner(object), Owner::Duplicated | Owner::Const);
        let objects = self.memory.all().filter(|object| !written.contains(object));
        objects
            .filter(|&object| is_exclusive(object) || (is_callers(object) && !is_shared_written))
            .collect()
    }

    /// Whether any of `instructions` may write to the memory that `pointer` points into.
    pub fn may_change(&self, pointer: Value, instructions: &[Value]) -> bool {
        let targets = self.targets(pointer);
        let is_local = |&object: &ObjectId| self.owner(object) == Owner::Local;
        let is_shared = !self.is_local(pointer);
        let clashes =
            |object: &ObjectId| targets.contains(object) || is_shared && !is_local(object);
        let is_plain = |call: &Value| {
            call.callee().is_some_and(Value::is_declaration)
                && (call.arguments().iter().all(|argument| !argument.ty().is_pointer())
                    && !may_write_anywhere(*call)
                    || call.called_value().is_intrinsic())
        };
        targets.is_empty()
            || instructions.iter().any(|&instruction| {
                let written = written_addresses(instruction)
                    .into_iter()
                    .filter(|address| address.ty().scalar().is_pointer());
                instruction.is_call() && !is_plain(&instruction)
                    || written
                        .flat_map(|address| self.targets(address))
                        .any(|object| clashes(&object))
            })
    }

    /// The memory that outlives the request, and in which more than numbers is changed.
    pub fn restructured(&self) -> FxHashSet<ObjectId> {
        let written = |instruction: Value| match instruction.opcode()? {
            Opcode::LLVMStore => {
                (!instruction.operand(0).ty().scalar().is_float()).then(|| instruction.operand(1))
            }
            Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg => Some(instruction.operand(0)),
            _ => externals::moves_bytes(instruction).then(|| instruction.operand(0)),
        };
        let objects = self
            .instructions()
            .into_iter()
            .filter_map(written)
            .flat_map(|address| self.targets(address));
        let is_harmless = |object: &ObjectId| {
            self.outputs.contains(object)
                || self.memory.shape(*object).is_some_and(Shaped::is_rigid)
        };
        objects
            .filter(|object| self.owner(*object) != Owner::Local && !is_harmless(object))
            .collect()
    }
}
