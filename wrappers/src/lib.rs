//! The commands that stand in for `clang`, `clang++` and the linker.
//!
//! A wrapper adds to the user's arguments and lets clang's driver do the rest. The driver calls
//! `enzyme-ld` as its linker, which is how the link step gets the complete, final line.

pub mod before_setup;
pub mod command_line;
mod compiler;
mod device;
mod flang;
mod linker;
pub mod rust;
pub mod siblings;

use enzyme_link::options::Options;
use enzyme_process::{Pool, exit_like};
pub use enzyme_toolchain::Language;
use std::ffi::{OsStr, OsString};
use std::process::ExitCode;

/// The `main` of `enzyme-cc`, `enzyme-c++` and `enzyme-fc`.
pub fn compiler_main(language: Language) -> ExitCode {
    siblings::complete_installation();
    let arguments = std::env::args_os().skip(1).collect();
    exit_like(siblings::compiler_name(language), compiler::run(language, arguments))
}

pub const LAUNCHER_COMMAND: &str = "enzyme-launch";

/// The `main` of `enzyme-launch`.
pub fn launcher_main() -> ExitCode {
    exit_like(LAUNCHER_COMMAND, compiler::launch(std::env::args_os().skip(1).collect()))
}

/// The `main` of `enzyme-rustc`.
pub fn rustc_main() -> ExitCode {
    exit_like(rust::RUSTC_COMMAND, rust::rustc(Pool::from_environment()))
}

/// The `main` of `enzyme-rustdoc`.
pub fn rustdoc_main() -> ExitCode {
    exit_like(rust::RUSTDOC_COMMAND, rust::rustdoc())
}

/// The `main` of `enzyme-ld`.
pub fn linker_main() -> ExitCode {
    let pool = Pool::from_environment();
    let link = || {
        let mut arguments = std::env::args_os().skip(1).collect();
        let options = Options::take(&mut arguments)?;
        if std::env::args_os()
            .next()
            .is_some_and(|name| std::path::Path::new(&name).ends_with(device::CUDA_LINKER))
        {
            return device::link_cuda(arguments, &options, pool);
        }
        let linker = options.linker.clone().map_or_else(|| linker::on_path("ld".as_ref()), Ok)?;
        enzyme_link::link(&linker, arguments, &options, pool)
    };
    exit_like(enzyme_link::COMMAND, link())
}

pub fn joined(option: &str, value: impl AsRef<OsStr>) -> OsString {
    [option.as_ref(), value.as_ref()].into_iter().collect()
}
