//! Installs the CMake package, and answers its questions.

use crate::flags::for_cmake;
use anyhow::{Context, Result, bail};
use enzyme_toolchain::{Language, Llvm, Toolchain};
use enzyme_wrappers::{LAUNCHER_COMMAND, joined, siblings};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;

const FILES: [(&str, &str); 3] = [
    ("EnzymeConfig.cmake", include_str!("../cmake/EnzymeConfig.cmake")),
    ("EnzymeConfigVersion.cmake", include_str!("../cmake/EnzymeConfigVersion.cmake")),
    ("EnzymeProject.cmake", include_str!("../cmake/EnzymeProject.cmake")),
];

/// A command that sets a variable to a list of words, which stay text whatever is in them.
fn set(name: &str, words: &[impl AsRef<OsStr>]) -> Vec<u8> {
    let list = words.iter().map(|word| for_cmake(word.as_ref())).collect::<Vec<_>>().join(&b';');
    let fence = "=".repeat(list.iter().filter(|&&byte| byte == b'=').count() + 1);
    [format!("set({name} [{fence}[").as_bytes(), &list, format!("]{fence}])\n").as_bytes()].concat()
}

/// Where CMake looks for the package of a program on `PATH`, and a place for when that is read-only.
pub fn directories() -> Result<[PathBuf; 2]> {
    let program = siblings::path(crate::COMMAND)?;
    let prefix = program.ancestors().skip(1).find(|directory| !directory.ends_with("bin"));
    Ok([prefix.unwrap_or(&program), &enzyme_toolchain::home()?]
        .map(|prefix| prefix.join("share/cmake/Enzyme")))
}

/// Writes the package, and gives its directory.
pub fn install() -> Result<PathBuf> {
    let program = siblings::path(crate::COMMAND)?;
    let write = |directory: PathBuf| {
        let installation = [
            set("Enzyme_CONFIG_PROGRAM", &[&program]),
            set("Enzyme_VERSION", &[env!("CARGO_PKG_VERSION")]),
        ];
        crate::write_if_changed(
            &directory.join("EnzymeInstallation.cmake"),
            &installation.concat(),
        )?;
        FILES.iter().try_for_each(|(name, text)| {
            crate::write_if_changed(&directory.join(name), text.as_bytes())
        })?;
        anyhow::Ok(directory)
    };
    let [beside_commands, in_home] = directories()?;
    write(beside_commands).or_else(|_| write(in_home))
}

/// Asking sees through links, compiler caches and our own wrappers.
fn llvm_behind(compiler: &OsStr) -> Option<Llvm> {
    let answer = Command::new(compiler).arg("-print-resource-dir").output().ok()?.stdout;
    let resources = Path::new(OsStr::from_bytes(answer.trim_ascii_end()));
    Llvm::at(resources.ancestors().nth(3)?)
        .filter(|llvm| resources.ends_with(llvm.major().to_string()))
}

/// Checks the project's compilers, each given as `LANGUAGE=PATH`, and gives CMake code that
/// describes their toolchain.
pub fn variables(compilers: &[OsString], chosen: Option<&Path>) -> Result<OsString> {
    let mut llvm: Option<Llvm> = None;
    for compiler in compilers {
        let mut parts = compiler.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        let (language, path) = parts.next().zip(parts.next()).context("expected LANGUAGE=PATH")?;
        match llvm_behind(path).filter(|found| llvm.as_ref().is_none_or(|first| first == found)) {
            Some(found) => llvm = Some(found),
            None => {
                let llvm = llvm.map_or_else(|| Llvm::find(chosen), Ok)?;
                let option = |name, language| {
                    anyhow::Ok(format!(
                        "-DCMAKE_{name}_COMPILER={}",
                        shlex::try_quote(&llvm.compiler(language).to_string_lossy())?
                    ))
                };
                bail!(
                    "the {} compiler is {}, but Enzyme needs the clang {} in {}. Configure again with\n  --fresh {} {}",
                    language.display(),
                    path.display(),
                    llvm.major(),
                    llvm.root().display(),
                    option("C", Language::C)?,
                    option("CXX", Language::Cxx)?
                );
            }
        }
    }
    let llvm = llvm.map_or_else(|| Llvm::find(chosen), Ok)?;
    let toolchain = Toolchain::installed(&llvm)?;
    let launcher =
        [siblings::path(LAUNCHER_COMMAND)?.into(), joined("--enzyme-llvm=", llvm.root())];
    let code = [
        set("Enzyme_LAUNCHER", &launcher),
        set("Enzyme_IDENTITY", &[toolchain.identity()]),
        set("Enzyme_INCLUDE_DIR", &[toolchain.include()]),
        set("Enzyme_LLVM_BINARY_DIR", &[llvm.root()]),
        set("Enzyme_LLVM_DIR", &[llvm.library_directory().join("cmake/llvm")]),
        set("Enzyme_LLVM_VERSION_MAJOR", &[llvm.major().to_string()]),
        set("Enzyme_CLANG_EXE", &[llvm.compiler(Language::C)]),
    ];
    Ok(OsString::from_vec(code.concat()))
}
