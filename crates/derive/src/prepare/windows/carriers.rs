//! Integers, pointers and mixed structs may *carry* the bytes of numbers from one place to another.
//!
//! Each carrier's derivative is kept in the window of a slot on the stack. Operations that only
//! cut and join bytes need no slot: it is known where each byte of their result is.

use super::planes::{Plane, Spot};
use super::{Scope, number_size};
use crate::llvm::{Builder, Layout, Opcode, Type, Value, word};
use crate::types::pieces::{self, Piece};
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy, PartialEq)]
enum Byte {
    Zero,
    /// Has no derivative.
    Plain,
    /// At this offset in the frame, in a slot that is aligned or not.
    Held(u64, bool),
}

pub struct Carriers<'a> {
    scope: &'a Scope<'a>,
    plane: Plane,
    layout: Layout,
    analysed: FxHashSet<Value>,
    known: FxHashMap<Value, Vec<Byte>>,
    /// Each function's variable that holds its slots, and the bytes that they take.
    frames: IndexMap<Value, (Value, u64)>,
    /// For a parameter or a function's result, the variable through whose window it passes.
    registers: FxHashMap<Value, Spot>,
    /// Values that are to be spread over a spot, before an instruction.
    pending: Vec<(Value, Spot, Value)>,
}

impl<'a> Carriers<'a> {
    /// Gives each number that comes out of a carrier, what should be used in its place, and the one
    /// user that must keep it.
    pub fn follow(scope: &'a Scope, plane: Plane) -> Vec<(Value, Value, Value)> {
        let Some(first) = scope.instructions.first() else { return Vec::new() };
        let mut this = Self {
            scope,
            plane,
            layout: first.function().module().layout(),
            analysed: scope.instructions.iter().copied().collect(),
            known: FxHashMap::default(),
            frames: IndexMap::new(),
            registers: FxHashMap::default(),
            pending: Vec::new(),
        };
        let mut replacements = Vec::new();
        for &instruction in &scope.instructions {
            let is_unpacking = matches!(
                instruction.opcode(),
                Some(Opcode::LLVMBitCast | Opcode::LLVMExtractValue)
            );
            if instruction.is(Opcode::LLVMStore) {
                let (value, address) = (instruction.operand(0), instruction.operand(1));
                if !this.is_number(value) && scope.flow.overlaps_derivatives(instruction) {
                    this.pending.push((value, Spot::at(address, this.layout), instruction));
                }
            } else if is_unpacking
                && this.is_number(instruction)
                && scope.flow.is_active(instruction)
                && (instruction.is(Opcode::LLVMBitCast) || !this.is_number(instruction.operand(0)))
            {
                replacements.push(this.unpack(instruction));
            }
        }
        while let Some((value, spot, before)) = this.pending.pop() {
            let bytes = this.bytes(value);
            this.spread(&Builder::before(before), before.function(), &bytes, spot);
        }
        for (frame, bytes) in this.frames.into_values() {
            frame.set_operand(0, Value::integer(32, bytes));
            plane.clear_on_return(frame, word(bytes));
        }
        replacements
    }

    fn is_number(&self, value: Value) -> bool {
        number_size(value.ty()) == Some(self.plane.0)
    }

    fn size(&self, value: Value) -> u64 {
        self.layout.stored_size(value.ty())
    }

    /// Gives the slot's offset too.
    fn slot(&mut self, function: Value, size: u64) -> (Spot, u64) {
        let (frame, used) = self.frames.entry(function).or_insert_with(|| {
            let frame =
                Builder::before(function.blocks()[0].instructions()[0]).variable(Type::integer(8));
            frame.set_alignment(64);
            frame.set_metadata("enzyme_inactive", &[]);
            (frame, 0)
        });
        let offset = used.next_multiple_of(size.next_power_of_two().clamp(8, 64));
        *used = offset + size;
        (
            Spot {
                address: Builder::after(*frame).offset(*frame, offset),
                is_aligned: size.is_multiple_of(self.plane.0),
            },
            offset,
        )
    }

    fn register(&mut self, module_owner: Value, key: Value, ty: Type) -> (Spot, bool) {
        let is_new = !self.registers.contains_key(&key);
        let (size, plane) = (self.layout.stored_size(ty), self.plane);
        let spot = self.registers.entry(key).or_insert_with(|| {
            let variable = module_owner.module().add_private("enzyme.register", Value::zero(ty));
            variable.set_alignment(16);
            variable.set_metadata("enzyme_inactive", &[]);
            Spot { address: variable, is_aligned: size.is_multiple_of(plane.0) }
        });
        (*spot, is_new)
    }

    fn unpack(&mut self, number: Value) -> (Value, Value, Value) {
        let (function, bytes) = (number.function(), self.assembled(number));
        let (slot, builder) = (self.slot(function, self.size(number)).0, Builder::after(number));
        number.set_metadata("enzyme_inactive", &[]);
        let store = builder.store(number, slot.address);
        self.spread(&builder, function, &bytes, slot);
        (number, builder.load(number.ty(), self.plane.window(&builder, slot.address)), store)
    }

    /// Sets the derivatives at `spot` to those of `bytes`.
    fn spread(&self, builder: &Builder, function: Value, bytes: &[Byte], spot: Spot) {
        let is_run = |first: &Byte, second: &Byte| match (*first, *second) {
            (Byte::Held(a, _), Byte::Held(b, _)) => a + 1 == b,
            (first, second) => ![first, second].iter().any(|byte| matches!(byte, Byte::Held(..))),
        };
        let mut done = 0;
        for run in bytes.chunk_by(is_run) {
            let (to, length) =
                (Spot { address: builder.offset(spot.address, done), ..spot }, run.len() as u64);
            match run[0] {
                Byte::Held(offset, is_aligned) => {
                    let from = Spot {
                        address: builder.offset(self.frames[&function].0, offset),
                        is_aligned,
                    };
                    self.plane.copy(builder, to, from, word(length));
                }
                // Too few bytes to be a number, so they end no number's life that matters.
                _ if bytes.len() < self.plane.0 as usize => {}
                _ => self.plane.clear(builder, to.address, word(length)),
            }
            done += length;
        }
    }

    /// Where the derivative of each byte of a value is.
    fn bytes(&mut self, value: Value) -> Vec<Byte> {
        if let Some(known) = self.known.get(&value) {
            return known.clone();
        }
        let size = self.size(value);
        let bytes = if value.is_constant() {
            pieces::zero_bytes(value, size)
                .into_iter()
                .map(|is_zero| if is_zero { Byte::Zero } else { Byte::Plain })
                .collect()
        } else if !self.is_number(value) && pieces::of(value, self.layout).is_some() {
            self.assembled(value)
        } else if self.scope.flow.is_active(value) {
            self.held(value, size).unwrap_or(vec![Byte::Plain; size as usize])
        } else {
            vec![Byte::Plain; size as usize]
        };
        self.known.insert(value, bytes.clone());
        bytes
    }

    fn assembled(&mut self, value: Value) -> Vec<Byte> {
        let mut byte = |operand: usize, index: u64| {
            self.bytes(value.operand(operand)).get(index as usize).copied().unwrap_or(Byte::Plain)
        };
        let pieces = pieces::of(value, value.function().module().layout()).unwrap_or_default();
        let resolve = |piece| match piece {
            Piece::Zero => Byte::Zero,
            Piece::Other => Byte::Plain,
            Piece::From(operand, index) => byte(operand, index),
            Piece::Either(index) => match [byte(0, index), byte(1, index)] {
                [Byte::Zero, other]
                | [other, Byte::Zero]
                | [other @ Byte::Held(..), Byte::Plain]
                | [Byte::Plain, other] => other,
                [other, _] => other,
            },
        };
        pieces.into_iter().map(resolve).collect()
    }

    /// Gives a value a slot, and fills it where the value is made.
    fn held(&mut self, value: Value, size: u64) -> Option<Vec<Byte>> {
        let function = if value.is_parameter() { value.parent() } else { value.function() };
        let builder =
            if value.is_parameter() { Builder::at_start(function) } else { Builder::after(value) };
        let source = match value.opcode() {
            _ if self.is_number(value) => None,
            Some(Opcode::LLVMLoad) => Some(Spot::at(value.operand(0), self.layout)),
            Some(Opcode::LLVMPHI) => {
                // Another phi of this block may need the present value on the same edge.
                let arriving = self.slot(function, size).0;
                let edges = value
                    .incoming()
                    .into_iter()
                    .map(|(incoming, block)| (incoming, arriving, block.terminator()));
                self.pending.extend(edges);
                Some(arriving)
            }
            Some(Opcode::LLVMSelect) if !value.operand(0).ty().is_vector() => {
                let [then, otherwise] = [1, 2].map(|operand| {
                    let slot = self.slot(function, size).0;
                    self.pending.push((value.operand(operand), slot, value));
                    slot
                });
                Some(Spot {
                    address: builder.select(value.operand(0), then.address, otherwise.address),
                    ..then
                })
            }
            None => {
                let (register, _) = self.register(function, value, value.ty());
                let index =
                    function.parameters().iter().position(|&parameter| parameter == value)?;
                let calls =
                    function.callers().into_iter().filter(|call| self.analysed.contains(call));
                self.pending.extend(calls.map(|call| (call.operand(index), register, call)));
                Some(register)
            }
            _ => {
                let callee =
                    value.callee().filter(|&callee| self.scope.is_differentiated(callee))?;
                let (register, is_new) = self.register(callee, callee, value.ty());
                for end in callee.returns().filter(|_| is_new) {
                    let returned = self.bytes(end.operand(0));
                    self.spread(&Builder::before(end), callee, &returned, register);
                }
                Some(register)
            }
        };
        let (slot, offset) = self.slot(function, size);
        let frame = self.frames[&function].0;
        let builder = if value.is_parameter() { Builder::after(slot.address) } else { builder };
        let address = builder.offset(frame, offset);
        match source {
            Some(source) => self.plane.copy(&builder, Spot { address, ..slot }, source, word(size)),
            None => _ = builder.store(value, self.plane.window(&builder, address)),
        }
        Some((offset..offset + size).map(|at| Byte::Held(at, slot.is_aligned)).collect())
    }
}
