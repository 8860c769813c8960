//! `cargo enzyme doctor`.

use anyhow::{Context, Result, anyhow, bail};
use enzyme_toolchain::{Language, Llvm, SETUP_COMMAND, Toolchain};
use enzyme_wrappers::{rust, siblings};
use std::path::Path;

/// Prints one line of the report, and says whether it is good.
fn show(what: &str, finding: Result<String>) -> bool {
    match &finding {
        Ok(detail) => println!("ok       {what}: {detail}"),
        Err(error) => println!("missing  {what}: {error:#}"),
    }
    finding.is_ok()
}

fn shown(path: impl AsRef<Path>) -> String {
    path.as_ref().display().to_string()
}

pub fn run(llvm: Option<&Path>) -> Result<()> {
    let mut fixes = Vec::new();
    let found = Llvm::find(llvm);
    let llvm = found.as_ref().ok().cloned();
    show("LLVM", found.map(|llvm| shown(llvm.root())));
    let requirements = enzyme_toolchain::requirements(llvm.as_ref());
    for requirement in &requirements {
        show(requirement.what, requirement.found.as_ref().map(shown).context("not found"));
    }
    fixes.extend(enzyme_toolchain::install_command(&requirements));

    for command in [
        siblings::compiler_name(Language::C),
        siblings::compiler_name(Language::Cxx),
        siblings::compiler_name(Language::Fortran),
        enzyme_link::COMMAND,
        enzyme_config::COMMAND,
        enzyme_wrappers::LAUNCHER_COMMAND,
        rust::RUSTC_COMMAND,
        rust::RUSTDOC_COMMAND,
    ] {
        if !show(command, siblings::path(command).map(shown)) {
            fixes.push("cargo install --force --path cargo-enzyme".into());
        }
    }
    let cache = enzyme_toolchain::cache_directory()
        .and_then(|cache| enzyme_toolchain::ensure_private(&cache).map(|()| shown(cache)));
    if !show("cache", cache) {
        fixes.push("export ENZYME_CACHE_DIR=A_DIRECTORY_OF_YOUR_OWN".into());
    }

    let toolchain =
        llvm.as_ref().ok_or_else(|| anyhow!("needs LLVM")).and_then(Toolchain::installed);
    let installed = toolchain.as_ref().ok().cloned();
    let describe = |toolchain: Toolchain| {
        let description = toolchain.description()?;
        Ok(format!(
            "{}, built from {}",
            shown(toolchain.directory()),
            description.lines().next().unwrap_or_default()
        ))
    };
    show("Enzyme", toolchain.and_then(describe));
    match installed {
        Some(toolchain) => {
            if !show(
                "a test derivative",
                crate::proof::differentiate(&toolchain.llvm).map(|()| "right".into()),
            ) {
                fixes.push(format!("rm -r '{}' && {SETUP_COMMAND}", shown(toolchain.directory())));
            }
        }
        None => fixes.push(SETUP_COMMAND.into()),
    }
    fixes.dedup();
    if !fixes.is_empty() {
        bail!("something is missing; to fix it, run\n  {}", fixes.join("\n  "));
    }
    Ok(())
}
