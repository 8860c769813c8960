//! The conditions under which a block of a loop runs.

use super::Cycle;
use crate::llvm::{Block, Builder, Opcode, Value};
use rustc_hash::FxHashSet;

/// That a branch's condition has a certain value.
#[derive(Clone, Copy)]
pub struct Guard {
    pub branch: Value,
    holds: bool,
}

impl Guard {
    /// If one branch alone leads to `block`.
    pub fn of(block: Block) -> Option<Self> {
        let [before] = block.predecessors()[..] else { return None };
        let (branch, successors) = (before.terminator(), before.successors());
        (branch.is(Opcode::LLVMBr) && successors.len() == 2)
            .then(|| Self { branch, holds: successors[0] == block })
    }

    /// `size`, or zero if the branch goes the other way.
    pub fn apply(self, builder: &Builder, size: Value) -> Value {
        let sides = [Value::zero(size.ty()), size];
        builder.select(
            self.branch.operand(0),
            sides[usize::from(self.holds)],
            sides[usize::from(!self.holds)],
        )
    }
}

impl Cycle {
    /// Whether each iteration passes through `block`, unless it fails.
    fn always_passes(&self, block: Block, returning: &FxHashSet<Block>) -> bool {
        let (mut pending, mut seen) = (vec![self.header], FxHashSet::from_iter([block]));
        while let Some(next) = pending.pop() {
            if seen.insert(next) && returning.contains(&next) {
                if !self.body.contains(&next) || next.successors().contains(&self.header) {
                    return false;
                }
                pending.extend(next.successors());
            }
        }
        true
    }

    /// If `block` runs in every iteration or in none, the guards that say which.
    pub fn guards(&self, mut block: Block, returning: &FxHashSet<Block>) -> Option<Vec<Guard>> {
        let mut guards = Vec::new();
        while block != self.header {
            block = match (Guard::of(block), &block.predecessors()[..]) {
                (Some(guard), _) if !self.defines(guard.branch.operand(0)) => {
                    guards.push(guard);
                    guard.branch.block()
                }
                (_, &[before]) if before.successors().len() == 1 => before,
                _ => break,
            };
        }
        self.always_passes(block, returning).then_some(guards)
    }
}
