//! Takes numbers or pointers that travel in integers, and has them travel as what they are.

use super::pieces::{self, Piece};
use super::tags;
use crate::flow::Flow;
use crate::llvm::{Builder, Layout, Opcode, Type, Value, word};
use rustc_hash::FxHashMap;

pub struct Lanes<'a> {
    flow: &'a Flow,
    layout: Layout,
    made: FxHashMap<(Value, u64, Type), Value>,
}

/// A length may be loaded from beside pointers, and so seem to be one.
fn is_count(value: Value) -> bool {
    let is_address = value.is(Opcode::LLVMAdd)
        && value.operands().iter().any(|operand| operand.is(Opcode::LLVMPtrToInt));
    tags::is_computed(value) && !is_address
}

impl<'a> Lanes<'a> {
    pub fn new(flow: &'a Flow, layout: Layout) -> Self {
        Self { flow, layout, made: FxHashMap::default() }
    }

    /// Whether a value may hold a `ty` that has a derivative or a shadow.
    pub fn carries(&self, value: Value, ty: Type) -> bool {
        match ty.is_pointer() {
            true => {
                !is_count(value)
                    && self
                        .flow
                        .targets(value)
                        .into_iter()
                        .any(|object| self.flow.needs_shadow(object))
            }
            false => self.flow.is_active(value),
        }
    }

    /// The `ty` at `offset` in a value's bytes, made where it can be used by `before`.
    pub fn get(&mut self, value: Value, offset: u64, ty: Type, before: Value) -> Option<Value> {
        let size = self.layout.size(ty);
        if value.ty().scalar() == ty {
            return Some(if value.ty() == ty {
                value
            } else {
                Builder::before(before).lane(value, offset / size)
            });
        }
        if !self.carries(value, ty) {
            let (builder, whole) = (
                Builder::before(before),
                Type::integer(8 * self.layout.stored_size(value.ty()) as u32),
            );
            let bits = if value.ty().integer_bits().is_some() {
                builder.resize(value, whole)
            } else {
                builder.reinterpret(value, whole)
            };
            let shifted =
                builder.arithmetic(Opcode::LLVMLShr, bits, builder.resize(word(8 * offset), whole));
            return Some(
                builder.reinterpret(builder.resize(shifted, Type::integer(8 * size as u32)), ty),
            );
        }
        if let Some(&made) = self.made.get(&(value, offset, ty)) {
            return Some(made);
        }
        let builder = value.is_instruction().then(|| Builder::before(value))?;
        let made = match value.opcode()? {
            Opcode::LLVMLoad => {
                let is_typed =
                    ty.is_pointer() || self.flow.float_accessed_as_integer(value)?.scalar() == ty;
                let load =
                    is_typed.then(|| builder.load(ty, builder.offset(value.operand(0), offset)))?;
                load.set_alignment(value.alignment().min(size as u32));
                tags::set(load, ty);
                load
            }
            Opcode::LLVMPHI => {
                let (phi, mut arriving) = (builder.phi(ty), FxHashMap::default());
                self.made.insert((value, offset, ty), phi);
                for (incoming, block) in value.incoming() {
                    let lane = arriving
                        .get(&block)
                        .copied()
                        .or_else(|| self.get(incoming, offset, ty, block.terminator()))?;
                    arriving.insert(block, lane);
                    phi.add_incoming(lane, block);
                }
                phi
            }
            Opcode::LLVMSelect if !value.operand(0).ty().is_vector() => {
                let [then, otherwise] =
                    [1, 2].map(|operand| self.get(value.operand(operand), offset, ty, value));
                builder.select(value.operand(0), then?, otherwise?)
            }
            _ => {
                let (operand, start) = self.source(value, offset, size)?;
                self.get(operand, start, ty, value)?
            }
        };
        self.made.insert((value, offset, ty), made);
        Some(made)
    }

    /// The operand that some bytes of a result are all from, and where they are in it.
    fn source(&self, value: Value, offset: u64, size: u64) -> Option<(Value, u64)> {
        let all = pieces::of(value, self.layout)?;
        let places =
            all.get(offset as usize..(offset + size) as usize)?.iter().map(|&piece| match piece {
                Piece::From(operand, byte) => Some((operand, byte)),
                Piece::Either(byte) => (0..2)
                    .find(|&operand| self.is_zero(value.operand(1 - operand), byte))
                    .map(|operand| (operand, byte)),
                _ => None,
            });
        let places: Vec<_> = places.collect::<Option<_>>()?;
        let (operand, start) = places[0];
        let is_whole = start.is_multiple_of(size)
            && (start..).zip(&places).all(|(byte, &place)| place == (operand, byte));
        is_whole.then(|| (value.operand(operand), start))
    }

    fn is_zero(&self, value: Value, byte: u64) -> bool {
        match pieces::of(value, self.layout).and_then(|all| all.get(byte as usize).copied()) {
            Some(Piece::From(operand, byte)) => self.is_zero(value.operand(operand), byte),
            piece => matches!(piece, Some(Piece::Zero)),
        }
    }
}
