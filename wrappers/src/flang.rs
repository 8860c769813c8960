//! What flang is given in place of clang's plugin and `-fembed-bitcode`.

use crate::command_line::{Action, CommandLine};
use crate::joined;
use anyhow::Result;
use enzyme_toolchain::{FortranSupport, Llvm, Toolchain};
use std::ffi::OsString;
use std::process::Command;

/// The options with which clang's back end compiles flang's bitcode as flang's would.
fn recorded_options(arguments: &[OsString]) -> String {
    let words = || arguments.iter().filter_map(|argument| argument.to_str());
    let level = match words().rfind(|word| word.starts_with("-O")) {
        None | Some("-O0") => "-O0",
        Some("-O" | "-O1") => "-O1",
        Some("-O3" | "-Ofast") => "-O3 -vectorize-loops -vectorize-slp",
        Some(_) => "-O2 -vectorize-loops -vectorize-slp",
    };
    format!("-cc1 -emit-obj {level} -mrelocation-model pic -pic-level 2 ")
}

pub fn arguments(
    flang: &mut Command,
    llvm: &Llvm,
    line: &CommandLine,
    given: &[OsString],
) -> Result<Vec<OsString>> {
    let support = FortranSupport::of(&Toolchain::installed(llvm)?)?;
    let mut added = vec![joined("-I", support.modules())];
    if line.action != Action::Translate {
        added.push(joined("-fpass-plugin=", support.plugin()));
        added.extend(line.makes_fat_lto_objects.then(|| "-fno-lto".into()));
        flang.env("ENZYME_RECORDED_OPTIONS", recorded_options(given));
    }
    Ok(added)
}
