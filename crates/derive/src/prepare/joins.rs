//! To go back from a join, the reverse sweep has to know the way that came into it. Enzyme tests an
//! earlier branch's condition again, and does not make sure that the branch ran.

use super::loops::{keep_block, keep_on_tape};
use super::nests::add_detour;
use crate::cfg::{Cycle, Dominators};
use crate::llvm::{Block, Builder, Opcode, Value};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};

/// Enzyme does that for two and three ways, and its tidying may merge a few more.
const MOST_WAYS: usize = 8;

/// For each edge on the way to `join`, the join's predecessors that it leads to with no back edge.
fn ways_into(
    join: Block,
    dominators: &Dominators,
) -> IndexMap<Block, FxHashMap<Block, FxHashSet<Block>>> {
    let mut ways: IndexMap<_, FxHashMap<_, FxHashSet<_>>> = IndexMap::new();
    let forward = |block: Block| {
        block.predecessors().into_iter().filter(move |&before| !dominators.holds(block, before))
    };
    let mut pending: Vec<_> = forward(join).map(|last| (last, join, last)).collect();
    while let Some((from, to, last)) = pending.pop() {
        if ways.entry(from).or_default().entry(to).or_default().insert(last)
            && !dominators.holds(from, join)
        {
            pending.extend(forward(from).map(|before| (before, from, last)));
        }
    }
    ways
}

/// Where several cases of a switch lead straight to a phi, Enzyme adds its derivative for each.
pub fn merge_cases(function: Value) {
    for block in function.blocks() {
        let mut seen = FxHashSet::default();
        let repeated: IndexSet<_> =
            block.successors().into_iter().filter(|&next| !seen.insert(next)).collect();
        for next in repeated.into_iter().filter(|next| next.instructions()[0].is(Opcode::LLVMPHI)) {
            keep_block(&Builder::before(block.split_edges_to(next).terminator()));
        }
    }
}

/// `nests` are the loops that have others inside.
pub fn make_safe(function: Value, nests: &[Cycle]) {
    let dominators = Dominators::of(function);
    let mut nests_around: FxHashMap<Block, Vec<&Cycle>> = FxHashMap::default();
    for nest in nests {
        nest.body.iter().for_each(|&block| nests_around.entry(block).or_default().push(nest));
    }
    let mut misleading = IndexSet::new();
    let joins = function
        .blocks()
        .into_iter()
        .filter(|join| (2..=MOST_WAYS).contains(&join.predecessors().len()));
    for join in joins {
        for (branch, edges) in ways_into(join, &dominators) {
            let lasts: FxHashSet<_> = edges.values().flatten().collect();
            if edges.len() < 2 || lasts.len() < edges.values().map(FxHashSet::len).sum() {
                continue;
            }
            if lasts.iter().any(|&&last| !dominators.holds(branch, last)) {
                misleading.insert(branch.terminator());
            }
            // It would be worked out again as other values that leave a nest are.
            let leaves_nest = nests_around
                .get(&branch)
                .into_iter()
                .flatten()
                .any(|nest| !nest.body.contains(&join));
            let (end, condition) = (branch.terminator(), branch.terminator().operand(0));
            if leaves_nest && !end.is_call() && condition.is_instruction() {
                keep_on_tape(condition);
            }
        }
    }
    // Enzyme passes over a branch whose block has a predecessor that branches too.
    misleading.into_iter().for_each(|branch| _ = add_detour(branch));
}
