//! What setup needs from the system, and the Debian packages that provide it.

use crate::llvm::{Llvm, NEWEST, find_program};
use std::path::PathBuf;

pub struct Requirement {
    pub what: &'static str,
    pub found: Option<PathBuf>,
    package: String,
}

pub fn requirements(llvm: Option<&Llvm>) -> Vec<Requirement> {
    let major = llvm.map_or(NEWEST, Llvm::major);
    let in_llvm = |what, file: &str, package: String| Requirement {
        what,
        found: llvm.map(|llvm| llvm.root().join(file)).filter(|path| path.exists()),
        package,
    };
    let on_path = |what, programs: &[&str], package: &str| Requirement {
        what,
        found: find_program(llvm, programs),
        package: package.to_owned(),
    };
    vec![
        in_llvm("clang", "bin/clang", format!("clang-{major}")),
        in_llvm("lld", "bin/ld.lld", format!("lld-{major}")),
        in_llvm("libLLVM", &format!("lib/libLLVM-{major}.so"), format!("llvm-{major}-dev")),
        in_llvm("LLVM headers", "include/llvm/IR/Module.h", format!("llvm-{major}-dev")),
        in_llvm("Clang headers", "include/clang/AST/Attr.h", format!("libclang-{major}-dev")),
        on_path("CMake", &["cmake"], "cmake"),
        on_path("Ninja or Make", &["ninja", "make"], "ninja-build"),
    ]
}

/// The command that installs what is missing, if anything is.
pub fn install_command(requirements: &[Requirement]) -> Option<String> {
    let missing = requirements.iter().filter(|requirement| requirement.found.is_none());
    let mut packages: Vec<_> = missing.map(|requirement| requirement.package.as_str()).collect();
    packages.dedup();
    // LLVM's CMake package refers to these two without depending on them.
    (!packages.is_empty())
        .then(|| format!("sudo apt-get install {} libzstd-dev zlib1g-dev", packages.join(" ")))
}
