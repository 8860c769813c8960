//! The variables that make cargo build with derivatives. Each adds to what the user configured.

use anyhow::Result;
use cargo_config2::Config;
use enzyme_toolchain::{Language, Toolchain};
use enzyme_wrappers::rust::{self, BUILD_VARIABLE, INNER_RUSTDOC, INNER_WRAPPER};
use enzyme_wrappers::siblings;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Our builds have a directory of their own, so that plain cargo's stay fresh.
const SUBDIRECTORY: &str = "enzyme";

pub type Variables = Vec<(String, OsString)>;

pub fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
}

pub fn own_directory(directory: PathBuf) -> PathBuf {
    // The output of `cargo enzyme env` may be in force already.
    let is_ours = std::env::var_os(BUILD_VARIABLE).is_some() && directory.ends_with(SUBDIRECTORY);
    if is_ours { directory } else { directory.join(SUBDIRECTORY) }
}

/// `manifest` names the package, if it is not the one around the working directory.
pub fn variables(
    config: &Config,
    toolchain: &Toolchain,
    manifest: Option<&Path>,
    is_local: bool,
) -> Result<Variables> {
    let mut variables = Variables::new();
    let mut set = |name: &str, value: OsString| variables.push((name.to_owned(), value));
    for (name, ours, inner, configured) in [
        ("RUSTC_WRAPPER", rust::RUSTC_COMMAND, INNER_WRAPPER, &config.build.rustc_wrapper),
        ("RUSTDOC", rust::RUSTDOC_COMMAND, INNER_RUSTDOC, &config.build.rustdoc),
    ] {
        set(name, siblings::path(ours)?.into());
        if let Some(configured) = configured.as_ref().filter(|path| !path.ends_with(ours)) {
            set(inner, configured.into());
        }
    }
    let target =
        config.build.target_dir.clone().or_else(|| is_local.then(|| workspace_target(manifest))?);
    for (name, directory) in
        [("CARGO_TARGET_DIR", target), ("CARGO_BUILD_BUILD_DIR", config.build.build_dir.clone())]
    {
        if let Some(directory) = directory {
            set(name, own_directory(directory).into());
        }
    }
    // The `cc` crate reads these for builds that are not cross, and the `cmake` crate asks it.
    for (name, language) in [("CC", Language::C), ("CXX", Language::Cxx)] {
        let host = format!("HOST_{name}");
        let is_chosen =
            |name: &str| std::env::var_os(name).is_some() || config.env.contains_key(name);
        if !is_chosen(name) && !is_chosen(&host) {
            set(&host, siblings::path(siblings::compiler_name(language))?.into());
        }
    }
    set(BUILD_VARIABLE, enzyme_link::tools_digest(toolchain)?.to_hex()[..16].into());
    Ok(variables)
}

/// Outside a package there is none, and cargo will say so.
fn workspace_target(manifest: Option<&Path>) -> Option<PathBuf> {
    let mut locate = cargo();
    locate.args(["locate-project", "--workspace", "--message-format=plain"]);
    locate.args(manifest.into_iter().flat_map(|path| ["--manifest-path".as_ref(), path]));
    let answer = locate.output().ok().filter(|answer| answer.status.success())?.stdout;
    Some(
        Path::new(std::ffi::OsStr::from_bytes(answer.strip_suffix(b"\n")?))
            .with_file_name("target"),
    )
}

/// As commands for a POSIX shell.
pub fn as_script(variables: &Variables) -> Result<OsString> {
    let line = |(name, value): &(String, OsString)| {
        Ok([
            &b"export "[..],
            name.as_bytes(),
            b"=",
            &shlex::bytes::try_quote(value.as_bytes())?,
            b"\n",
        ]
        .concat())
    };
    Ok(OsString::from_vec(variables.iter().map(line).collect::<Result<Vec<_>>>()?.concat()))
}

/// As an object, which is how editors take variables.
pub fn as_json(variables: &Variables) -> Result<OsString> {
    let entries = variables.iter().map(|(name, value)| (name, Path::new(value)));
    Ok((serde_json::to_string_pretty(&entries.collect::<std::collections::BTreeMap<_, _>>())?
        + "\n")
        .into())
}
