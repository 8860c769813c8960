//! `cargo enzyme build`, its relatives, and `cargo enzyme env`.

use crate::environment::{self, Variables};
use anyhow::{Context, Result};
use cargo_config2::Config;
use enzyme_link::options::{self, Options};
use enzyme_toolchain::{LLVM_MAJORS, Llvm, Toolchain};
use enzyme_wrappers::{joined, rust::Rustc};
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;

pub const VERBS: [&str; 6] = ["build", "run", "test", "bench", "nextest", "install"];

/// The toolchain that fits the rustc in use. `options` then name it.
fn toolchain(config: &Config, options: &mut Options) -> Result<Toolchain> {
    let rustc = || Rustc::ask(config.build.rustc.as_deref().unwrap_or("rustc".as_ref()).as_ref());
    let usual = Llvm::find(options.llvm.as_deref());
    let usual_root = usual.as_ref().ok().map(|llvm| llvm.root().to_owned());
    let found = match usual {
        // No other would do better, and asking rustc takes a tenth of a small rebuild.
        Ok(llvm) if llvm.major() == *LLVM_MAJORS.end() => Some(llvm),
        chosen if options.llvm.is_some() => Some(rustc()?.check(chosen?)?),
        _ => Llvm::among(rustc()?.readers()?).ok(),
    };
    let toolchain = crate::setup::on_first_use(found)?;
    if usual_root.as_deref() != Some(toolchain.llvm.root()) {
        options.set(joined("--enzyme-llvm=", toolchain.llvm.root()))?;
    }
    Ok(toolchain)
}

/// `ours` are the options of ours that were given. `manifest` and `is_local` say what is built.
fn variables(
    mut ours: Vec<OsString>,
    manifest: Option<&Path>,
    is_local: bool,
) -> Result<Variables> {
    let config = Config::load().context("cannot read cargo's configuration")?;
    let mut options = Options::take(&mut ours)?;
    let toolchain = toolchain(&config, &mut options)?;
    let mut variables = environment::variables(&config, &toolchain, manifest, is_local)?;
    let flags = Some(options.to_variable()?).filter(|flags| !flags.is_empty());
    variables.extend(flags.map(|flags| (options::VARIABLE.into(), flags)));
    Ok(variables)
}

/// The index of the argument that holds an option's value, and where in it the value starts.
fn find_value(arguments: &[OsString], option: &str) -> Option<(usize, usize)> {
    arguments.iter().enumerate().find_map(|(index, argument)| {
        match argument.as_bytes().strip_prefix(option.as_bytes())? {
            [] => arguments.get(index + 1).map(|_| (index + 1, 0)),
            [b'=', ..] => Some((index, option.len() + 1)),
            _ => None,
        }
    })
}

fn value<'a>(arguments: &'a [OsString], option: &str) -> Option<&'a Path> {
    let (index, start) = find_value(arguments, option)?;
    Some(Path::new(OsStr::from_bytes(&arguments[index].as_bytes()[start..])))
}

/// Becomes cargo, with `arguments` from the verb on.
pub fn run(mut arguments: Vec<OsString>) -> Result<()> {
    let for_program = arguments
        .split_off(arguments.iter().position(|word| word == "--").unwrap_or(arguments.len()));
    let (ours, mut arguments): (Vec<_>, Vec<_>) =
        arguments.into_iter().partition(|word| options::is_ours(word));

    let installed = value(&arguments, "--path").map(|path| path.join("Cargo.toml"));
    let manifest = value(&arguments, "--manifest-path").or(installed.as_deref());
    let is_local = arguments[0] != "install" || manifest.is_some();
    let mut cargo = environment::cargo();
    cargo.envs(variables(ours, manifest, is_local)?);
    if let Some(((index, start), given)) =
        find_value(&arguments, "--target-dir").zip(value(&arguments, "--target-dir"))
    {
        let (option, directory) =
            (&arguments[index].as_bytes()[..start], environment::own_directory(given.into()));
        arguments[index] = [OsStr::from_bytes(option), directory.as_os_str()].into_iter().collect();
    }
    Err(cargo.args(arguments).args(for_program).exec()).context("cannot run cargo")
}

pub fn print_environment(as_json: bool) -> Result<()> {
    let variables = variables(Vec::new(), None, true)?;
    let text = if as_json {
        environment::as_json(&variables)
    } else {
        environment::as_script(&variables)
    }?;
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}
