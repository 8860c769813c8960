//! Finds the linker that clang would have run.

use crate::command_line::CommandLine;
use crate::siblings;
use anyhow::{Context, Result};
use enzyme_toolchain::{Language, Llvm};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Gives nothing if the user named a linker that does not exist, which is clang's to report.
pub fn chosen_by(line: &CommandLine, llvm: &Llvm) -> Option<PathBuf> {
    let ours = |path: &&OsString| Path::new(path).ends_with(enzyme_link::COMMAND);
    let name = match (line.linker_path.as_ref().filter(|path| !ours(path)), &line.use_linker) {
        (Some(path), _) => path.clone(),
        (None, Some(path)) if Path::new(path).is_absolute() => path.clone(),
        (None, Some(flavour)) if !flavour.is_empty() && flavour != "ld" => {
            [OsStr::new("ld."), flavour].into_iter().collect()
        }
        (None, _) => "ld".into(),
    };
    let candidate = if name.as_bytes().contains(&b'/') {
        PathBuf::from(&name)
    } else if line.toolchain_options.is_empty() && std::env::var_os("COMPILER_PATH").is_none() {
        // Asking would take as long as a small link, and the search is simple here.
        let beside_clang = llvm.root().join("bin").join(&name);
        if beside_clang.is_file() { beside_clang } else { return on_path(&name).ok() }
    } else {
        let question: OsString = [OsStr::new("-print-prog-name="), &name].into_iter().collect();
        let answer = Command::new(llvm.compiler(Language::C))
            .args(&line.toolchain_options)
            .arg(question)
            .output()
            .ok()?;
        OsStr::from_bytes(answer.stdout.trim_ascii_end()).into()
    };
    candidate.is_file().then_some(candidate)
}

/// Passes over `enzyme-ld`, should it be on `PATH` under this name.
pub fn on_path(name: &OsStr) -> Result<PathBuf> {
    let ours = siblings::path(enzyme_link::COMMAND)?;
    which::which_all(name)?
        .find(|path| path.canonicalize().is_ok_and(|real| real != ours))
        .with_context(|| format!("found no {} on PATH", name.display()))
}
