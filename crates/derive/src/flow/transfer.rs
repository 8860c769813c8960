//! What each instruction does to the analysis.

use super::memory::{Contents, EVERYWHERE, span};
use super::{Flow, Owner};
use crate::llvm::{Opcode, Type, Value};
use crate::types::{pieces, tags};
use rustc_hash::FxHashSet;

impl Flow {
    pub(super) fn contents(&mut self, value: Value) -> Contents {
        if !value.is_constant() {
            return self.values.get(&value).cloned().unwrap_or_default();
        }
        let mut contents = Contents::default();
        let (base, offset) = value.base_and_offset(self.layout);
        for global in value.mentioned_globals().into_iter().filter(|global| global.is_variable()) {
            let is_new = self.memory.find(global).is_none();
            let object = self
                .memory
                .root(global, if global.is_read_only() { Owner::ReadOnly } else { Owner::Global });
            if let Some(initializer) = global.initializer().filter(|_| is_new) {
                let initial = self.contents(initializer);
                self.memory.write(object, EVERYWHERE, &initial);
            }
            contents.add_target(object, offset.filter(|_| base == global));
        }
        contents
    }

    pub(super) fn all_of(&mut self, values: impl IntoIterator<Item = Value>) -> Contents {
        let mut all = Contents::default();
        values.into_iter().for_each(|value| _ = all.merge(&self.contents(value)));
        all
    }

    fn load(&mut self, access: Value, address: Value, ty: Type) -> Contents {
        let bytes = self.layout.size(ty);
        let is_plain_integer = tags::is_integer(access);
        // An integer is not followed until it is made a pointer.
        let may_be_pointer = ty.contains(Type::is_pointer)
            || (bytes >= 8 && ty.contains(Type::is_integer) && !is_plain_integer);
        let mut loaded = Contents::default();
        let is_cast = || access.users().iter().any(|user| user.is(Opcode::LLVMBitCast));
        let may_be_pointer =
            may_be_pointer || (self.is_untyped && bytes == 8 && ty.is_float() && is_cast());
        for (object, offset) in self.contents(address).targets {
            let at = span(offset, Some(bytes));
            let mut read = self.memory.read(object, at, may_be_pointer);
            // Only an enum puts a number where the optimiser would load a pointer.
            if ty.is_pointer() && self.memory.shape(object).is_some_and(|shape| !shape.has_enum()) {
                read.is_active = false;
            }
            loaded.merge(&read);
        }
        let is_typed = is_plain_integer
            || tags::is_pointer(access)
            || ty.is_float() && tags::name(access).is_some();
        if self.is_untyped && !is_typed {
            return loaded;
        }
        loaded.is_active &= ty.contains(Type::is_float)
            || (ty.contains(Type::is_integer)
                && bytes >= 4
                && !is_plain_integer
                && !tags::is_pointer(access));
        if !may_be_pointer {
            loaded.targets.clear();
        }
        loaded
    }

    fn store(&mut self, address: Value, value: Value) {
        let (contents, bytes) = (self.contents(value), self.layout.size(value.ty()));
        for (object, offset) in self.contents(address).targets {
            if self.memory.owner(object) != Owner::ReadOnly {
                self.memory.write(object, span(offset, Some(bytes)), &contents);
            }
        }
    }

    /// Follows arithmetic back to the pointers that an integer was made from.
    fn as_pointer(&mut self, cast: Value) -> Contents {
        let (mut pointer, mut seen, mut pending) =
            (Contents::default(), FxHashSet::default(), vec![cast.operand(0)]);
        let mut is_from_pointer = false;
        while let Some(value) = pending.pop() {
            pointer.merge(&self.contents(value));
            if value.is(Opcode::LLVMPtrToInt) {
                is_from_pointer = true;
            } else if value.is(Opcode::LLVMLoad) {
                for (object, offset) in self.contents(value.operand(0)).targets {
                    let stored = self.memory.read(object, span(offset, Some(8)), true);
                    self.merge(value, &Contents { is_active: false, ..stored });
                }
            } else if value.is_instruction() && !value.is_call() {
                pending.extend(
                    value
                        .operands()
                        .into_iter()
                        .filter(|&operand| operand.ty().is_integer() && seen.insert(operand)),
                );
            }
        }
        if !is_from_pointer {
            pointer.add_target(self.memory.root(cast, Owner::External), None);
        }
        let pointer = Contents { is_active: false, ..pointer.shifted(None) };
        // The arithmetic must be done on the shadow too.
        seen.into_iter()
            .chain([cast.operand(0)])
            .filter(|value| value.is_instruction())
            .for_each(|value| self.merge(value, &pointer));
        pointer
    }

    pub(super) fn transfer(&mut self, instruction: Value) {
        use Opcode::*;
        let operand = |index| instruction.operand(index);
        if let Some((address, ty)) = instruction.access() {
            for (object, offset) in self.contents(address).targets {
                if ty.contains(Type::is_float) {
                    self.memory.note_float(object, span(offset, Some(self.layout.size(ty))), ty);
                } else if !self.is_untyped || tags::is_evidently_no_number(instruction) {
                    self.memory.note_other(object);
                }
            }
        }
        let result = match instruction.opcode() {
            Some(LLVMAlloca) => self.fresh(instruction),
            Some(LLVMLoad) => self.load(instruction, operand(0), instruction.ty()),
            Some(LLVMStore) => return self.store(operand(1), operand(0)),
            Some(opcode @ (LLVMAtomicRMW | LLVMAtomicCmpXchg)) => {
                let stored = operand(if opcode == LLVMAtomicRMW { 1 } else { 2 });
                self.store(operand(0), stored);
                let loaded = self.load(instruction, operand(0), stored.ty());
                // Adding an integer to something makes it a counter.
                if opcode == LLVMAtomicRMW && stored.ty().is_integer() && stored.is_constant() {
                    Contents::default()
                } else {
                    loaded
                }
            }
            Some(LLVMGetElementPtr) => {
                let (constant, steps) = instruction.gep_offset(self.layout);
                let address =
                    self.contents(operand(0)).shifted(steps.is_empty().then_some(constant));
                Contents { is_active: false, ..address }
            }
            Some(LLVMIntToPtr) => Contents {
                is_active: self.is_untyped && self.is_active(operand(0)),
                ..self.as_pointer(instruction)
            },
            _ if self.is_untyped && pieces::of(instruction, self.layout).is_some() => {
                let all = self.all_of(instruction.operands());
                if matches!(instruction.opcode(), Some(LLVMAnd | LLVMOr)) {
                    all.shifted(None)
                } else {
                    all
                }
            }
            Some(LLVMCall | LLVMInvoke) => self.call(instruction),
            Some(LLVMRet) => {
                let returned = self.all_of(instruction.operands());
                self.changed |=
                    self.results.entry(instruction.function()).or_default().merge(&returned);
                return;
            }
            Some(
                LLVMICmp | LLVMFCmp | LLVMFPToSI | LLVMFPToUI | LLVMSIToFP | LLVMUIToFP | LLVMBr
                | LLVMSwitch,
            ) => return,
            Some(LLVMAdd | LLVMAnd | LLVMOr) => self.all_of(instruction.operands()).shifted(None),
            // The distance between two pointers is not one.
            Some(
                LLVMSub | LLVMMul | LLVMShl | LLVMLShr | LLVMAShr | LLVMSDiv | LLVMUDiv | LLVMSRem
                | LLVMURem | LLVMTrunc,
            ) => Contents {
                is_active: self.all_of(instruction.operands()).is_active,
                ..Contents::default()
            },
            _ => self.all_of(instruction.operands()),
        };
        let result =
            if self.is_untyped { self.without_strays(instruction, result) } else { result };
        self.merge(instruction, &result);
    }

    /// Computing with integers makes no number, and computing with numbers makes no pointer.
    fn without_strays(&self, instruction: Value, mut result: Contents) -> Contents {
        use Opcode::*;
        let only_passes = matches!(
            instruction.opcode(),
            Some(LLVMLoad | LLVMPHI | LLVMSelect | LLVMAtomicRMW | LLVMAtomicCmpXchg)
        ) || (instruction.is_call()
            && super::calls::entered(instruction).is_some())
            || pieces::of(instruction, self.layout).is_some();
        if !only_passes && instruction.ty().scalar().is_float() {
            result.targets.clear();
        } else if !only_passes && !instruction.ty().contains(Type::is_float) {
            result.is_active = false;
        }
        result
    }

    pub(super) fn fresh(&mut self, allocation: Value) -> Contents {
        let mut pointer = Contents::default();
        pointer.add_target(self.memory.root(allocation, Owner::Local), Some(0));
        pointer
    }
}
