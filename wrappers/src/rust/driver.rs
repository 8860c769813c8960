//! Gets between rustc's linker and the native linker.
//!
//! rustc goes by a linker's name to choose its arguments, so we stand in under that very name.

use super::line::RustLine;
use crate::command_line::CommandLine;
use crate::{joined, linker, siblings};
use anyhow::{Context, Result};
use enzyme_link::options::{self, Options};
use enzyme_link::response;
use enzyme_process::Pool;
use enzyme_toolchain::Llvm;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

/// Holds the linker that the user configured.
const CONFIGURED: &str = "ENZYME_RUST_LINKER";
const DEFAULT: &str = "cc";

/// Has `command` link through [`link`], by a name that it makes in `directory`.
pub fn intercept(command: &mut Command, line: &RustLine, directory: &Path) -> Result<()> {
    let configured = line.value("linker");
    let name = configured.and_then(|path| Path::new(path).file_name()).unwrap_or(DEFAULT.as_ref());
    let program = siblings::path(super::RUSTC_COMMAND)?;
    let stand_in = std::path::absolute(directory)?.join(name);
    if !stand_in.read_link().is_ok_and(|target| target == program) {
        fs_err::create_dir_all(directory)?;
        // Other crates may be linking through it.
        let make = |path: &Path| std::os::unix::fs::symlink(&program, path);
        tempfile::Builder::new().make_in(directory, make)?.persist(&stand_in)?;
    }
    match configured {
        Some(linker) => command.env(CONFIGURED, linker).arg(joined("-Clinker=", stand_in)),
        // Naming a linker would turn off rustc's own lld.
        None => {
            let path = std::env::var_os("PATH").unwrap_or_default();
            let directories = stand_in
                .parent()
                .map(PathBuf::from)
                .into_iter()
                .chain(std::env::split_paths(&path));
            command.env_remove(CONFIGURED).env("PATH", std::env::join_paths(directories)?)
        }
    };
    Ok(())
}

/// Does the work of the linker that was called as `name`.
pub fn link(name: &OsStr, mut arguments: Vec<OsString>, pool: Pool) -> Result<ExitStatus> {
    let name = std::env::var_os(CONFIGURED)
        .unwrap_or_else(|| Path::new(name).file_name().unwrap_or(name).into());
    let program = linker::on_path(&name)?;
    let mut options = Options::take(&mut arguments)?;
    let expanded = response::expand(&arguments)?;
    let has = |prefix: &str| {
        expanded.iter().any(|argument| argument.as_bytes().starts_with(prefix.as_bytes()))
    };
    if !has("-Wl,") {
        return match has("--eh-frame-hdr") {
            true => enzyme_link::link(&program, arguments, &options, pool),
            // A procedural macro or a doctest is using the C compiler for something else.
            false => enzyme_process::run(Command::new(program).args(arguments)),
        };
    }

    let line = CommandLine::parse(&expanded);
    let native = match options.linker.clone() {
        Some(chosen) => chosen,
        // The objects are bitcode, some of it written by our LLVM.
        None if has("-Wl,-plugin-opt") => Llvm::find(options.llvm.as_deref())?.tool("ld.lld"),
        None => linker::chosen_by(&line, &program).with_context(|| {
            format!("cannot find the linker that {} would run", program.display())
        })?,
    };
    options.set(joined("--enzyme-linker=", native))?;
    let (ours, directory) = (siblings::path(enzyme_link::COMMAND)?, tempfile::tempdir()?);
    let mut driver = Command::new(program);
    driver.env(options::VARIABLE, options.to_variable()?);
    match linker::name(&line) {
        name if line.linker_path.is_some() || Path::new(&name).is_absolute() => {
            driver.args(arguments).arg(joined("--ld-path=", ours))
        }
        name => {
            std::os::unix::fs::symlink(ours, directory.path().join(name))?;
            driver.arg(joined("-B", directory.path())).args(arguments)
        }
    };
    enzyme_process::run(&mut driver)
}
