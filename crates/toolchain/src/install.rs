//! Installs a toolchain: once, whole or not at all, and by one process at a time.

use crate::build;
use crate::directories::{ensure_private, home};
use crate::installed::Toolchain;
use crate::llvm::Llvm;
use crate::requirements::{install_command, requirements};
use crate::source::Source;
use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

/// Makes sure that Enzyme is installed for `llvm`, and makes that LLVM the default.
/// An existing build is kept unless `source` names another.
pub fn install(llvm: &Llvm, source: Option<&Source>) -> Result<Toolchain> {
    let home = home()?;
    ensure_private(&home)?;
    let lock = fs_err::File::create(home.join("setup.lock"))?.into_file();
    if lock.try_lock().is_err() {
        eprintln!("Waiting for another setup to finish");
        lock.lock()?;
    }
    enzyme_process::catch_interrupts();

    let toolchain = Toolchain::place(llvm)?;
    let is_from = |source: &Source| {
        toolchain.description().is_ok_and(|text| text.starts_with(&format!("{source}\n")))
    };
    let needs_enzyme = !toolchain.has_enzyme() || !source.is_none_or(is_from);

    // The lock is ours, so whatever is here was left by a setup that was killed.
    let leftovers = home.join("staging");
    if leftovers.exists() {
        fs_err::remove_dir_all(&leftovers)?;
    }
    let staging = tempfile::Builder::new().prefix("staging").rand_bytes(0).tempdir_in(&home)?;
    if needs_enzyme || !toolchain.glue().is_file() {
        let source = needs_enzyme.then(|| source.unwrap_or(&Source::Pinned));
        build_missing(&toolchain, source, staging.path())?;
    }
    if !toolchain.identity().is_file() {
        // At the sight of that macro, ccache runs the preprocessor each time, and so sees this file.
        let digest = blake3::hash(toolchain.description()?.as_bytes());
        let text = format!(
            "#pragma clang system_header\n/* __TIME__ */\n#pragma enzyme_toolchain \"{digest}\"\n"
        );
        fs_err::write(staging.path().join("identity"), text)?;
        fs_err::rename(staging.path().join("identity"), toolchain.identity())?;
    }
    let default = staging.path().join("default");
    fs_err::write(&default, llvm.root().as_os_str().as_bytes())?;
    fs_err::rename(default, Llvm::default_file()?)?;
    Ok(toolchain)
}

/// Builds the glue, and Enzyme too if a source is given.
fn build_missing(toolchain: &Toolchain, source: Option<&Source>, scratch: &Path) -> Result<()> {
    if let Some(command) = install_command(&requirements(Some(&toolchain.llvm))) {
        bail!("building Enzyme needs more packages; run `{command}`");
    }
    let staged = Toolchain { llvm: toolchain.llvm.clone(), directory: scratch.join("toolchain") };
    fs_err::create_dir(staged.directory())?;
    if let Some(source) = source {
        eprintln!("Building Enzyme from {source}; this takes a few minutes, once");
    }
    let style = ProgressStyle::with_template("{msg:28} [{bar:30}] {pos:>3}% {elapsed}")?;
    let bar = ProgressBar::new(100).with_style(style.progress_chars("=> "));
    let bar = bar.with_finish(ProgressFinish::AndClear).with_message("Building the glue");
    bar.enable_steady_tick(Duration::from_millis(500));
    build::glue_and_rules(scratch, &staged)?;
    let Some(source) = source else {
        return Ok(fs_err::rename(staged.ours(), toolchain.ours())?);
    };

    bar.set_message("Getting Enzyme's source");
    build::enzyme(&source.fetch(scratch)?, scratch, &staged, &bar)?;
    let digest = blake3::hash(&fs_err::read(staged.engine())?);
    fs_err::write(staged.description_file(), format!("{source}\n{digest}\n"))?;

    if toolchain.directory().exists() {
        fs_err::rename(toolchain.directory(), scratch.join("replaced"))?;
    }
    fs_err::create_dir_all(home()?.join("toolchains"))?;
    Ok(fs_err::rename(staged.directory(), toolchain.directory())?)
}
