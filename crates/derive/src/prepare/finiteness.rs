//! Which numbers must be finite if a function's one result is. Their products need no test for zero.
//!
//! An infinity or a NaN passes through sums and products. A choice, a divisor or memory may lose it.

use super::maths::is_fused;
use super::outputs;
use crate::cfg::returning_blocks;
use crate::flow::Flow;
use crate::llvm::{Block, Opcode, Value};
use crate::request::Request;
use rustc_hash::FxHashSet;

/// Functions that pass an infinity on, and whose slope is finite where their value is.
const SMOOTH: [&str; 3] = ["sin", "cos", "log"];

fn is_among(call: Value, names: &[&str]) -> bool {
    super::maths::name_of(call).is_some_and(|name| names.contains(&name))
}

fn passes_on(user: Value, number: Value) -> bool {
    use Opcode::*;
    match user.opcode() {
        Some(LLVMFAdd | LLVMFSub | LLVMFMul | LLVMFNeg | LLVMFPExt | LLVMFPTrunc) => true,
        Some(LLVMFDiv) => user.operand(0) == number,
        _ => is_fused(user) || is_among(user, &SMOOTH) || is_among(user, &["sqrt"]),
    }
}

pub struct Finite(FxHashSet<Value>);

impl Finite {
    /// If there is one request, for the gradient of one number. With several results, the infinite
    /// one may be of no interest.
    pub fn of(flow: &Flow, requests: &[Request]) -> Option<Self> {
        let root = outputs::sole_root(requests)?;
        let (stores, result) = (outputs::last_stores(root, flow), root.value_type().result());
        let results = match stores[..] {
            [] if result.is_float() => root.returns().collect(),
            [store] if result.is_void() => vec![store],
            _ => return None,
        };
        (!flow.has_other_outputs(&stores)).then(|| Self::in_function(root, &results))
    }

    /// `results` are the instructions that give out the function's number.
    fn in_function(function: Value, results: &[Value]) -> Self {
        let (mut numbers, returning) = (function.instructions(), returning_blocks(function));
        numbers.extend(function.parameters());
        numbers.retain(|number| number.ty().is_float());
        let mut finite = Self(numbers.iter().copied().collect());
        loop {
            let before = finite.0.len();
            for &number in numbers.iter().rev() {
                let start =
                    if number.is_instruction() { number.block() } else { function.blocks()[0] };
                if finite.0.contains(&number)
                    && !finite.always_counts(number, start, results, &returning)
                {
                    finite.0.remove(&number);
                }
            }
            if finite.0.len() == before {
                return finite;
            }
        }
    }

    /// Whether every way from a number to a return passes it on to one that must be finite.
    fn always_counts(
        &self,
        number: Value,
        start: Block,
        results: &[Value],
        returning: &FxHashSet<Block>,
    ) -> bool {
        let (mut blocks, mut edges) = (FxHashSet::default(), FxHashSet::default());
        for user in number
            .users()
            .into_iter()
            .filter(|user| self.0.contains(user) || results.contains(user))
        {
            if user.is(Opcode::LLVMPHI) {
                let incoming = user.incoming().into_iter().filter(|&(value, _)| value == number);
                edges.extend(incoming.map(|(_, from)| (from, user.block())));
            } else if results.contains(&user) || passes_on(user, number) {
                blocks.insert(user.block());
            }
        }
        let mut pending = vec![start];
        while let Some(block) = pending.pop() {
            if blocks.insert(block) && returning.contains(&block) {
                let mut next = block.successors();
                next.retain(|&next| !edges.contains(&(block, next)));
                if block.terminator().is(Opcode::LLVMRet) || next.contains(&start) {
                    return false;
                }
                pending.extend(next);
            }
        }
        true
    }

    fn holds(&self, number: Value) -> bool {
        let is_multiple = || {
            number.is(Opcode::LLVMFMul)
                && number.operand(1).as_number().is_some_and(f64::is_finite)
                && self.0.contains(&number.operand(0))
        };
        self.0.contains(&number) || number.as_number().is_some_and(f64::is_finite) || is_multiple()
    }

    pub fn has_finite_slopes(&self, step: Value) -> bool {
        if step.is(Opcode::LLVMFMul) || is_fused(step) {
            self.holds(step.operand(0)) && self.holds(step.operand(1))
        } else {
            self.0.contains(&step) && (step.is(Opcode::LLVMFDiv) || is_among(step, &SMOOTH))
        }
    }
}
