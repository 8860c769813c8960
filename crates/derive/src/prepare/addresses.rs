//! Enzyme differentiates every function whose address is stored in active memory, to make a
//! shadow for it. No call goes through a pointer any more, so addresses are disguised as data.

use crate::llvm::{Module, Type, Value};
use crate::slice::{call_positions, is_native};

const DISGUISE: &str = "enzyme.address.";

pub fn hide(module: Module) {
    for function in module.functions().into_iter().filter(|&function| is_native(function)) {
        let users = function.users();
        let calls: Vec<_> = users
            .iter()
            .flat_map(|&user| {
                call_positions(user, function).into_iter().map(move |position| (user, position))
            })
            .collect();
        // A function that uses another has it as its exception personality.
        if calls.len() >= users.len()
            && !users.iter().any(|user| user.is_call() && user.arguments().contains(&function))
            || users.iter().any(|user| user.is_function())
            || function.metadata("enzyme_augment").is_some()
        {
            continue;
        }
        let disguise = module.add(&format!("{DISGUISE}{}", function.name()), Type::integer(8));
        disguise.set_read_only(true);
        disguise.set_metadata("enzyme_inactive", &[]);
        function.replace_uses_with(disguise);
        for (user, position) in calls {
            user.set_operand(position, function);
        }
    }
}

/// The function that `address` is, or is the disguise of.
pub fn function_behind(address: Value) -> Option<Value> {
    let name = address.name();
    let disguised = || name.strip_prefix(DISGUISE).and_then(|name| address.module().global(name));
    address.is_function().then_some(address).or_else(disguised)
}

pub fn reveal(module: Module) {
    for disguise in module.variables() {
        if let Some(name) = disguise.name().strip_prefix(DISGUISE) {
            disguise.replace_uses_with(module.declare(name, Type::void().function(&[])));
            Value::erase(disguise);
        }
    }
}
