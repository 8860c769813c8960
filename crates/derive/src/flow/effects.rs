//! What calling each function does to derivatives.

use super::externals::{self, Kind};
use super::writes::written_addresses;
use super::{Flow, ObjectId, Owner, calls};
use crate::cfg::returning_blocks;
use crate::graph::closure;
use crate::llvm::{Block, Opcode, Value};
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

/// The objects that need shadows and that a function, or those it calls, can get at.
#[derive(Clone, Default, PartialEq)]
struct Effects {
    written: FxHashSet<ObjectId>,
    uses_globals: bool,
    calls_rule: bool,
    /// Whether a derivative can leave by an exception or a `longjmp`.
    escapes: bool,
}

/// How Enzyme should treat calls of each function.
#[derive(Default)]
pub struct Functions {
    /// No derivative comes out of these, and they leave every shadow as it was.
    pub inert: IndexSet<Value>,
    /// Derivatives may get in or out of these through globals, whatever their arguments are.
    pub using_globals: FxHashSet<Value>,
}

/// Whether a function can return after an exception or a `longjmp`.
fn recovers(function: Value) -> bool {
    let returning = returning_blocks(function);
    function.calls().into_iter().any(|call| {
        externals::is_setjmp(call)
            || call.is(Opcode::LLVMInvoke) && returning.contains(&call.block().successors()[1])
    })
}

impl Flow {
    /// Whether derivatives get out through memory, other than by the `ignored` stores.
    pub fn has_other_outputs(&self, ignored: &[Value]) -> bool {
        let mut instructions = self.instructions();
        instructions.retain(|instruction| !ignored.contains(instruction));
        let effects = self.own_effects(&instructions);
        effects.calls_rule
            || effects.written.iter().any(|&object| self.owner(object) != Owner::Local)
    }

    fn own_effects(&self, instructions: &[Value]) -> Effects {
        let mut effects = Effects::default();
        for &instruction in instructions {
            let is_sink = self.kind(instruction) == Some(Kind::Sink);
            let written = if is_sink { Vec::new() } else { written_addresses(instruction) };
            effects.written.extend(
                written
                    .into_iter()
                    .flat_map(|address| self.targets(address))
                    .filter(|&object| self.needs_shadow(object)),
            );
            let mut constants =
                instruction.operands().into_iter().filter(|operand| operand.is_constant());
            effects.uses_globals |= constants.any(|constant| self.matters(constant));
            // Memory from an external function is shared like a global, for all that we know.
            effects.uses_globals |= self.object(instruction).is_some_and(|object| {
                self.owner(object) == Owner::External && self.needs_shadow(object)
            });
            effects.uses_globals |= instruction.is_call_of(externals::ADOPT_SHADOW);
            effects.calls_rule |= instruction.callee().is_some_and(externals::has_rule);
        }
        effects
    }

    /// Whether code that never returns, and so is not analysed, does more with a derivative than print it.
    fn fails_with_derivative(&self, function: Value) -> bool {
        let (entry, returning) = (function.blocks()[0], returning_blocks(function));
        let onward = |block: Block| {
            let count = if block.terminator().is(Opcode::LLVMInvoke) { 1 } else { usize::MAX };
            block.successors().into_iter().take(count)
        };
        let failing =
            closure([entry], onward).into_iter().filter(|block| !returning.contains(block));
        let only_reports = |step: &Value| {
            step.callee().is_some_and(|callee| {
                callee.is_declaration() && externals::kind(callee) == Kind::Sink
            })
        };
        let mut operands = failing
            .flat_map(Block::instructions)
            .filter(|step| !only_reports(step))
            .flat_map(Value::operands);
        operands.any(|operand| self.matters(operand))
    }

    /// The instructions of the functions that are not inert.
    pub fn differentiated(&self, functions: &Functions) -> Vec<Value> {
        let bodies =
            self.bodies.iter().filter(|&(function, _)| !functions.inert.contains(function));
        bodies.flat_map(|(_, body)| body).copied().collect()
    }

    pub fn summarise_functions(&self) -> Functions {
        let mut effects: FxHashMap<_, _> = self
            .bodies
            .iter()
            .map(|(&function, body)| {
                (
                    function,
                    Effects {
                        escapes: self.fails_with_derivative(function),
                        ..self.own_effects(body)
                    },
                )
            })
            .collect();
        let is_variable_of = |object, function| {
            self.memory.origin(object).is_some_and(|origin| {
                origin.is(Opcode::LLVMAlloca) && origin.function() == function
            })
        };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for function in self.bodies.keys().rev() {
                let mut merged = effects[function].clone();
                for callee in self.callees(*function) {
                    merged.written.extend(&effects[&callee].written);
                    merged.uses_globals |= effects[&callee].uses_globals;
                    merged.calls_rule |= effects[&callee].calls_rule;
                    merged.escapes |= effects[&callee].escapes;
                }
                changed |= effects.insert(*function, merged.clone()) != Some(merged);
            }
        }
        let is_inert = |function: &Value| {
            // In a recursive function, a variable that is written may be the caller's.
            let below = self.called_from(*function);
            let is_own = |&object: &ObjectId| {
                !below.contains(function)
                    && below.iter().chain([function]).any(|&owner| is_variable_of(object, owner))
            };
            let result = self.results.get(function).cloned().unwrap_or_default();
            let catches_derivative = effects[function].escapes && recovers(*function);
            !self.roots.contains(function)
                && !externals::has_rule(*function)
                && !function.name().contains("omp_outlined")
                && !effects[function].calls_rule
                && !catches_derivative
                && !result.is_active
                && !result.targets.keys().any(|&object| self.needs_shadow(object))
                && effects[function].written.iter().all(is_own)
        };
        Functions {
            inert: self.functions().filter(is_inert).collect(),
            using_globals: self
                .functions()
                .filter(|function| effects[function].uses_globals)
                .collect(),
        }
    }

    fn called_from(&self, function: Value) -> FxHashSet<Value> {
        closure(self.callees(function), |callee| self.callees(callee))
    }

    fn callees(&self, function: Value) -> impl Iterator<Item = Value> {
        self.bodies[&function]
            .iter()
            .filter_map(|&call| calls::entered(call))
            .map(|(callee, _)| callee)
    }
}
