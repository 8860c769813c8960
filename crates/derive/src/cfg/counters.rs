//! Integers that count a loop's iterations.

use super::Cycle;
use crate::graph::closure;
use crate::llvm::{Opcode, Predicate, Value};

impl Cycle {
    /// What `sum` adds one to. LLVM may have put a copy of the addition on each way into a join.
    fn one_less(&self, sum: Value) -> Option<Value> {
        let is_join = |value: &Value| value.is(Opcode::LLVMPHI) && value.block() != self.header;
        let joined = closure([sum], |sum| if is_join(&sum) { sum.operands() } else { Vec::new() });
        let mut bases = joined.into_iter().filter(|sum| !is_join(sum)).map(|sum| {
            (sum.is(Opcode::LLVMAdd) && sum.operand(1).as_integer() == Some(1))
                .then(|| sum.operand(0))
        });
        let first = bases.next()?;
        first.filter(|_| bases.all(|base| base == first))
    }

    /// If `value` counts the iterations, its first value.
    pub fn counts_from(&self, value: Value) -> Option<i64> {
        let phi = self.one_less(value).unwrap_or(value);
        (phi.is(Opcode::LLVMPHI) && phi.block() == self.header).then_some(())?;
        let (inside, outside): (Vec<_>, Vec<_>) =
            phi.incoming().into_iter().partition(|(_, from)| self.body.contains(from));
        let [(first, _)] = outside[..] else { return None };
        inside.iter().all(|&(next, _)| self.one_less(next) == Some(phi)).then_some(())?;
        first.as_integer()?.checked_add((phi != value).into())
    }

    /// If `counter` is a word that counts the iterations, and the loop ends only when its next value
    /// is a certain one, that value.
    pub fn limit_of(&self, counter: Value) -> Option<Value> {
        let [exit] = self.exits()[..] else { return None };
        let test = exit.operand(0);
        (counter.ty().integer_bits() == Some(64)
            && self.counts_from(counter)? >= 0
            && test.is(Opcode::LLVMICmp)
            && test.predicate() == Predicate::LLVMIntEQ
            && self.one_less(test.operand(0)) == Some(counter)
            && self.latches().eq([exit.block()])
            && exit.block().successors()[1] == self.header
            && !self.defines(test.operand(1)))
        .then(|| test.operand(1))
    }
}
