//! Loops whose number of iterations Enzyme gets wrong.

use super::loops::stored;
use crate::cfg::{Cycle, Dominators, cycles};
use crate::graph::closure;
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

/// An exit that is taken unless `lesser < greater`, or `<=`.
struct Inequality {
    test: Value,
    /// The indices of those two among the operands.
    sides: [usize; 2],
    is_strict: bool,
    is_signed: bool,
}

impl Inequality {
    fn of(exit: Value, cycle: &Cycle) -> Option<Self> {
        use Predicate::*;
        let test = Some(exit.operand(0))
            .filter(|test| exit.is(Opcode::LLVMBr) && test.is(Opcode::LLVMICmp))?;
        let (asks_less, is_strict) = match test.predicate() {
            LLVMIntEQ | LLVMIntNE => return None,
            LLVMIntULT | LLVMIntSLT => (true, true),
            LLVMIntULE | LLVMIntSLE => (true, false),
            LLVMIntUGT | LLVMIntSGT => (false, true),
            LLVMIntUGE | LLVMIntSGE => (false, false),
        };
        let goes_on = cycle.body.contains(&exit.block().successors()[0]);
        Some(Self {
            test,
            sides: if asks_less == goes_on { [0, 1] } else { [1, 0] },
            is_strict: is_strict == goes_on,
            is_signed: matches!(
                test.predicate(),
                LLVMIntSLT | LLVMIntSLE | LLVMIntSGT | LLVMIntSGE
            ),
        })
    }

    fn operands(&self) -> [Value; 2] {
        self.sides.map(|side| self.test.operand(side))
    }

    /// While `counter >= bound`, Enzyme takes both for unsigned, and records that `bound + -1` does
    /// not wrap. That is false, and spoils the trip counts of other loops too.
    fn is_lower_bound(&self, cycle: &Cycle) -> bool {
        let [bound, counter] = self.operands();
        !self.is_strict && (cycle.defines(counter) || !cycle.defines(bound)) && !bound.is_constant()
    }

    /// Enzyme turns `counter < bound` into `counter != bound`. That never ends if the bound moves, if
    /// the counter is already past it, or if some iterations skip the test. Says whether it is safe now.
    fn make_fit_for_equality(&self, cycle: &Cycle, is_always_made: bool) -> bool {
        let [lesser, bound] = self.operands();
        let start = |counter| cycle.counts_from(counter).filter(|first| (0..=1).contains(first));
        match (start(lesser), cycle.preheader().zip(bound.ty().integer_bits())) {
            _ if start(bound).is_some() => false,
            (None, _) => true,
            _ if cycle.defines(bound) || !is_always_made => false,
            (Some(first), _) if first == 0 || !self.is_strict || bound.is_constant() => true,
            (_, None) => false,
            (_, Some((preheader, bits))) => {
                let name = format!("llvm.{}max.i{bits}", if self.is_signed { 's' } else { 'u' });
                let builder = Builder::before(preheader.terminator());
                let reached =
                    builder.call_named(&name, bound.ty(), &[bound, Value::integer(bits, 1)]);
                self.test.set_operand(self.sides[1], reached);
                true
            }
        }
    }
}

/// Enzyme assumes that a counter which is widened for its test never wraps, and that each part of
/// a compound test comes true in time.
fn has_false_premise(condition: Value, cycle: &Cycle) -> bool {
    use Opcode::*;
    let is_arithmetic =
        |value: &Value| cycle.defines(*value) && !value.is(LLVMLoad) && !value.is_call();
    let sources = closure([condition], |value| value.operands().into_iter().filter(is_arithmetic));
    let cuts = |value: &Value| {
        matches!(
            value.opcode(),
            Some(LLVMZExt | LLVMSExt | LLVMAnd | LLVMAShr | LLVMLShr | LLVMURem)
        )
    };
    let is_recurrence = |value: &Value| value.is(LLVMPHI) && value.block() == cycle.header;
    matches!(condition.opcode(), Some(LLVMAnd | LLVMOr | LLVMSelect))
        || sources.iter().any(cuts) && sources.iter().any(is_recurrence)
}

/// Whether an exit would be taken, and when Enzyme thinks, even with no other to end the loop first.
fn is_sure(exit: Value, cycle: &Cycle) -> bool {
    let test = exit.operand(0);
    test.is(Opcode::LLVMICmp)
        && test.operands().into_iter().any(|counter| cycle.counts_from(counter).is_some())
        && Inequality::of(exit, cycle).is_none_or(|inequality| inequality.is_strict)
}

/// Has Enzyme count the iterations as they run, wherever it would misjudge them beforehand.
pub fn make_safe(cycle: &Cycle, dominators: &Dominators, hopeful: &FxHashSet<Block>) {
    // Enzyme passes over an exit that leads straight to a failure.
    let counts =
        |exit: &Value| cycle.exits_from(exit.block()).any(|sequel| hopeful.contains(&sequel));
    let has_several = cycle.exits().into_iter().filter(counts).count() > 1;
    for exit in plain_exits(cycle).filter(counts) {
        let is_always_made = cycle.latches().all(|latch| dominators.holds(exit.block(), latch));
        let is_misjudged = has_false_premise(exit.operand(0), cycle)
            || has_several && !is_sure(exit, cycle)
            || Inequality::of(exit, cycle).is_some_and(|inequality| {
                inequality.is_lower_bound(cycle)
                    || !inequality.make_fit_for_equality(cycle, is_always_made)
            });
        if is_misjudged {
            hide_condition(exit);
        }
    }
}
