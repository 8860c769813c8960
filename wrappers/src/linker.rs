//! Finds the linker that a compiler driver would have run.

use crate::command_line::CommandLine;
use crate::{joined, rust};
use anyhow::{Context, Result};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The linker's file name, or its path.
pub fn name(line: &CommandLine) -> OsString {
    let ours = |path: &&OsString| Path::new(path).ends_with(enzyme_link::COMMAND);
    match (line.linker_path.as_ref().filter(|path| !ours(path)), &line.use_linker) {
        (Some(path), _) => path.clone(),
        (None, Some(path)) if Path::new(path).is_absolute() => path.clone(),
        (None, Some(flavour)) if !flavour.is_empty() && flavour != "ld" => joined("ld.", flavour),
        (None, _) => "ld".into(),
    }
}

/// Gives nothing if the user named a linker that does not exist, which is the driver's to report.
pub fn chosen_by(line: &CommandLine, driver: &Path) -> Option<PathBuf> {
    let name = name(line);
    let is_plain = line.toolchain_options.is_empty() && std::env::var_os("COMPILER_PATH").is_none();
    let found = if name.as_bytes().contains(&b'/') {
        name
    } else if is_plain && driver.ends_with("bin/clang") {
        // Asking would take as long as a small link, and the search is simple here.
        let beside_clang = driver.with_file_name(&name);
        if beside_clang.is_file() { beside_clang.into() } else { name }
    } else {
        let mut ask = Command::new(driver);
        let answer = ask
            .args(&line.toolchain_options)
            .arg(joined("-print-prog-name=", name))
            .output()
            .ok()?;
        OsStr::from_bytes(answer.stdout.trim_ascii_end()).into()
    };
    on_path(&found).ok()
}

/// Passes over our own commands, should one be on `PATH` under this name.
pub fn on_path(name: &OsStr) -> Result<PathBuf> {
    let is_ours = |real: PathBuf| {
        [enzyme_link::COMMAND, rust::RUSTC_COMMAND].iter().any(|ours| real.ends_with(ours))
    };
    which::which_all(name)?
        .find(|path| !path.canonicalize().is_ok_and(is_ours))
        .with_context(|| format!("found no {} on PATH", name.display()))
}
