//! Compiles a unit again, so that it calls its sites and shares what derivatives need.

use crate::llvm::{Linkage, Module};
use crate::{Unit, names};
use anyhow::{Context, Result};
use enzyme_toolchain::Llvm;
use std::path::Path;

/// Gives the new object file. `outlined` is the unit's IR with sites, if it has any.
/// `exports` are program-wide names of symbols that the optimiser must keep whole.
pub fn regenerate(
    unit: Unit,
    outlined: Option<&[u8]>,
    exports: &[String],
    llvm: &Llvm,
    scratch: &Path,
) -> Result<Vec<u8>> {
    let replay = unit.replay()?;
    // What rustc left as bitcode stays that.
    let compile = |bitcode: &[u8]| {
        replay
            .as_ref()
            .map_or(Ok(bitcode.to_vec()), |replay| replay.compile(llvm, bitcode, scratch))
    };
    if let (Some(bitcode), []) = (outlined, exports) {
        return compile(bitcode);
    }
    let module = outlined.map_or_else(|| unit.open(), Module::read)?;
    for symbol in exports {
        let name = names::split_qualified(symbol).map_or(symbol.as_str(), |(local, _)| local);
        let global = module
            .global(name)
            .with_context(|| format!("{} has no '{name}' to share", unit.id.0))?;
        if names::split_qualified(symbol).is_some_and(|(_, home)| home.is_in_library()) {
            // An alias of something that may be discarded is not emitted.
            if !global.is_local() && global.is_discardable() {
                global.set_linkage_in_group(Linkage::LLVMWeakODRLinkage);
            }
            module.add_alias(symbol, global);
        } else if global.is_local() {
            module.add_alias(symbol, global).hide();
        } else if global.is_discardable() {
            global.set_linkage_in_group(Linkage::LLVMWeakODRLinkage);
        }
    }
    compile(&module.write())
}
