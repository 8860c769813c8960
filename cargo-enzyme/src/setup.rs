//! `cargo enzyme setup`.

use anyhow::{Context, Result};
use enzyme_toolchain::{Llvm, Source, Toolchain};
use std::path::Path;

pub fn run(llvm: Option<&Path>, source: Option<&Path>) -> Result<Toolchain> {
    let llvm = Llvm::find(llvm)?;
    let toolchain =
        enzyme_toolchain::install(&llvm, source.map(Source::named).transpose()?.as_ref())?;
    // Until the proof has passed once, every setup repeats it.
    let proved = toolchain.glue().with_extension("proved");
    if !proved.exists() {
        crate::proof::differentiate(&llvm).context("Enzyme was built, but does not work")?;
        fs_err::write(proved, "")?;
    }
    enzyme_config::cmake::install()?;
    eprintln!("Enzyme is ready for the LLVM in {}", llvm.root().display());
    Ok(toolchain)
}
