//! A nest of loops may read an array over and over, as a matrix product reads its vector. If the
//! array is overwritten later, Enzyme tapes every read. One copy from before the nest serves them all.

use super::{heap, library, unchanging};
use crate::cfg::{Cycle, Guard, cycles, is_irreducible, returning_blocks};
use crate::flow::Flow;
use crate::llvm::{Block, Builder, Opcode, Type, Value, word};
use crate::pool;
use indexmap::IndexMap;
use rustc_hash::FxHashSet;

pub struct Snapshot {
    array: Value,
    element: Type,
    index: Value,
    count: Value,
    /// Without guards, the count may be more than is read, and the array's own size bounds it.
    guards: Option<Vec<Guard>>,
    loads: Vec<Value>,
    preheader: Block,
    exits: Vec<Block>,
}

/// Whether the reverse sweep is likely to want this number.
fn meets_product(number: Value, steps: usize, flow: &Flow) -> bool {
    number.users().into_iter().any(|user| match user.opcode() {
        Some(Opcode::LLVMFMul | Opcode::LLVMFDiv | Opcode::LLVMCall) => flow.is_active(user),
        Some(Opcode::LLVMFAdd | Opcode::LLVMFSub | Opcode::LLVMFPExt) => {
            steps > 0 && meets_product(user, steps - 1, flow)
        }
        _ => false,
    })
}

/// The array and the index, for a load of `array[index]`.
fn subscript(load: Value) -> Option<(Value, Value)> {
    let address = load
        .access()
        .filter(|(_, ty)| {
            load.is(Opcode::LLVMLoad)
                && load.is_plain_access()
                && matches!(ty.float_bits(), Some(32 | 64))
        })?
        .0;
    let layout = load.function().module().layout();
    match address.is(Opcode::LLVMGetElementPtr).then(|| address.gep_offset(layout))? {
        (0, steps) if matches!(steps[..], [(_, bytes)] if bytes == layout.size(load.ty())) => {
            Some((address.operand(0), steps[0].0))
        }
        _ => None,
    }
}

fn plan_nest(
    nest: &Cycle,
    cycles: &[Cycle],
    flow: &Flow,
    taken: &mut FxHashSet<Value>,
) -> Option<Vec<Snapshot>> {
    let (preheader, exits) = (nest.preheader()?, nest.own_sequels()?);
    let returning = returning_blocks(preheader.function());
    let instructions: Vec<_> = nest.instructions();
    let mut snapshots = IndexMap::new();
    for &load in instructions.iter().filter(|load| !unchanging::is_marked(**load)) {
        let Some((array, index)) =
            subscript(load).filter(|&(array, index)| !nest.defines(array) && nest.defines(index))
        else {
            continue;
        };
        let Some(inner) = cycles.iter().find(|cycle| {
            cycle.header == index.block() && cycle.header != nest.header && cycle.defines(load)
        }) else {
            continue;
        };
        let Some(limit) = inner
            .limit_of(index)
            .filter(|_| !taken.contains(&load) && meets_product(load, 2, flow))
        else {
            continue;
        };
        let guards = || {
            Some(
                [
                    nest.guards(inner.preheader()?, &returning)?,
                    inner.guards(load.block(), &returning).filter(Vec::is_empty)?,
                ]
                .concat(),
            )
        };
        let extent = match nest.defines(limit) {
            false => guards().map(|guards| (limit, Some(guards))),
            // A triangle.
            true => nest
                .limit_of(limit)
                .filter(|_| heap::is_plain_allocation(array))
                .map(|limit| (limit, None)),
        };
        if let Some((count, guards)) = extent.filter(|_| !flow.may_change(array, &instructions)) {
            let exits = exits.iter().copied().filter(|exit| returning.contains(exit)).collect();
            let snapshot = Snapshot {
                array,
                element: load.ty(),
                index,
                count,
                guards,
                loads: Vec::new(),
                preheader,
                exits,
            };
            // Guards are of one inner loop, so each has a snapshot of its own.
            snapshots.entry((array, index, load.ty())).or_insert(snapshot).loads.push(load);
            taken.insert(load);
        }
    }
    Some(snapshots.into_values().collect())
}

pub fn plan(flow: &Flow, function: Value) -> Vec<Snapshot> {
    let (mut cycles, mut taken) = (cycles(function), FxHashSet::default());
    if is_irreducible(&cycles) {
        return Vec::new();
    }
    cycles.sort_by_key(|cycle| std::cmp::Reverse(cycle.body.len()));
    cycles.iter().filter_map(|nest| plan_nest(nest, &cycles, flow, &mut taken)).flatten().collect()
}

impl Snapshot {
    pub fn take(self) {
        let builder = Builder::before(self.preheader.terminator());
        let size = word(builder.module().layout().size(self.element));
        let bytes = builder.arithmetic(Opcode::LLVMMul, self.count, size);
        let bytes = match self.guards {
            Some(guards) => {
                guards.into_iter().fold(bytes, |bytes, guard| guard.apply(&builder, bytes))
            }
            None => builder.least(bytes, heap::allocated_bytes(&builder, self.array)),
        };
        let copy = heap::allocate(&builder, bytes);
        pool::claim(copy);
        super::activity::mark_constant_block(copy);
        super::activity::mark_inactive(builder.copy_memory(copy, self.array, bytes));
        for exit in self.exits {
            pool::claim(Builder::before(exit.terminator()).call_named(
                "free",
                Type::void(),
                &[copy],
            ));
        }
        for load in self.loads {
            // Only its derivative is used from here on.
            unchanging::mark_load(load);
            load.wrap_result(|builder| {
                let kept =
                    builder.load(self.element, builder.element(self.element, copy, self.index));
                kept.set_alignment(load.alignment());
                unchanging::mark_load(kept);
                library::chain(builder, load, Value::number(self.element, 1.0), kept)
            });
        }
    }
}
