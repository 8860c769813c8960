//! The part of a Rust unit that a slice has used. A unit holds a whole module of the source, so
//! most edits to it leave that part as it was, and the slice need not be taken again.

use super::leftovers::{discard, is_literal};
use crate::llvm::{Linkage, Machine, Module};
use crate::{Unit, names, rust};
use anyhow::Result;

/// Covers the definitions of `symbols`, and the declarations and constants that they use.
pub fn excerpt_digest(unit: Unit, symbols: &[String]) -> Result<blake3::Hash> {
    let module = unit.open_lazily()?;
    let (mut kept, mut linkages) = (Vec::new(), Vec::new());
    for global in symbols.iter().filter_map(|symbol| module.global(names::unqualified(symbol))) {
        global.materialize()?;
        linkages.push(global.linkage());
        kept.push(global);
    }
    for global in module.globals() {
        if kept.contains(&global) {
            global.set_linkage(Linkage::LLVMExternalLinkage);
        } else if is_literal(global) {
            global.set_name("");
        } else {
            discard(module, global);
        }
    }
    for request in rust::take_requests(module) {
        // A request that cannot be read has been refused, and has no digest to match.
        let _ = rust::Boundary::note(request);
    }
    Machine::of(module)?.simplify(module, "globaldce,strip-nonlinetable-debuginfo")?;
    let digest =
        hash_code(blake3::Hasher::new().update(format!("{linkages:?}").as_bytes()), module)
            .finalize();
    module.dispose();
    Ok(digest)
}

/// Leaves out the checksums of source files, which any edit changes.
pub fn hash_code(hasher: &mut blake3::Hasher, module: Module) -> &mut blake3::Hasher {
    for line in module.to_string().lines() {
        let is_file = line.starts_with('!') && line.contains(" = !DIFile(");
        let kept = line
            .rsplit_once(", checksumkind: ")
            .filter(|_| is_file)
            .map_or(line, |(start, _)| start);
        hasher.update(kept.as_bytes()).update(b"\n");
    }
    hasher
}
