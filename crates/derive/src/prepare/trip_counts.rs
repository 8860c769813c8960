//! Loops whose number of iterations Enzyme gets wrong.

use super::loops::stored;
use crate::cfg::{Cycle, Dominators, cycles};
use crate::llvm::{Block, Builder, Module, Opcode, Predicate, Value};
use rustc_hash::FxHashSet;

/// Enzyme works out trip counts again in the reverse sweep, at times from values that it did not
/// keep. A loop whose exits it cannot read is counted instead.
pub fn hide_trip_counts(module: Module) {
    // Enzyme sizes a parallel loop's tape from its bounds.
    let serial = module
        .defined_functions()
        .into_iter()
        .filter(|function| !function.name().contains("omp_outlined"));
    serial.flat_map(cycles).for_each(|cycle| plain_exits(&cycle).for_each(hide_condition));
}

/// The branches that can leave a loop, on a condition that is in plain sight.
fn plain_exits(cycle: &Cycle) -> impl Iterator<Item = Value> {
    let is_plain = |end: &Value| {
        !end.is_call() && end.operand(0).is_instruction() && !end.operand(0).is_call()
    };
    cycle.exits().into_iter().filter(is_plain)
}

fn hide_condition(exit: Value) {
    exit.set_operand(0, stored(&Builder::before(exit), exit.operand(0)));
}

/// For a loop that goes on while `counter >= bound`, Enzyme takes both for unsigned, and records
/// that `bound + -1` does not wrap. That is false, and spoils the trip counts of other loops too.
pub fn hide_lower_bounds(cycle: &Cycle) {
    let branches = plain_exits(cycle).filter(|exit| exit.is(Opcode::LLVMBr));
    branches
        .filter(|exit| {
            has_lower_bound(
                exit.operand(0),
                cycle.body.contains(&exit.block().successors()[0]),
                cycle,
            )
        })
        .for_each(hide_condition);
}

fn has_lower_bound(condition: Value, goes_on: bool, cycle: &Cycle) -> bool {
    use Predicate::*;
    if !condition.is(Opcode::LLVMICmp) {
        let is_logic = matches!(
            condition.opcode(),
            Some(Opcode::LLVMAnd | Opcode::LLVMOr | Opcode::LLVMSelect)
        );
        return is_logic
            && condition.operands().into_iter().any(|part| has_lower_bound(part, goes_on, cycle));
    }
    let counter = match (condition.predicate(), goes_on) {
        (LLVMIntUGE | LLVMIntSGE, true) | (LLVMIntULT | LLVMIntSLT, false) => 0,
        (LLVMIntULE | LLVMIntSLE, true) | (LLVMIntUGT | LLVMIntSGT, false) => 1,
        _ => return false,
    };
    let [counter, bound] = [counter, 1 - counter].map(|side| condition.operand(side));
    // If only the bound varies, it is the counter of an upper bound.
    (cycle.defines(counter) || !cycle.defines(bound)) && !bound.is_constant()
}

/// Enzyme turns `counter < bound` at a loop's exit into `counter != bound`. That never ends if the
/// bound moves, if the counter is already past it, or if some iterations skip the test.
pub fn keep_inequalities(cycle: &Cycle, dominators: &Dominators, returning: &FxHashSet<Block>) {
    use Predicate::*;
    let ends = plain_exits(cycle)
        .filter(|end| cycle.exits_from(end.block()).any(|sequel| returning.contains(&sequel)));
    for end in ends.filter(|end| end.is(Opcode::LLVMBr) && end.operand(0).is(Opcode::LLVMICmp)) {
        let test = end.operand(0);
        let counter = |side| {
            Some((
                side,
                cycle.counts_from(test.operand(side)).filter(|first| (0..=1).contains(first))?,
            ))
        };
        let Some((side, first)) = counter(0).or_else(|| counter(1)) else { continue };
        let (is_signed, asks_less) = match test.predicate() {
            LLVMIntEQ | LLVMIntNE => continue,
            LLVMIntULT | LLVMIntULE => (false, side == 0),
            LLVMIntUGT | LLVMIntUGE => (false, side == 1),
            LLVMIntSLT | LLVMIntSLE => (true, side == 0),
            LLVMIntSGT | LLVMIntSGE => (true, side == 1),
        };
        let (bound, goes_on) =
            (test.operand(1 - side), cycle.body.contains(&end.block().successors()[0]));
        let is_strict =
            matches!(test.predicate(), LLVMIntULT | LLVMIntUGT | LLVMIntSLT | LLVMIntSGT);
        let is_always_made = cycle.latches().all(|latch| dominators.holds(end.block(), latch));
        if cycle.defines(bound) || asks_less != goes_on || !is_always_made {
            hide_condition(end);
        } else if first == 1 && is_strict == asks_less && !bound.is_constant() {
            let (Some(preheader), Some(bits)) = (cycle.preheader(), bound.ty().integer_bits())
            else {
                hide_condition(end);
                continue;
            };
            let name = format!("llvm.{}max.i{bits}", if is_signed { 's' } else { 'u' });
            let builder = Builder::before(preheader.terminator());
            test.set_operand(
                1 - side,
                builder.call_named(&name, bound.ty(), &[bound, Value::integer(bits, 1)]),
            );
        }
    }
}
