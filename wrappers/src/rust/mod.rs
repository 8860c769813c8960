//! What cargo runs in place of rustc and rustdoc.
//!
//! Every crate keeps its bitcode inside its ordinary objects. The machine code is what rustc would
//! have made, and the link goes through the same step as a C program's.

mod driver;
pub mod line;
mod version;

pub use version::Rustc;

use anyhow::{Context, Result};
use enzyme_link::options::{self, Options};
use enzyme_process::Pool;
use enzyme_toolchain::Llvm;
use line::RustLine;
use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

pub const RUSTC_COMMAND: &str = "enzyme-rustc";
pub const RUSTDOC_COMMAND: &str = "enzyme-rustdoc";
/// These hold the user's own `RUSTC_WRAPPER` and `RUSTDOC`, which ours run.
pub const INNER_WRAPPER: &str = "ENZYME_RUSTC_WRAPPER";
pub const INNER_RUSTDOC: &str = "ENZYME_RUSTDOC";
/// Changes when our tools do, which makes cargo link again.
pub const BUILD_VARIABLE: &str = "ENZYME_BUILD";

const REQUESTING_CRATE: &str = "enzyme_autodiff";
/// A file with this extension stands beside each crate through which requests can be made.
const MARKER: &str = "enzyme";

/// rustc embeds bitcode in libraries only. This pass does so for the rest, at the same stage.
const EMBED_BY_PASS: &str = "-Cpasses=embed-bitcode";
/// The types of a request's arguments are read from the debug information.
const TYPES: &str = "-Cdebuginfo=2";

pub fn rustc(pool: Pool) -> Result<ExitStatus> {
    let mut arguments = std::env::args_os();
    let (name, arguments): (_, Vec<_>) =
        (arguments.next().unwrap_or_default(), arguments.collect());
    if !Path::new(&name).ends_with(RUSTC_COMMAND) {
        return driver::link(&name, arguments, pool);
    }
    let inner = std::env::var_os(INNER_WRAPPER).filter(|inner| !inner.is_empty());
    let words: Vec<_> = inner.iter().chain(&arguments).collect();
    let (program, rest) = words.split_first().context("usage: enzyme-rustc RUSTC ARGUMENTS")?;
    let (mut command, line) = (Command::new(program), RustLine::parse(&arguments)?);
    command.args(rest);
    let makes_code = line.lists("--emit", "link") && line.value("--print").is_none();
    let Some(marker) = line.output("lib", &format!(".{MARKER}")).filter(|_| makes_code) else {
        return replace_with(command);
    };

    let is_named = |name: &str| {
        line.value("--crate-name")
            .is_some_and(|own| own.as_encoded_bytes().starts_with(name.as_bytes()))
    };
    let is_requesting_crate =
        line.value("--crate-name").is_some_and(|name| name == REQUESTING_CRATE);
    if is_requesting_crate {
        // The variables of `cargo enzyme env` may outlive the rustc that they were made for.
        let llvm = Llvm::find(Options::from_environment()?.llvm.as_deref())?;
        Rustc::ask(&arguments[0])?.check(llvm)?;
    }
    let may_request = is_requesting_crate || may_request(&line);
    let is_type = |kinds: &[&str]| kinds.iter().any(|kind| line.lists("--crate-type", kind));
    if !may_request && (is_type(&["proc-macro"]) || is_named("build_script_")) {
        return replace_with(command);
    }
    let is_library = is_type(&["lib", "rlib"]) && line.value("--test").is_none();
    if may_request && is_library {
        fs_err::write(marker, "")?;
    }
    command.args(compiling_arguments(&line, is_library, may_request));
    if is_library && !is_type(&["cdylib", "dylib", "staticlib"]) {
        return replace_with(command);
    }

    let options = Options::from_environment()?;
    command.args(options.explain.then_some("--force-warn=linker-messages"));
    let dependencies = line.output("", ".d").unwrap_or_default();
    driver::intercept(&mut command, &line, &dependencies.with_file_name("enzyme-linker"))?;
    let status = enzyme_process::run(&mut command)?;
    if status.success() {
        if let Some(archive) = line.output("lib", ".a").filter(|_| is_type(&["staticlib"])) {
            enzyme_link::complete_archive(&archive, &options, pool)?;
        }
        if line.lists("--emit", "dep-info") {
            record_settings(&dependencies)?;
        }
    }
    Ok(status)
}

/// rustdoc compiles doctests without cargo's wrapper.
pub fn rustdoc() -> Result<ExitStatus> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let line = RustLine::parse(&arguments)?;
    let mut command = Command::new(std::env::var_os(INNER_RUSTDOC).unwrap_or("rustdoc".into()));
    command.args(&arguments);
    if line.value("--test").is_none() {
        return replace_with(command);
    }
    let directory = tempfile::tempdir()?;
    command.args(compiling_arguments(&line, false, may_request(&line)));
    driver::intercept(&mut command, &line, directory.path())?;
    enzyme_process::run(&mut command)
}

fn replace_with(mut command: Command) -> Result<ExitStatus> {
    Err(command.exec()).with_context(|| format!("cannot run {}", command.get_program().display()))
}

fn may_request(line: &RustLine) -> bool {
    line.dependencies().any(|file| file.with_extension(MARKER).exists())
}

fn compiling_arguments(line: &RustLine, is_library: bool, may_request: bool) -> Vec<&'static str> {
    let mut added = Vec::new();
    if may_request {
        added.push(TYPES);
    } else if !line.is_on("debuginfo") && line.value("-g").is_none() {
        added.push("-Cdebuginfo=line-tables-only");
    }
    if may_request && line.is_on("lto") {
        // rustc's own LTO would leave the link step one optimised object.
        added.extend(["-Clto=off", "-Clinker-plugin-lto"]);
    } else if is_library {
        added.push("-Cembed-bitcode=yes");
    } else if !line.is_on("lto") && !line.is_on("linker-plugin-lto") {
        added.push(EMBED_BY_PASS);
    }
    added
}

/// Cargo builds a crate again when a variable that its dependency file names has changed.
fn record_settings(dependencies: &Path) -> Result<()> {
    let mut file = fs_err::OpenOptions::new().append(true).open(dependencies)?;
    for name in [options::VARIABLE, BUILD_VARIABLE] {
        let escaped = |value: OsString| {
            value.display().to_string().replace('\\', "\\\\").replace('\n', "\\n")
        };
        let value = std::env::var_os(name).map(|value| format!("={}", escaped(value)));
        writeln!(file, "# env-dep:{name}{}", value.unwrap_or_default())?;
    }
    Ok(())
}
