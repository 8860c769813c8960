//! Ways out of nested loops for which Enzyme silently takes the wrong trip count.

use super::loops::{hidden_zero, keep_block, never, stored};
use crate::cfg::{Cycle, cycles, innermost, returning_blocks};
use crate::graph::closure;
use crate::llvm::{Block, Builder, Opcode, Type, Value};
use anyhow::Result;
use indexmap::IndexSet;
use rustc_hash::FxHashSet;

pub fn make_safe(function: Value) -> Result<()> {
    super::joins::merge_cases(function);
    // Enzyme runs this too. It adds joins, and may make a nest of a loop with several back edges.
    function.run_passes("loop-simplify")?;
    super::shortcuts::add_where_needed(function)?;
    let returning = returning_blocks(function);
    let (mut endless, mut has_results) = (Vec::new(), false);
    for nest in Nest::all(function) {
        nest.store_carried_values();
        has_results |= nest.store_counters();
        endless.extend((!nest.ends_by_itself(&returning)).then(|| nest.cycle.header.terminator()));
    }
    // Enzyme does not count a loop's exit as one if a straight path leads from it back into the
    // loop. Two paths that join do count.
    endless.into_iter().for_each(|end| _ = add_detour(end));
    if has_results {
        pin_results(function)?;
    }
    let nests: Vec<_> = Nest::all(function).into_iter().map(|nest| nest.cycle).collect();
    super::joins::make_safe(function, &nests);
    Ok(())
}

/// Gives a new block through which control could reach `instruction`, but never does.
pub fn add_detour(instruction: Value) -> Block {
    let detour = Builder::instead_of(instruction, never(instruction));
    let block = keep_block(&detour).block();
    detour.go_to(instruction.block());
    block
}

/// A loop with another inside it.
struct Nest {
    cycle: Cycle,
    /// Its blocks that are in no inner loop.
    own: Vec<Block>,
}

fn is_counter(value: Value) -> bool {
    value.ty().integer_bits().is_some_and(|bits| bits > 1)
        && value.metadata("enzyme_inactive").is_some()
}

/// Whether it chooses nothing, so that Enzyme will remove it.
fn is_plain_phi(value: Value) -> bool {
    let is_uniform = |all: Vec<Value>| {
        all.first().is_some_and(|&first| first != value && all.iter().all(|&each| each == first))
    };
    value.is(Opcode::LLVMPHI) && is_uniform(value.operands())
}

impl Nest {
    fn all(function: Value) -> Vec<Self> {
        let mut cycles = cycles(function);
        let innermost = innermost(&mut cycles);
        let nest = |(number, cycle): (usize, Cycle)| {
            let own: Vec<_> =
                cycle.body.iter().copied().filter(|block| innermost[block] == number).collect();
            (own.len() < cycle.body.len()).then_some(Self { cycle, own })
        };
        cycles.into_iter().enumerate().filter_map(nest).collect()
    }

    fn ends_by_itself(&self, returning: &FxHashSet<Block>) -> bool {
        self.own
            .iter()
            .flat_map(|&block| self.cycle.exits_from(block))
            .any(|exit| returning.contains(&exit))
    }

    fn depends_on(&self, value: Value, phi: Value) -> bool {
        let inside = |value: Value| {
            value.operands().into_iter().filter(|&operand| self.cycle.defines(operand))
        };
        closure([value], inside).contains(&phi)
    }

    /// Enzyme works out a value from the iteration before with this iteration's inner trip counts,
    /// unless the value depends on its own last one.
    fn store_carried_values(&self) {
        let steps = self.cycle.header.instructions();
        for phi in steps.into_iter().take_while(|step| step.is(Opcode::LLVMPHI)) {
            for (index, (next, latch)) in phi.incoming().into_iter().enumerate() {
                if self.cycle.defines(next)
                    && next != latch.terminator()
                    && !self.depends_on(next, phi)
                {
                    let end = latch.terminator();
                    let condition = never(end);
                    phi.set_operand(index, Builder::before(end).select(condition, phi, next));
                }
            }
        }
    }

    /// The reverse sweep works out a value that has left a nest again, from an inner trip count
    /// that it looks up under a stale outer counter. This has it store each such integer, and says
    /// whether there are other such values.
    fn store_counters(&self) -> bool {
        let (mut leaving, mut has_others) = (IndexSet::new(), false);
        for value in self.cycle.instructions() {
            for user in
                value.users().into_iter().filter(|user| !self.cycle.body.contains(&user.block()))
            {
                match (is_counter(value), user.is(Opcode::LLVMPHI)) {
                    (true, false) => {
                        user.replace_operand(value, stored(&Builder::before(user), value))
                    }
                    (true, true) if is_counter(user) => _ = leaving.insert(user),
                    (_, is_phi) => has_others |= !is_phi || is_plain_phi(user),
                }
            }
        }
        leaving.into_iter().for_each(|phi: Value| phi.wrap_result(|builder| stored(builder, phi)));
        has_others
    }
}

/// A value from which LLVM cannot tell that `detour` is never taken, or where it would lead.
fn stand_in(result: Value, detour: Block) -> Value {
    let (builder, zero) =
        (Builder::before(detour.terminator()), || hidden_zero(detour.function(), 0));
    match result.ty() {
        ty if ty.is_pointer() => builder.element(Type::integer(8), result, zero()),
        ty if ty.integer_bits().is_some() => builder.resize(zero(), ty),
        ty => Value::zero(ty),
    }
}

/// Enzyme stores a value that is chosen after its loop, so each gets a choice that is never made.
fn pin_results(function: Value) -> Result<()> {
    function.run_passes("loop-simplify,lcssa")?;
    let (nests, returning) = (Nest::all(function), returning_blocks(function));
    let exits: IndexSet<_> = nests.iter().flat_map(|nest| nest.cycle.sequels()).collect();
    for exit in exits.into_iter().filter(|exit| returning.contains(exit)) {
        let steps = exit.instructions();
        let (phis, rest) = steps.split_at(steps.partition_point(|step| step.is(Opcode::LLVMPHI)));
        let results: Vec<_> =
            phis.iter().filter(|&&phi| is_plain_phi(phi) && !is_counter(phi.operand(0))).collect();
        if !results.is_empty() {
            let detour = add_detour(rest[0]);
            for &result in results {
                let chosen = Builder::before(rest[0]).phi(result.ty());
                result.replace_uses_with(chosen);
                chosen.add_incoming(result, exit);
                chosen.add_incoming(stand_in(result, detour), detour);
            }
        }
    }
    let plain = function.instructions().into_iter().filter(|&step| is_plain_phi(step));
    plain.collect::<Vec<_>>().into_iter().for_each(|phi| phi.replace_and_erase(phi.operand(0)));
    Ok(())
}
