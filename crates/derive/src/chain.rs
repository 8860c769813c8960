//! The chain of calls from a request down to an instruction, inlined calls included.

use crate::llvm::{Module, Value};
use crate::names::{SITE_PREFIX, original};
use crate::problem::Frame;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// The frames from an instruction's own function inwards.
pub fn frames(instruction: Value) -> Vec<Frame> {
    let locations = std::iter::successors(instruction.location(), |location| location.inlined_at());
    let mut frames: Vec<_> = locations
        .map(|location| Frame { symbol: location.symbol(), position: location.position() })
        .collect();
    if frames.is_empty() {
        let symbol = original(&instruction.function().name()).to_owned();
        frames.push(Frame { symbol, position: None });
    }
    frames.reverse();
    frames
}

/// For each function, the call by which the shortest path from a site reaches it.
pub struct Chains(FxHashMap<String, (String, Vec<Frame>)>);

impl Chains {
    pub fn of(module: Module) -> Self {
        let mut reached = FxHashMap::default();
        let mut queue: VecDeque<_> = module.defined_functions().into();
        queue.retain(|function| function.name().starts_with(SITE_PREFIX));
        while let Some(function) = queue.pop_front() {
            for call in function.calls() {
                for callee in call.operands().into_iter().filter(|operand| operand.is_function()) {
                    reached.entry(callee.name()).or_insert_with(|| {
                        queue.push_back(callee);
                        (function.name(), frames(call))
                    });
                }
            }
        }
        Self(reached)
    }

    /// The frames that lead to a function, without its own.
    pub fn to_function(&self, name: &str) -> Vec<Frame> {
        // Enzyme works on copies, whose names it makes by adding prefixes.
        let mut suffixes = name.char_indices().map(|(start, _)| &name[start..]);
        let first = suffixes.find_map(|suffix| self.0.get(suffix));
        let steps: Vec<_> =
            std::iter::successors(first, |(caller, _)| self.0.get(caller)).collect();
        steps.into_iter().rev().flat_map(|(_, frames)| frames.clone()).collect()
    }

    pub fn to(&self, instruction: Value) -> Vec<Frame> {
        [self.to_function(&instruction.function().name()), frames(instruction)].concat()
    }
}
