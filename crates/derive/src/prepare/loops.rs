//! Enzyme takes a cycle with two entries for straight code, and silently keeps only the values of
//! its last pass. `goto` makes such cycles, and so does jump threading.

use super::activity::mark_inactive;
use crate::llvm::{Block, Builder, Module, Type, Value};
use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

/// A call that keeps LLVM from threading jumps past a loop's new entry.
const KEEP_BLOCK: &str = "enzyme.keep_block";

/// Gives every cycle one entry.
pub fn make_natural(module: Module) -> Result<()> {
    for function in module.functions() {
        if function.has_flag("enzyme_inactive") || !has_cycle_with_two_entries(function) {
            continue;
        }
        function.run_passes("lower-switch")?;
        let old: FxHashSet<_> = function.blocks().into_iter().collect();
        function.run_passes("fix-irreducible")?;
        let keep = module.declare(KEEP_BLOCK, Type::void().function(&[]));
        keep.add_flag("noduplicate");
        for entry in function.blocks().into_iter().filter(|block| !old.contains(block)) {
            mark_inactive(Builder::before(entry.terminator()).call(keep, &[]));
        }
    }
    Ok(())
}

pub fn release_blocks(module: Module) {
    module.global(KEEP_BLOCK).into_iter().flat_map(Value::callers).for_each(Value::erase);
}

/// Whether the source of some back edge can be reached without passing its target.
fn has_cycle_with_two_entries(function: Value) -> bool {
    let Some(&entry) = function.blocks().first() else { return false };
    let mut predecessors: FxHashMap<Block, Vec<Block>> = FxHashMap::default();
    let mut latches: FxHashMap<Block, Vec<Block>> = FxHashMap::default();
    let mut is_on_path = FxHashMap::from_iter([(entry, true)]);
    let mut path = vec![(entry, entry.successors())];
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
    latches.into_iter().any(|(header, mut pending)| {
        let mut body = FxHashSet::from_iter([header]);
        while let Some(block) = pending.pop() {
            if body.insert(block) {
                pending.extend(predecessors.get(&block).into_iter().flatten());
            }
        }
        body.contains(&entry)
    })
}
