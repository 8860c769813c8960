//! Gives shadows to the variables that derivatives pass through.

use crate::llvm::{Builder, Linkage, Module, Opcode, Type, Value};
use crate::names;
use crate::request::Request;
use crate::signature::Signature;

fn is_only_read(address: Value) -> bool {
    address.users().into_iter().all(|user| match user.opcode() {
        Some(Opcode::LLVMLoad) => true,
        Some(Opcode::LLVMGetElementPtr) => is_only_read(user),
        _ => false,
    })
}

pub fn prepare(module: Module, requests: &[Request]) {
    let width = |request: &Request| {
        Some(request.arguments(&Signature::of(request.function()?)).ok()?.width)
    };
    let width = requests.iter().filter_map(width).max().unwrap_or(1);
    for variable in
        module.variables().into_iter().filter(|variable| names::marker(&variable.name()).is_none())
    {
        let ty = variable.value_type();
        if variable.is_read_only() && is_only_read(variable) && !variable.is_declaration() {
            variable.set_linkage(Linkage::LLVMPrivateLinkage);
        }
        if variable.is_read_only() || is_only_read(variable) || !ty.contains(Type::is_float) {
            variable.set_metadata("enzyme_inactive", &[]);
        } else if !ty.contains(Type::is_pointer) {
            let shadow = module.add_private("shadow", Value::zero(ty.array(width as u64)));
            variable.set_metadata("enzyme_shadow", &[shadow]);
            for request in requests {
                Builder::before(request.call)
                    .zero_memory(shadow, module.layout().size(shadow.value_type()));
            }
        }
    }
}
