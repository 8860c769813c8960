//! Enzyme follows every path from a loop's exit to its next iteration, one by one. After a `break`,
//! each further `if` doubles its time and memory.

use super::loops::{keep_block, never};
use crate::cfg::{Cycle, cycles, returning_blocks};
use crate::llvm::{Block, Builder, Opcode, Value};
use anyhow::Result;
use rustc_hash::FxHashSet;
use std::collections::VecDeque;

/// Later preparations add branches, which may square this.
const MOST_STEPS: usize = 2000;

fn is_far(start: Block, cycle: &Cycle) -> bool {
    let mut ends = VecDeque::from([start]);
    for _ in 0..MOST_STEPS {
        let Some(end) = ends.pop_front().filter(|&end| end != cycle.header) else { return false };
        ends.extend(end.successors().into_iter().filter(|next| cycle.body.contains(next)));
    }
    true
}

/// Adds a way from just after `start` to the next iteration, which is never taken.
fn add(start: Block, cycle: &mut Cycle) -> Option<()> {
    let preheader = cycle.preheader()?;
    let next = start.successors().into_iter().find(|next| cycle.body.contains(next))?;
    let fork = start.split_edges_to(next);
    let onward = fork.terminator();
    let builder = Builder::instead_of(onward, never(onward));
    let shortcut = keep_block(&builder).block();
    builder.go_to(cycle.header);
    for phi in cycle.header.instructions().into_iter().take_while(|step| step.is(Opcode::LLVMPHI)) {
        let (first, _) = phi.incoming().into_iter().find(|&(_, from)| from == preheader)?;
        phi.add_incoming(first, shortcut);
    }
    cycle.body.extend([fork, shortcut, onward.block()]);
    Some(())
}

/// Says whether the loop needed any. A shortcut is a new exit from the loops inside this one.
fn add_to_loop(mut cycle: Cycle, returning: &FxHashSet<Block>) -> bool {
    let mut starts: Vec<_> = cycle.exits().into_iter().map(Value::block).collect();
    // Enzyme passes over an exit that leads only to a failure.
    starts.retain(|&start| cycle.exits_from(start).any(|sequel| returning.contains(&sequel)));
    // An earlier exit may then use a later one's shortcut.
    let added = starts
        .into_iter()
        .rev()
        .filter(|&start| is_far(start, &cycle) && add(start, &mut cycle).is_some());
    added.count() > 0
}

/// Takes and leaves a function whose loops are in LLVM's simplified form.
pub fn add_where_needed(function: Value) -> Result<()> {
    let mut seen = FxHashSet::default();
    loop {
        let (mut cycles, returning) = (cycles(function), returning_blocks(function));
        cycles.sort_by_key(|cycle| std::cmp::Reverse(cycle.body.len()));
        let mut unseen = cycles.into_iter().filter(|cycle| seen.insert(cycle.header));
        if !unseen.any(|cycle| add_to_loop(cycle, &returning)) {
            return Ok(());
        }
        function.run_passes("loop-simplify")?;
    }
}
