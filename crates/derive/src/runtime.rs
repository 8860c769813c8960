//! Calls into the run-time support.

use crate::llvm::{Builder, Module, Type, Value};

/// Calls a function of the run-time support.
pub fn call(builder: &Builder, name: &str, result: Type, arguments: &[Value]) -> Value {
    let call =
        builder.call_named(&format!("{}{name}", enzyme_runtime::SYMBOL_PREFIX), result, arguments);
    call.called_value().hide();
    call
}

/// Ends the builder's block by stopping the program with a message.
pub fn stop(builder: &Builder, module: Module, message: &str) -> Value {
    let call = call(builder, "stop", Type::void(), &[module.add_string(message)]);
    for flag in ["noreturn", "cold", "nofree", "enzyme_inactive"] {
        call.called_value().add_flag(flag);
    }
    builder.unreachable();
    call
}

/// Stops the program where it would have run `instruction`, which stays behind as dead code.
pub fn stop_at(instruction: Value, message: &str) {
    let block = instruction.block();
    instruction.split_block();
    let branch = block.terminator();
    stop(&Builder::before(branch), block.function().module(), message);
    branch.erase();
}

/// Stops the program before `instruction` if `condition` holds.
pub fn stop_if(condition: Value, instruction: Value, message: &str) {
    stop(&Builder::instead_of(instruction, condition), instruction.function().module(), message);
}
