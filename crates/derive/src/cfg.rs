//! Loops in a function's control flow.

use crate::llvm::{Block, Builder, Opcode, Predicate, Value};
use petgraph::algo::dominators;
use petgraph::graph::DiGraph;
use petgraph::visit::{DfsEvent, depth_first_search};
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Cycle {
    pub header: Block,
    pub body: FxHashSet<Block>,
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

    /// In the function's order.
    pub fn blocks(&self) -> Vec<Block> {
        self.header
            .function()
            .blocks()
            .into_iter()
            .filter(|block| self.body.contains(block))
            .collect()
    }

    /// The blocks outside the loop that it branches to, if nothing else does.
    pub fn own_exits(&self) -> Option<indexmap::IndexSet<Block>> {
        let successors = self.blocks().into_iter().flat_map(Block::successors);
        let exits: indexmap::IndexSet<_> =
            successors.filter(|block| !self.body.contains(block)).collect();
        let mut predecessors = exits.iter().flat_map(|exit| exit.predecessors());
        predecessors.all(|block| self.body.contains(&block)).then(|| exits.clone())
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
    let body = |header: Block| {
        let (mut pending, mut body) = (latches.remove(&header)?, FxHashSet::from_iter([header]));
        while let Some(block) = pending.pop() {
            if body.insert(block) {
                pending.extend(predecessors.get(&block).into_iter().flatten());
            }
        }
        Some(Cycle { header, body })
    };
    blocks.into_iter().filter_map(body).collect()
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

/// Each block's first and last number in a walk of the dominator tree.
pub struct Dominators(FxHashMap<Block, (usize, usize)>);

impl Dominators {
    pub fn of(function: Value) -> Self {
        let blocks = function.blocks();
        let index: FxHashMap<_, u32> = blocks.iter().copied().zip(0..).collect();
        let edges = blocks.iter().flat_map(|block| {
            block
                .successors()
                .into_iter()
                .map(|next| (index[block], index[&next]))
                .collect::<Vec<_>>()
        });
        let graph = DiGraph::<(), ()>::from_edges(edges.chain([(0, 0)]));
        let found = dominators::simple_fast(&graph, 0.into());
        let below =
            graph.node_indices().filter_map(|node| Some((found.immediate_dominator(node)?, node)));
        let tree = DiGraph::<(), ()>::from_edges(below.chain([(0.into(), 0.into())]));
        let mut numbers = FxHashMap::<_, (usize, usize)>::default();
        depth_first_search(&tree, [0.into()], |event| match event {
            DfsEvent::Discover(node, time) => {
                numbers.entry(blocks[node.index()]).or_default().0 = time.0
            }
            DfsEvent::Finish(node, time) => {
                numbers.entry(blocks[node.index()]).or_default().1 = time.0
            }
            _ => {}
        });
        Self(numbers)
    }

    /// Whether every path to `later` passes `earlier`.
    pub fn holds(&self, earlier: Block, later: Block) -> bool {
        let later = self.0.get(&later);
        later.is_none_or(|later| {
            self.0.get(&earlier).is_some_and(|earlier| earlier.0 <= later.0 && later.1 <= earlier.1)
        })
    }
}

/// The blocks that can run after `start`, before any of them is `barrier`.
pub fn reachable(start: Block, barrier: Option<Block>) -> FxHashSet<Block> {
    let (mut pending, mut seen) = (start.successors(), FxHashSet::default());
    while let Some(block) = pending.pop() {
        if Some(block) != barrier && seen.insert(block) {
            pending.extend(block.successors());
        }
    }
    seen
}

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

    /// If `counter` goes from a constant by ones, and the loop ends only when it reaches a value, that value.
    pub fn limit_of(&self, counter: Value) -> Option<Value> {
        (counter.is(Opcode::LLVMPHI) && counter.block() == self.header).then_some(())?;
        let (inside, outside): (Vec<_>, Vec<_>) =
            counter.incoming().into_iter().partition(|(_, from)| self.body.contains(from));
        let (&[(next, latch)], &[(first, _)]) = (&inside[..], &outside[..]) else { return None };
        let leaves =
            |block: &&Block| block.successors().iter().any(|next| !self.body.contains(next));
        let test = latch.terminator().operand(0);
        (first.as_integer()? >= 0
            && next.is(Opcode::LLVMAdd)
            && next.operands() == [counter, Value::integer(64, 1)]
            && self.body.iter().filter(leaves).eq([&latch])
            && test.is(Opcode::LLVMICmp)
            && test.predicate() == Predicate::LLVMIntEQ
            && test.operand(0) == next
            && latch.successors()[1] == self.header
            && !self.defines(test.operand(1)))
        .then(|| test.operand(1))
    }
}
