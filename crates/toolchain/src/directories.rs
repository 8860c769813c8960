//! Where toolchains and cached derivatives live.

use anyhow::{Context, Result, ensure};
use std::env;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).and_then(|value| std::path::absolute(value).ok())
}

fn directory(own: &str, xdg: &str, under_home: &str) -> Result<PathBuf> {
    let base = || variable(xdg).or_else(|| Some(env::home_dir()?.join(under_home)));
    variable(own)
        .or_else(|| Some(base()?.join("enzyme")))
        .with_context(|| format!("there is no home directory; set {own}"))
}

/// The directory of installed toolchains.
pub fn home() -> Result<PathBuf> {
    directory("ENZYME_HOME", "XDG_DATA_HOME", ".local/share")
}

pub(crate) fn toolchains() -> Result<PathBuf> {
    Ok(home()?.join("toolchains"))
}

/// What setups have put in [`toolchains`], in order.
pub(crate) fn toolchain_directories() -> Vec<PathBuf> {
    let entries = toolchains().into_iter().flat_map(|path| path.read_dir()).flatten().flatten();
    let mut directories: Vec<_> = entries.map(|entry| entry.path()).collect();
    directories.retain(|path| path.join("engine.so").is_file());
    directories.sort();
    directories
}

pub fn cache_directory() -> Result<PathBuf> {
    directory("ENZYME_CACHE_DIR", "XDG_CACHE_HOME", ".cache")
}

/// Creates a directory whose contents will be run or linked, unless a stranger could write to it.
pub fn ensure_private(path: &Path) -> Result<()> {
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o755)
        .create(path)
        .with_context(|| format!("cannot create {}", path.display()))?;
    ensure!(
        !enzyme_process::is_open_to_others(&fs_err::metadata(path)?),
        "{} is not trusted, because another user can write to it",
        path.display()
    );
    Ok(())
}
