//! A slice may hold the address of a function that is not in the machine code, because rustc or a
//! shared library's linker found no use for it. The derivative then brings its own.

use super::{Slice, is_native};
use crate::Presence;
use crate::llvm::{Linkage, Module};
use anyhow::Result;

/// Gives the definitions, as they are, in a module that joins the slice after Enzyme has run.
pub fn gather(slice: &mut Slice) -> Result<Option<Module>> {
    let mut natives: Option<Module> = None;
    loop {
        let modules = [slice.module].into_iter().chain(natives);
        let wanted = modules
            .flat_map(Module::functions)
            .filter(|&function| is_native(function) && !function.users().is_empty());
        let mut absent: Vec<_> = wanted.map(|function| function.name()).collect();
        absent.retain(|name| {
            natives
                .and_then(|module| module.global(name))
                .is_none_or(|global| global.is_declaration())
                && slice.program.presence(name) == Presence::Absent
        });
        if absent.is_empty() {
            return Ok(natives);
        }
        let module = *natives.get_or_insert_with(|| slice.module.sibling());
        let extracted = slice.extract(&absent, module)?;
        anyhow::ensure!(
            absent.iter().all(|name| extracted.copies.contains_key(name)),
            "cannot find the code of '{}'",
            crate::names::readable(&absent[0])
        );
        for (name, copy) in &extracted.copies {
            let Some(copy) = module.global(copy) else { continue };
            let native = module.declare(name, copy.value_type());
            let is_named = absent.contains(name) && native.is_declaration();
            native.callers().into_iter().for_each(|call| call.set_callee(copy));
            if is_named {
                native.replace_and_erase(copy);
                copy.set_name(name);
            } else {
                copy.set_linkage(Linkage::LLVMInternalLinkage);
            }
        }
        slice.machine.simplify(module, "strip-nonlinetable-debuginfo")?;
    }
}
