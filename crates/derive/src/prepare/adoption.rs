//! Derivatives may be stored in memory that has no shadow: the heap behind a global, or an
//! `enzyme_const` workspace. Enzyme loses them there. Each pointer to such memory is *adopted*,
//! which gives it a shadow from the run-time support.

use super::shadow_rules::{self, ADOPT};
use crate::flow::Flow;
use crate::flow::externals;
use crate::llvm::{Builder, Opcode, Type, Value};
use crate::request::Request;

/// The same pointer, with a shadow for certain.
pub fn adopt(builder: &Builder, pointer: Value) -> Value {
    shadow_rules::call(builder, ADOPT, Type::pointer(), &[pointer])
}

#[derive(Default)]
pub struct Plan {
    results: Vec<Value>,
    /// A call, and the index of one of its arguments.
    arguments: Vec<(Value, usize)>,
    /// A function, and one of its parameters.
    parameters: indexmap::IndexSet<(Value, Value)>,
}

impl Plan {
    pub fn of(flow: &Flow, requests: &[Request]) -> Self {
        let mut plan = Self::default();
        let is_unshadowed = |object| flow.owner(object).lacks_shadow() && flow.needs_shadow(object);
        // The pointers in a shadow of ours start as null.
        let has_blank_pointers = flow.has_pointers_in(is_unshadowed);
        for instruction in flow.instructions() {
            let is_adopted = match instruction.opcode() {
                _ if !instruction.ty().is_pointer() || !flow.matters(instruction) => false,
                Some(Opcode::LLVMLoad) => {
                    has_blank_pointers
                        && flow
                            .targets(instruction)
                            .into_iter()
                            .any(|object| flow.owner(object).lacks_shadow())
                }
                _ => flow.object(instruction).is_some_and(is_unshadowed),
            };
            plan.results.extend(is_adopted.then_some(instruction));
            if needs_every_shadow(instruction, flow) {
                let lacks_one = |argument| {
                    flow.targets(argument).into_iter().any(|object| !flow.needs_shadow(object))
                        || (argument.is_constant() && !flow.matters(argument))
                };
                let arguments = instruction
                    .arguments()
                    .into_iter()
                    .enumerate()
                    .filter(|&(_, argument)| argument.ty().is_pointer() && lacks_one(argument));
                plan.arguments.extend(arguments.map(|(index, _)| (instruction, index)));
            }
        }
        for function in requests.iter().filter_map(|request| request.function()) {
            let parameters = function
                .parameters()
                .into_iter()
                .filter(|&parameter| flow.const_argument(parameter).is_some_and(is_unshadowed));
            plan.parameters.extend(parameters.map(|parameter| (function, parameter)));
        }
        plan
    }

    /// Says whether there was anything to adopt.
    pub fn carry_out(self) -> bool {
        for &(call, index) in &self.arguments {
            call.set_operand(index, adopt(&Builder::before(call), call.operand(index)));
        }
        for &instruction in &self.results {
            instruction.wrap_result(|builder| adopt(builder, instruction));
        }
        for &(function, parameter) in &self.parameters {
            let (users, adopted) =
                (parameter.users(), adopt(&Builder::at_start(function), parameter));
            users.into_iter().for_each(|user| user.replace_operand(parameter, adopted));
        }
        self.arguments.len() + self.results.len() + self.parameters.len() > 0
    }
}

/// Enzyme silently passes over a custom rule if a pointer that the function gets has no shadow.
fn needs_every_shadow(call: Value, flow: &Flow) -> bool {
    match call.callee() {
        Some(callee) if externals::has_rule(callee) => flow.is_given_derivative(call),
        _ if flow.moves_blocks(call) => call
            .arguments()
            .into_iter()
            .any(|argument| argument.ty().is_pointer() && flow.matters(argument)),
        _ => false,
    }
}
