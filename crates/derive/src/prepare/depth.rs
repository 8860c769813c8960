//! The reverse sweep works a value out again from all that led to it. Through many blocks that takes
//! quadratic code, and through many joins exponential code, so long chains are cut by taping.

use super::loops::keep_on_tape;
use crate::cfg::{Dominators, forward_order};
use crate::llvm::{Opcode, Value};
use rustc_hash::FxHashMap;

/// A step from one block to another counts as one.
const DEEPEST: u32 = 16;
const JOIN: u32 = 4;

/// Another integer may be an address, and then its shadow would be worked out again all the same.
fn can_be_taped(value: Value) -> bool {
    let is_plain =
        || value.ty().integer_bits() == Some(1) || value.metadata("enzyme_inactive").is_some();
    value.ty().scalar().is_float() || value.ty().integer_bits().is_some() && is_plain()
}

/// Enzyme heeds no mark on a phi. Gives the value that takes its place.
fn tape(value: Value) -> Value {
    let mut taped = value;
    if value.is(Opcode::LLVMPHI) {
        value.wrap_result(|builder| {
            taped = builder.freeze(value);
            taped
        });
        if !value.ty().scalar().is_float() {
            taped.set_metadata("enzyme_inactive", &[]);
        }
    }
    keep_on_tape(taped);
    taped
}

pub fn cut_chains(function: Value) {
    let (dominators, mut depths) = (Dominators::of(function), FxHashMap::<Value, u32>::default());
    for block in forward_order(function) {
        let starts_loop =
            block.predecessors().into_iter().any(|from| dominators.holds(block, from));
        let choice = dominators.nearest(block).map(|before| before.terminator());
        for step in block.instructions() {
            let is_join = step.is(Opcode::LLVMPHI) && !starts_loop;
            if step.is(Opcode::LLVMPHI) && starts_loop {
                continue;
            }
            let sources = step.operands().into_iter().chain(choice.filter(|_| is_join));
            let below = sources.filter_map(|source| {
                Some(depths.get(&source)? + u32::from(source.block() != block))
            });
            let depth = below.max().unwrap_or(0) + if is_join { JOIN } else { 0 };

            let leaves = || {
                step.users().iter().any(|user| user.block() != block || *user == block.terminator())
            };
            if depth > DEEPEST
                && can_be_taped(step)
                && step != block.terminator()
                && (is_join || leaves())
            {
                depths.insert(tape(step), 0);
            } else {
                depths.insert(step, depth);
            }
        }
    }
}
