//! `enzyme-config`: paths, flags and libraries for build systems.

pub mod cmake;
mod flags;
mod pkg_config;

use anyhow::Result;
use clap::{ArgGroup, Parser};
use enzyme_toolchain::libraries::Linkage;
use enzyme_toolchain::{Llvm, Toolchain};
use flags::Format;
use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};

pub const COMMAND: &str = "enzyme-config";

/// Paths, flags and libraries for build systems.
#[derive(Parser)]
#[command(
    name = COMMAND,
    version,
    arg_required_else_help = true,
    group(ArgGroup::new("flags").multiple(true).conflicts_with("path")),
    group(ArgGroup::new("path")),
    after_help = "Examples:\n  cmake -DEnzyme_DIR=\"$(enzyme-config --cmake-dir)\" ..\n  \
        c++ tool.cpp $(enzyme-config --cxxflags --ldflags --libs --static clangCodeGen)"
)]
pub struct Arguments {
    /// The directory of the CMake package
    #[arg(long, group = "path")]
    cmake_dir: bool,
    /// The directory of the pkg-config files for LLVM and Clang
    #[arg(long, group = "path")]
    pkg_config_dir: bool,
    /// The directory that holds <enzyme/enzyme>
    #[arg(long, group = "path")]
    includedir: bool,
    /// Flags for compiling against LLVM and Clang
    #[arg(long, group = "flags")]
    cxxflags: bool,
    /// Flags for linking against them
    #[arg(long, group = "flags")]
    ldflags: bool,
    /// Every library that the components need, in order
    #[arg(long, group = "flags")]
    libs: bool,
    /// Use static libraries
    #[arg(long = "static", requires = "libs")]
    is_static: bool,
    /// `llvm`, `clang`, a library such as clangCodeGen, or a component of llvm-config
    #[arg(requires = "libs", value_name = "COMPONENT", default_value = "llvm")]
    components: Vec<String>,
    #[arg(long, value_enum, default_value = "shell")]
    format: Format,
    /// An LLVM prefix, or its clang or llvm-config [default: the last one set up]
    #[arg(long, value_name = "PATH")]
    llvm: Option<PathBuf>,
    /// For the CMake package: check these compilers, and print its variables
    #[arg(long, hide = true, group = "path", num_args = 0.., value_name = "LANGUAGE=PATH")]
    cmake_variables: Option<Vec<OsString>>,
}

pub fn main() -> ExitCode {
    enzyme_wrappers::siblings::complete_installation();
    let print = |answer: OsString| {
        std::io::stdout().write_all(&[answer.as_bytes(), b"\n"].concat())?;
        Ok(ExitStatus::default())
    };
    enzyme_process::exit_like(COMMAND, answer(&Arguments::parse()).and_then(print))
}

fn answer(arguments: &Arguments) -> Result<OsString> {
    let llvm = || Llvm::find(arguments.llvm.as_deref());
    if arguments.cmake_dir {
        return Ok(cmake::install()?.into());
    } else if let Some(compilers) = &arguments.cmake_variables {
        return cmake::variables(compilers, arguments.llvm.as_deref());
    } else if arguments.pkg_config_dir {
        return Ok(pkg_config::install(&llvm()?)?.into());
    } else if arguments.includedir {
        return Ok(Toolchain::installed(&llvm()?)?.include().into());
    }
    let (llvm, mut words) = (llvm()?, Vec::new());
    if arguments.cxxflags {
        words.extend(llvm.cxxflags()?);
    }
    if arguments.ldflags {
        words.extend(flags::ldflags(&llvm));
    }
    if arguments.libs {
        let linkage = if arguments.is_static { Linkage::Static } else { Linkage::Shared };
        words.extend(flags::libs(&llvm, linkage, &arguments.components)?);
    }
    arguments.format.write(&words)
}

/// Leaves the file alone if it is right, since build systems go by its time.
fn write_if_changed(path: &Path, contents: &[u8]) -> Result<()> {
    if !fs_err::read(path).is_ok_and(|old| old == contents) {
        let directory = path.parent().unwrap_or(path);
        fs_err::create_dir_all(directory)?;
        let mut file = tempfile::Builder::new()
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))
            .tempfile_in(directory)?;
        file.write_all(contents)?;
        file.persist(path)?;
    }
    Ok(())
}
