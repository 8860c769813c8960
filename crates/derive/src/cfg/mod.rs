//! Loops in a function's control flow.

mod counters;
mod dominators;
mod guards;

pub use dominators::{Dominators, forward_order};
pub use guards::Guard;

use crate::graph::closure;
use crate::llvm::{Block, Opcode, Value};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

pub struct Cycle {
    pub header: Block,
    /// In the function's order.
    pub body: IndexSet<Block, FxBuildHasher>,
}

impl Cycle {
    pub fn defines(&self, value: Value) -> bool {
        value.is_instruction() && self.body.contains(&value.block())
    }

    /// The block before the loop, if there is just one and it leads nowhere else.
    pub fn preheader(&self) -> Option<Block> {
        let mut outside = self.header.predecessors();
        outside.retain(|block| !self.body.contains(block));
        outside.pop().filter(|block| outside.is_empty() && block.successors().len() == 1)
    }

    /// The blocks that start the next iteration.
    pub fn latches(&self) -> impl Iterator<Item = Block> {
        self.header.predecessors().into_iter().filter(|from| self.body.contains(from))
    }

    pub fn instructions(&self) -> Vec<Value> {
        self.body.iter().flat_map(|block| block.instructions()).collect()
    }

    /// Where `block` can leave the loop for.
    pub fn exits_from(&self, block: Block) -> impl Iterator<Item = Block> {
        block.successors().into_iter().filter(|next| !self.body.contains(next))
    }

    /// The branches that can leave the loop.
    pub fn exits(&self) -> Vec<Value> {
        let leaving = self.body.iter().filter(|&&block| self.exits_from(block).next().is_some());
        leaving.map(|block| block.terminator()).collect()
    }

    /// The blocks outside the loop that it branches to.
    pub fn sequels(&self) -> IndexSet<Block> {
        self.body.iter().flat_map(|&block| self.exits_from(block)).collect()
    }

    /// The same, if nothing else branches to them.
    pub fn own_sequels(&self) -> Option<IndexSet<Block>> {
        let is_own =
            |sequel: &Block| sequel.predecessors().iter().all(|from| self.body.contains(from));
        Some(self.sequels()).filter(|sequels| sequels.iter().all(is_own))
    }
}

/// For each target of back edges, the blocks that reach those edges without passing it. They
/// include the function's entry if the cycle has a second way in.
pub fn cycles(function: Value) -> Vec<Cycle> {
    let blocks = function.blocks();
    let mut predecessors: FxHashMap<Block, Vec<Block>> = FxHashMap::default();
    let mut latches: FxHashMap<Block, Vec<Block>> = FxHashMap::default();
    let mut is_on_path = FxHashMap::from_iter([(blocks[0], true)]);
    let mut path = vec![(blocks[0], blocks[0].successors())];
    while let Some((block, successors)) = path.last_mut() {
        let Some(next) = successors.pop() else {
            is_on_path.insert(*block, false);
            path.pop();
            continue;
        };
        predecessors.entry(next).or_default().push(*block);
        match is_on_path.get(&next) {
            Some(true) => latches.entry(next).or_default().push(*block),
            Some(false) => {}
            None => {
                is_on_path.insert(next, true);
                path.push((next, next.successors()));
            }
        }
    }
    let order: FxHashMap<_, u32> = blocks.iter().copied().zip(0..).collect();
    let cycle = |header: Block| {
        let before = |block| {
            predecessors.get(&block).filter(|_| block != header).into_iter().flatten().copied()
        };
        let mut body = IndexSet::from_iter(closure(
            latches.remove(&header)?.into_iter().chain([header]),
            before,
        ));
        body.sort_by_cached_key(|block| order[block]);
        Some(Cycle { header, body })
    };
    blocks.into_iter().filter_map(cycle).collect()
}

/// Puts outer loops first, and gives the index of the innermost loop around each block.
pub fn innermost(cycles: &mut [Cycle]) -> FxHashMap<Block, usize> {
    cycles.sort_by_key(|cycle| std::cmp::Reverse(cycle.body.len()));
    (cycles.iter().enumerate())
        .flat_map(|(number, cycle)| cycle.body.iter().map(move |&block| (block, number)))
        .collect()
}

/// Whether some cycle has a second way in.
pub fn is_irreducible(cycles: &[Cycle]) -> bool {
    cycles.iter().any(|cycle| cycle.body.contains(&cycle.header.function().blocks()[0]))
}

/// The blocks that can run after `start`, before any of them is `barrier`.
pub fn reachable(start: Block, barrier: Option<Block>) -> FxHashSet<Block> {
    let next = |block: Block| block.successors().into_iter().filter(|&next| Some(next) != barrier);
    closure(next(start), next)
}

/// The blocks from which a function can return. Enzyme differentiates no others, and follows no
/// landing pad.
pub fn returning_blocks(function: Value) -> FxHashSet<Block> {
    leading_to(function.returns().map(Value::block))
}

/// The blocks that Enzyme does not see to be sure to fail. It cannot see past a loop.
pub fn hopeful_blocks(function: Value, cycles: &[Cycle]) -> FxHashSet<Block> {
    leading_to(function.returns().map(Value::block).chain(cycles.iter().map(|cycle| cycle.header)))
}

fn leading_to(ends: impl Iterator<Item = Block>) -> FxHashSet<Block> {
    let before = |block: Block| {
        let is_normal = move |from: &Block| {
            !from.terminator().is(Opcode::LLVMInvoke) || from.successors()[0] == block
        };
        block.predecessors().into_iter().filter(is_normal)
    };
    closure(ends, before)
}
