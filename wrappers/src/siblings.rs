//! Our commands are installed side by side, and find each other that way.

use anyhow::{Result, ensure};
use enzyme_toolchain::Language;
use std::path::{Path, PathBuf};

/// Cargo cannot build a program with `+` in its name, so `enzyme-c++` is a link to this one.
const CXX_PROGRAM: &str = "enzyme-cxx";

pub fn compiler_name(language: Language) -> &'static str {
    match language {
        Language::C => "enzyme-cc",
        Language::Cxx => "enzyme-c++",
        Language::Fortran => "enzyme-fc",
    }
}

pub fn is_compiler(program: &Path) -> bool {
    let real = which::which(program).ok().and_then(|path| path.canonicalize().ok());
    real.is_some_and(|real| {
        [compiler_name(Language::C), CXX_PROGRAM].iter().any(|name| real.ends_with(name))
    })
}

pub fn path(name: &str) -> Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name(name);
    ensure!(path.is_file(), "{} is missing; install cargo-enzyme again", path.display());
    Ok(path)
}

/// Makes the `enzyme-c++` link if it is missing. `cargo enzyme doctor` reports a failure.
pub fn complete_installation() {
    if let Ok(program) = path(CXX_PROGRAM) {
        let _ = std::os::unix::fs::symlink(
            CXX_PROGRAM,
            program.with_file_name(compiler_name(Language::Cxx)),
        );
    }
}
