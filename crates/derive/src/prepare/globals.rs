//! Gives shadows to the global variables that derivatives pass through.
//!
//! A shadow is zero when a request starts: what a global held before is a constant.

use super::adoption::adopt;
use crate::flow::Flow;
use crate::llvm::{Builder, Linkage, Module, Opcode, Type, Value, word};
use crate::names;
use crate::request::Request;
use indexmap::IndexSet;

const OURS: &str = "enzyme.proved";

/// Enzyme does not see a thread-local variable through the intrinsic that locates it.
pub fn use_thread_locals_directly(module: Module) {
    let locators = module
        .functions()
        .into_iter()
        .filter(|function| function.name().starts_with("llvm.threadlocal.address"));
    for call in locators.flat_map(Value::callers) {
        call.replace_and_erase(call.operand(0));
    }
}

/// A constant whose address cannot be compared is copied, so that its unit need not share it.
pub fn copy_constants(module: Module) {
    fn is_only_read(address: Value, seen: &mut IndexSet<Value>) -> bool {
        !seen.insert(address)
            || address.users().into_iter().all(|user| match user.opcode() {
                Some(Opcode::LLVMLoad) => true,
                Some(Opcode::LLVMGetElementPtr | Opcode::LLVMPHI | Opcode::LLVMSelect) => {
                    is_only_read(user, seen)
                }
                _ => crate::types::copies::is_copy(user),
            })
    }
    for variable in module.variables() {
        if variable.linkage() == Linkage::LLVMAvailableExternallyLinkage
            && is_only_read(variable, &mut IndexSet::new())
        {
            variable.set_linkage(Linkage::LLVMPrivateLinkage);
        }
    }
}

/// Returns the names of the variables that got shadows.
pub fn give_shadows(
    module: Module,
    flow: &Flow,
    requests: &[Request],
    width: usize,
) -> Vec<String> {
    let mut variables = module.variables();
    variables.retain(|variable| {
        names::marker(&variable.name()).is_none()
            && ["enzyme_inactive", "enzyme_shadow"]
                .iter()
                .all(|kind| variable.metadata(kind).is_none())
    });
    let (shadowed, others): (Vec<_>, Vec<_>) =
        variables.into_iter().partition(|&variable| flow.matters(variable));
    let size = |variable: &Value| {
        if variable.value_type().is_sized() {
            module.layout().size(variable.value_type())
        } else {
            0
        }
    };
    // A variable that is also reached through an older pointer must have the same shadow both ways.
    let by_address = flow.active_globals().any(|object| flow.origin(object).is_none())
        || shadowed.iter().any(|variable| variable.is_read_only() || size(variable) == 0);

    for &variable in shadowed.iter().chain(&others) {
        variable.set_metadata(OURS, &[]);
        if by_address || !flow.matters(variable) {
            variable.set_metadata("enzyme_inactive", &[]);
        }
    }
    for &variable in &shadowed {
        if by_address {
            adopt_in_each_function(variable, flow);
            continue;
        }
        let shadow = module
            .add_private("enzyme.shadow", Value::zero(variable.value_type().array(width as u64)));
        shadow.copy_thread_locality(variable);
        shadow.set_alignment(variable.alignment().max(16));
        variable.set_metadata("enzyme_shadow", &[shadow]);
        for request in requests {
            Builder::before(request.call).fill_with_zeros(shadow, word(size(&shadow)));
        }
    }
    shadowed.iter().map(|variable| names::readable(&variable.name())).collect()
}

fn adopt_in_each_function(variable: Value, flow: &Flow) {
    variable.expand_constant_users();
    let users: Vec<_> = variable.users().into_iter().filter(|user| user.is_instruction()).collect();
    for function in
        flow.functions().filter(|&function| users.iter().any(|user| user.function() == function))
    {
        let adopted = adopt(&Builder::at_start(function), variable);
        users
            .iter()
            .filter(|user| user.function() == function)
            .for_each(|user| user.replace_operand(variable, adopted));
    }
}

pub fn keep_from_enzyme(variable: Value) {
    if names::marker(&variable.name()).is_none() && variable.metadata("enzyme_inactive").is_none() {
        variable.set_metadata(OURS, &[]);
        variable.set_metadata("enzyme_inactive", &[]);
    }
}

/// Takes back what was proved for one level of a nested request.
pub fn forget(module: Module) {
    for variable in
        module.variables().into_iter().filter(|variable| variable.metadata(OURS).is_some())
    {
        for kind in ["enzyme_inactive", "enzyme_shadow", OURS] {
            variable.remove_metadata(kind);
        }
    }
}

/// Marks data that we add after the analysis.
pub fn inactive_variable(module: Module, name: &str, ty: Type) -> Value {
    let variable = module.global(name).unwrap_or_else(|| module.add_private(name, Value::zero(ty)));
    variable.set_metadata("enzyme_inactive", &[]);
    variable
}
