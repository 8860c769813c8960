//! Enzyme's rules for BLAS lose derivatives or crash on ordinary calls. Calls go to the loops in the
//! toolchain's `blas.c` instead, and a routine that is not there has no derivative.

use super::activity::mark_constant_block;
use super::library::{self, RULE_PREFIX};
use crate::flow::{Flow, ObjectId};
use crate::llvm::{Builder, Module, Opcode, Type, Value};
use crate::rust;
use anyhow::Result;
use std::path::Path;

/// Enzyme acts on these, for each kind of number, whether or not it has their code.
const KNOWN_TO_ENZYME: &str = "axpy copy dot gemm gemv getrf getri getrs lacpy nrm2 potrf potrs scal \
    spmv symm symv syr2k syrk trmm trmv trsv trtrs";
const COLUMN_MAJOR: u64 = 102;
/// Marks the allocation of an operand's copy, which is filled, read and freed in that order.
const COPY: &str = "enzyme-operand";

#[derive(Clone, Copy, PartialEq)]
enum Interface {
    C,
    /// Passes everything by reference. Its integers have this many bits.
    Fortran(u32),
    Other,
}

/// A symbol without what its interface adds, such as `dgemm`.
fn parse(symbol: &str) -> (&str, Interface) {
    let without = |name, suffixes: &[&str]| {
        suffixes.iter().find_map(|suffix| str::strip_suffix(name, suffix))
    };
    if let Some(name) = symbol.strip_prefix("cublas") {
        let name = name.trim_start_matches('_');
        return (without(name, &["_v2_64", "_v2", "_64"]).unwrap_or(name), Interface::Other);
    }
    let name = symbol.strip_prefix("cblas_").unwrap_or(symbol);
    let (name, interface) = match (without(name, &["_64_", "64_"]), without(name, &["_"])) {
        (Some(name), _) => (name, Interface::Fortran(64)),
        (_, Some(name)) => (name, Interface::Fortran(32)),
        _ => (name, Interface::Other),
    };
    (name, if symbol.starts_with("cblas_") { Interface::C } else { interface })
}

pub fn is_known_to_enzyme(symbol: &str) -> bool {
    let routine = parse(symbol).0.strip_prefix(|kind| "sdczSDCZ".contains(kind));
    KNOWN_TO_ENZYME.split_whitespace().any(|known| Some(known) == routine)
}

fn wanted_rule(call: Value) -> Option<(String, Interface)> {
    let symbol = library::callee_without_rule(call)?.name();
    let (name, interface) =
        rust::names::ruled(&symbol).map_or(parse(&symbol), |name| (name, Interface::C));
    (interface != Interface::Other && name.starts_with(['s', 'd']))
        .then(|| (format!("{RULE_PREFIX}blas_{name}"), interface))
}

/// The call's arguments as the rule takes them, if they fit.
fn arguments_for(rule: Value, call: Value, interface: Interface) -> Option<Vec<Value>> {
    let (option, builder) = (Type::integer(8), Builder::before(call));
    let wanted: Vec<_> = rule.parameters().into_iter().map(Value::ty).collect();
    let lacks_layout = interface != Interface::C && wanted[0] == option;
    let (wanted, given) = (&wanted[usize::from(lacks_layout)..], call.arguments());
    // Fortran adds the length of each option at the end.
    (call.ty() == rule.value_type().result() && given.len() >= wanted.len()).then_some(())?;
    let convert = |(&ty, argument): (&Type, Value)| {
        let value = match interface {
            Interface::Fortran(bits) if !ty.is_pointer() => {
                let stored = if ty.is_float() || ty == option { ty } else { Type::integer(bits) };
                argument.ty().is_pointer().then(|| builder.load(stored, argument))?
            }
            _ => argument,
        };
        let is_resized = ty.is_integer() && value.ty().is_integer();
        if is_resized {
            Some(builder.resize(value, ty))
        } else {
            (value.ty() == ty).then_some(value)
        }
    };
    let layout = lacks_layout.then(|| Some(Value::integer(8, COLUMN_MAJOR)));
    layout.into_iter().chain(wanted.iter().zip(given).map(convert)).collect()
}

pub fn is_copy(allocation: Value) -> bool {
    allocation.is_call() && allocation.has_flag(COPY)
}

/// Has Enzyme keep each copy until the reverse sweep, and read it again there.
pub fn keep_copies(flow: &Flow) {
    let is_kept = |&object: &ObjectId| flow.origin(object).is_some_and(is_copy);
    for step in flow.instructions() {
        if is_copy(step) && !flow.matters(step) {
            mark_constant_block(step);
        } else if step.is(Opcode::LLVMLoad) {
            let targets = flow.targets(step.operand(0));
            if !targets.is_empty() && targets.iter().all(is_kept) {
                super::unchanging::mark_load(step);
            }
        }
    }
}

/// Leaves them as ordinary blocks, for forward mode and for a derivative of this derivative.
pub fn forget_copies(module: Module) {
    module.calls_of("malloc").for_each(|call| call.remove_flag(COPY));
}

/// Gives the routines that were replaced.
pub fn substitute(module: Module, rules_file: &Path) -> Result<Vec<String>> {
    let calls = library::differentiable_instructions(module);
    let mut wanted: Vec<_> = calls.filter_map(|call| Some((call, wanted_rule(call)?))).collect();
    let used =
        library::import(module, wanted.iter().map(|(_, (name, _))| name.clone()), rules_file)?;
    wanted.retain(|(_, (name, _))| used.contains(name));
    let in_rules = used.iter().flat_map(|name| module.declare(name, Type::void()).calls());
    in_rules.filter(|call| call.is_call_of("malloc")).for_each(|call| call.add_flag(COPY));
    let mut replaced = indexmap::IndexSet::new();
    for (call, (name, interface)) in wanted {
        let (call, rule) = (call.without_landing_pad(), module.declare(&name, Type::void()));
        if let Some(arguments) = arguments_for(rule, call, interface) {
            replaced.insert(crate::names::readable(&call.called_value().name()));
            library::call_rule(call, rule, arguments).map(Value::inline);
        }
    }
    Ok(replaced.into_iter().collect())
}
