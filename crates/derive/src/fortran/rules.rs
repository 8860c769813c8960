//! Sends calls of flang's run-time library to the toolchain's `fortran.c`.

use super::names::RUNTIME_PREFIX;
use super::{MADE_BY_FLANG, derived, descriptors};
use crate::flow::{Flow, externals::DISGUISED};
use crate::llvm::{Linkage, Machine, Module, Type, Value};
use crate::{Refusal, prepare, runtime};
use anyhow::Result;
use enzyme_toolchain::{FortranSupport, Toolchain};

const RULE_PREFIX: &str = "derive_";
/// Marks a call that a rule has left to the library.
const SEEN: &str = "enzyme-fortran-seen";
/// Folds what the rules ask of a descriptor.
const FOLD: &str = "always-inline,function(sroa<modify-cfg>,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg),\
    thinlto-pre-link<O2>,function(gvn,instcombine<no-verify-fixpoint>,lower-constant-intrinsics,simplifycfg)";

/// Brings in the rules that the module has declared. `kinds` says whether it has floats, and doubles.
fn import(module: Module, kinds: [bool; 2], toolchain: &Toolchain) -> Result<()> {
    let rules = Module::read(&bitcode(toolchain)?)?;
    for function in rules.functions() {
        let name = function.name();
        if let Some(name) = name.strip_prefix("enzyme_disguised_") {
            function.set_name(&format!("{DISGUISED}{name}"));
        } else if name.starts_with(RUNTIME_PREFIX) {
            function.callers().into_iter().for_each(|call| call.add_flag(SEEN));
        } else if !function.is_declaration() && !function.is_local() {
            function.set_linkage(Linkage::LLVMLinkOnceODRLinkage);
        }
        if !function.is_declaration() {
            prepare::suit_any_processor(function);
        }
    }
    for (name, is_used) in
        ["enzyme_fortran_uses_float", "enzyme_fortran_uses_double"].into_iter().zip(kinds)
    {
        let fact = rules.declare(name, Type::integer(8));
        fact.set_initializer(Value::integer(8, is_used.into()));
        fact.set_linkage(Linkage::LLVMPrivateLinkage);
    }
    module.absorb(rules)?;
    for function in module
        .defined_functions()
        .into_iter()
        .filter(|function| function.name().starts_with(RULE_PREFIX))
    {
        function.set_linkage(Linkage::LLVMInternalLinkage);
    }
    Ok(())
}

pub fn substitute(module: Module, machine: Machine, toolchain: &Toolchain) -> Result<(), Refusal> {
    let rule_for = |call: Value| {
        let name = call.callee()?.name().strip_prefix(RUNTIME_PREFIX)?.to_owned();
        (!call.has_flag(SEEN) && call.function().has_flag(MADE_BY_FLANG))
            .then(|| (call, format!("{RULE_PREFIX}{name}")))
    };
    let mut calls: Vec<_> = module.instructions().into_iter().filter_map(rule_for).collect();
    if !calls.is_empty() {
        let rules = Module::read_lazily(&bitcode(toolchain)?)?;
        calls.retain(|(call, name)| {
            rules.global(name).is_some_and(|rule| rule.value_type() == call.called_type())
        });
    }
    if calls.is_empty() {
        return Ok(());
    }
    calls
        .into_iter()
        .for_each(|(call, name)| call.set_callee(module.declare(&name, call.called_type())));
    let steps = module.instructions();
    let kinds = [32, 64].map(|bits| {
        steps.iter().any(|step| {
            step.access().map_or(step.ty(), |(_, ty)| ty).scalar().float_bits() == Some(bits)
        })
    });
    // Each round shows the derived types of another level of components.
    let mut types = derived::Types::default();
    loop {
        import(module, kinds, toolchain)?;
        prepare::on_arrival(module, machine)?;
        machine.simplify(module, FOLD)?;
        if !types.resolve_calls(module) {
            break;
        }
    }
    for call in module.calls_of("enzyme_fortran_unknown_type") {
        runtime::stop_at(call, descriptors::UNKNOWN_TYPE);
        call.erase();
    }
    derived::give_up_on_the_rest(module);
    Ok(())
}

fn bitcode(toolchain: &Toolchain) -> Result<Vec<u8>> {
    Ok(fs_err::read(FortranSupport::of(toolchain)?.rules())?)
}

/// An assignment goes through a temporary, unless the analysis shows that its sides cannot overlap.
pub fn decide_overlaps(module: Module, flow: Option<&Flow>) {
    for call in module.calls_of(&format!("{DISGUISED}are_apart")) {
        let (to, from) = (call.operand(0), call.operand(1));
        let are_apart = flow.is_some_and(|flow| {
            let is_shared =
                flow.targets(from).iter().any(|object| flow.targets(to).contains(object));
            to.is_null() || !is_shared && (flow.is_local(to) || flow.is_local(from))
        });
        call.replace_and_erase(Value::integer(1, are_apart.into()));
    }
}
