//! Enzyme differentiates a function again for each set of constants that it is called with, and the
//! results differ in nothing.

use super::loops::hidden_zero;
use crate::flow::{Flow, Functions};
use crate::llvm::{Builder, Opcode, Value};

/// In instructions. For a smaller function, what Enzyme learns of types may be worth more.
const LEAST_SIZE: usize = 200;

/// Each large function with several callers, and the index of each of its plain integer parameters.
pub fn plan(flow: &Flow, functions: &Functions) -> Vec<(Value, usize)> {
    let is_costly = |function: &Value| {
        !functions.inert.contains(function)
            && function.callers().len() > 1
            && function.instructions().len() >= LEAST_SIZE
    };
    let integers = |function: Value| {
        let is_plain =
            |parameter: Value| parameter.ty().integer_bits().is_some() && !flow.matters(parameter);
        let parameters = function.parameters().into_iter().enumerate();
        parameters
            .filter(move |&(_, parameter)| is_plain(parameter))
            .map(move |(index, _)| (function, index))
    };
    flow.functions().filter(is_costly).flat_map(integers).collect()
}

pub fn hide_arguments(plan: Vec<(Value, usize)>) {
    for (function, index) in plan {
        for call in function
            .callers()
            .into_iter()
            .filter(|call| call.called_type() == function.value_type())
        {
            let (argument, zero) = (call.operand(index), hidden_zero(call.function(), 0));
            let builder = Builder::before(call);
            let hidden =
                builder.arithmetic(Opcode::LLVMAdd, argument, builder.resize(zero, argument.ty()));
            hidden.set_metadata("enzyme_inactive", &[]);
            call.set_operand(index, hidden);
        }
    }
}
