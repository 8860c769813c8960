//! A problem that Enzyme has met, where it is, and what may cure it.

use crate::chain::Chains;
use crate::llvm::{Module, Value, word};
use crate::names;
use crate::problem::Problem;
use serde::{Deserialize, Serialize};

const NUMBER: &str = "enzyme.number";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Remedy {
    RuntimeActivity,
    MoreTypes,
    /// Types may hold only on some paths, as in a union or a tagged node.
    LocalTypes,
    /// Enzyme has crashed or tripped over itself, most likely for lack of a trip count or of a type.
    Any,
    None,
}

#[derive(Serialize, Deserialize)]
pub struct Finding {
    pub problem: Problem,
    pub remedy: Remedy,
    /// The index that [`number_instructions`] gave it.
    pub instruction: Option<usize>,
    pub callee: Option<String>,
}

impl Finding {
    pub fn nowhere(problem: Problem, remedy: Remedy) -> Self {
        Self { problem, remedy, instruction: None, callee: None }
    }

    pub fn at(instruction: Value, problem: Problem, chains: &Chains) -> Self {
        Self {
            problem: problem.within(chains.to(instruction)),
            remedy: Remedy::None,
            instruction: instruction
                .metadata(NUMBER)
                .and_then(|node| node.node_operand(0)?.as_integer()?.try_into().ok()),
            callee: instruction
                .callee()
                .map(|callee| names::unqualified(&callee.name()).to_owned()),
        }
    }
}

/// Lets a finding in Enzyme's copy of a function name the instruction in ours.
pub fn number_instructions(module: Module) -> Vec<Value> {
    let mut instructions = module.instructions();
    instructions.retain(|instruction| instruction.is_call() || instruction.access().is_some());
    for (index, instruction) in (0..).zip(&instructions) {
        instruction.set_metadata(NUMBER, &[word(index)]);
    }
    instructions
}

pub fn forget_numbers(module: Module) {
    module.instructions().into_iter().for_each(|instruction| instruction.remove_metadata(NUMBER));
}
