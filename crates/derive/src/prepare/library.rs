//! Sends calls of library functions to the rules in the toolchain's `rules.c`.

use crate::flow::externals::{has_rule, memory_kind};
use crate::llvm::{Attribute, Builder, Linkage, Module, Opcode, Place, Type, Value};
use anyhow::Result;
use indexmap::IndexSet;
use std::path::Path;

pub const RULE_PREFIX: &str = "derive_";
pub const CHAIN_PREFIX: &str = "enzyme_chain";
const HELD_PREFIX: &str = "enzyme_held";
const INACTIVE_PREFIX: &str = "enzyme_inactive_";

/// Ends the C library's name for an operation on `ty`.
fn suffix(ty: Type) -> Option<&'static str> {
    Some(match ty.float_bits()? {
        32 => "f",
        64 => "",
        _ => "l",
    })
}

fn c_name(operation: &str, ty: Type) -> Option<String> {
    Some(format!("{RULE_PREFIX}{operation}{}", suffix(ty)?))
}

/// The name of the rule that an instruction would have, and the operands for it.
fn wanted_rule(instruction: Value) -> Option<(String, Vec<Value>)> {
    if instruction.is(Opcode::LLVMFRem) {
        return Some((c_name("fmod", instruction.ty())?, instruction.operands()));
    }
    let name = callee_without_rule(instruction)?.name();
    let arguments = instruction.arguments();
    match name.strip_prefix("llvm.") {
        Some(intrinsic) => {
            Some((c_name(intrinsic.split('.').next()?, arguments.first()?.ty())?, arguments))
        }
        None => Some((format!("{RULE_PREFIX}{name}"), arguments)),
    }
}

/// What an instruction calls, if that has no code here and the user has said nothing about it.
pub fn callee_without_rule(instruction: Value) -> Option<Value> {
    instruction.callee().filter(|&callee| {
        callee.is_declaration()
            && !has_rule(callee)
            && !callee.has_flag("enzyme_inactive")
            && !callee.has_flag("enzyme_math")
    })
}

/// Links in those of `names` that the rules define, and returns them.
pub fn import(
    module: Module,
    names: impl Iterator<Item = String>,
    rules_file: &Path,
) -> Result<IndexSet<String>> {
    let mut names: IndexSet<_> = names.collect();
    if names.is_empty() {
        return Ok(names);
    }
    let rules = Module::read_lazily(&fs_err::read(rules_file)?)?;
    names.retain(|name| rules.global(name).is_some());
    if names.is_empty() {
        return Ok(names);
    }
    for rule in rules.defined_functions() {
        // Linking takes a function of this linkage only if it is referred to.
        rule.set_linkage(Linkage::LLVMLinkOnceODRLinkage);
        rule.materialize()?;
        if names.contains(&rule.name()) {
            module.declare(&rule.name(), rule.value_type());
        }
    }
    let is_from_library = |function: &Value| {
        let name = function.name();
        crate::slice::is_native(*function)
            && !name.starts_with("enzyme_")
            && memory_kind(&name).is_none()
    };
    rules.functions().into_iter().filter(is_from_library).for_each(super::disguise::put_on);
    module.absorb(rules)?;
    Ok(names)
}

pub fn differentiable_instructions(module: Module) -> impl Iterator<Item = Value> {
    let mut functions = module.defined_functions();
    functions.retain(|function| !function.has_flag("enzyme_inactive"));
    functions.into_iter().flat_map(Value::instructions)
}

/// Gives the functions that got a rule.
pub fn substitute(module: Module, rules_file: &Path) -> Result<Vec<String>> {
    let mut wanted: Vec<_> = differentiable_instructions(module)
        .filter_map(|instruction| Some((instruction, wanted_rule(instruction)?)))
        .collect();
    let used = import(module, wanted.iter().map(|(_, (name, _))| name.clone()), rules_file)?;
    wanted.retain(|(_, (name, _))| used.contains(name));
    for (instruction, (name, _)) in wanted {
        // Earlier replacements may have changed the operands.
        let (instruction, rule) =
            (instruction.without_landing_pad(), module.declare(&name, Type::void()));
        let arguments =
            if instruction.is_call() { instruction.arguments() } else { instruction.operands() };
        if let Some(call) = call_rule(instruction, rule, arguments) {
            call.inline();
        }
    }
    module.functions().into_iter().for_each(explain);
    Ok(used.iter().map(|name| name[RULE_PREFIX.len()..].to_owned()).collect())
}

fn call_scaffolding(builder: &Builder, prefix: &str, arguments: &[Value]) -> Value {
    let ty = arguments[0].ty();
    let call =
        builder.call_named(&format!("{prefix}{}", suffix(ty).unwrap_or_default()), ty, arguments);
    super::maths::make_pure(call.called_value());
    explain(call.called_value());
    call
}

/// Has the value of `value`, and its derivative plus `slope` times that of `x`.
pub fn chain(builder: &Builder, x: Value, slope: Value, value: Value) -> Value {
    call_scaffolding(builder, CHAIN_PREFIX, &[x, slope, value])
}

/// Has the value of `x`, and no derivative.
pub fn held(builder: &Builder, x: Value) -> Value {
    call_scaffolding(builder, HELD_PREFIX, &[x])
}

/// Tells Enzyme what the rules' own functions are.
fn explain(function: Value) {
    let name = function.name();
    if let Some(suffix) = name.strip_prefix(CHAIN_PREFIX) {
        // The derivative of a fused multiply-add is the one that `enzyme_chain` should have.
        function.add_attribute(
            Place::Function,
            Attribute::with_text("enzyme_math", &format!("fma{suffix}")),
        );
    } else if name.starts_with(INACTIVE_PREFIX) || name.starts_with(HELD_PREFIX) {
        function.add_flag("enzyme_inactive");
        function.add_flag("nofree");
    }
}

/// Replaces an instruction with a call of its rule, if their types fit.
pub fn call_rule(instruction: Value, rule: Value, mut arguments: Vec<Value>) -> Option<Value> {
    let (builder, parts) = (Builder::before(instruction), instruction.ty().fields());
    let types = |values: &[Value]| values.iter().map(|value| value.ty()).collect::<Vec<_>>();
    if rule.value_type() == instruction.ty().function(&types(&arguments)) {
        let call = builder.call(rule, &arguments);
        call.copy_signature_attributes(rule);
        instruction.replace_and_erase(call);
        return Some(call);
    }
    // An intrinsic returns a pair where the C function writes through pointers.
    let pointers = rule
        .parameters()
        .len()
        .checked_sub(arguments.len())
        .filter(|_| parts.len() == 2 && instruction.called_value().is_intrinsic())?;
    let entry = Builder::before(instruction.function().instructions()[0]);
    let slots: Vec<_> =
        parts[2 - pointers..].iter().map(|&part| (entry.variable(part), part)).collect();
    arguments.extend(slots.iter().map(|&(slot, _)| slot));
    let call = builder.call(rule, &arguments);
    let results = (pointers == 1)
        .then_some(call)
        .into_iter()
        .chain(slots.into_iter().map(|(slot, part)| builder.load(part, slot)));
    let pair = results.enumerate().fold(Value::zero(instruction.ty()), |pair, (index, result)| {
        builder.insert(pair, index, result)
    });
    instruction.replace_and_erase(pair);
    Some(call)
}

/// Once differentiated, `enzyme_chain` and `enzyme_held` are only their last arguments.
pub fn remove_scaffolding(module: Module) {
    let is_scaffolding = |function: &Value| {
        [CHAIN_PREFIX, HELD_PREFIX].iter().any(|prefix| function.name().starts_with(prefix))
    };
    for call in module.functions().into_iter().filter(is_scaffolding).flat_map(Value::callers) {
        call.replace_and_erase(call.operand(call.arguments().len() - 1));
    }
}
