//! The reverse sweep loads a value again unless Enzyme sees a later store over it. Enzyme misses
//! stores through a pointer that was chosen among several, and those of later iterations.

use super::{loops, unchanging};
use crate::flow::{Flow, Functions, ObjectId, Span, externals, overlap};
use crate::llvm::{Block, Opcode, Value};
use crate::types::copies;
use rustc_hash::{FxHashMap, FxHashSet};

/// Part of an object, and whether it is accessed as numbers, if the access says.
type Place = (ObjectId, Span, Option<bool>);

fn places(step: Value, flow: &Flow) -> Vec<Place> {
    let layout = step.function().module().layout();
    let (address, bytes, is_number) = match step.access() {
        Some((address, ty)) => (
            address,
            Some(layout.stored_size(ty)),
            (ty.scalar().is_float() || ty.is_pointer()).then(|| !ty.is_pointer()),
        ),
        None => (step.operand(0), step.operand(2).as_integer().map(i64::cast_unsigned), None),
    };
    let is_number = is_number.filter(|_| !flow.is_untyped());
    flow.spans(address, bytes).into_iter().map(|(object, span)| (object, span, is_number)).collect()
}

fn is_write(step: &Value) -> bool {
    step.is(Opcode::LLVMStore) || externals::moves_bytes(*step) || copies::is_fill(*step)
}

fn clash(first: Place, second: Place) -> bool {
    overlap(first.1, second.1)
        && first.2.zip(second.2).is_none_or(|(first, second)| first == second)
}

type Writes = FxHashMap<ObjectId, FxHashSet<Place>>;

fn add(writes: &mut Writes, places: impl IntoIterator<Item = Place>) -> bool {
    places.into_iter().filter(|&place| writes.entry(place.0).or_default().insert(place)).count() > 0
}

pub fn keep_loads(flow: &Flow, functions: &Functions) {
    flow.functions()
        .filter(|function| !functions.inert.contains(function))
        .for_each(|function| keep_loads_of(function, flow));
}

fn keep_loads_of(function: Value, flow: &Flow) {
    // For each place, the blocks after which it may still be written.
    let mut writers: FxHashMap<Place, Vec<Block>> = FxHashMap::default();
    for step in function.instructions().into_iter().filter(is_write) {
        places(step, flow)
            .into_iter()
            .for_each(|place| writers.entry(place).or_default().push(step.block()));
    }
    let predecessors: FxHashMap<_, _> =
        function.blocks().into_iter().map(|block| (block, block.predecessors())).collect();
    let mut later: FxHashMap<Block, Writes> = FxHashMap::default();
    for (place, mut pending) in writers {
        while let Some(block) = pending.pop() {
            pending.extend(
                predecessors[&block]
                    .iter()
                    .filter(|&&before| add(later.entry(before).or_default(), [place])),
            );
        }
    }
    for block in function.blocks() {
        let mut writes = later.remove(&block).unwrap_or_default();
        for step in block.instructions().into_iter().rev() {
            let is_overwritten = |read: Place| {
                writes.get(&read.0).into_iter().flatten().any(|&written| clash(read, written))
            };
            if is_write(&step) {
                add(&mut writes, places(step, flow));
            } else if step.is(Opcode::LLVMLoad)
                && !unchanging::is_marked(step)
                && places(step, flow).into_iter().any(is_overwritten)
            {
                loops::keep_on_tape(step);
            }
        }
    }
}
