//! Times the product against its peers, in one run. The commands must be on `PATH`.

mod chart;
mod commands;
mod gradients;
mod gsl;
mod measure;
mod rust;
mod scaling;
mod table;

use anyhow::{Result, bail};
use enzyme_toolchain::{Llvm, Toolchain};
use std::path::{Path, PathBuf};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn link_here(name: &str, path: &Path) -> Result<()> {
    if !Path::new(name).exists() {
        std::os::unix::fs::symlink(path, name)?;
    }
    Ok(())
}

/// Our engine is also upstream's plugin for lld.
fn link_stock_enzyme() -> Result<()> {
    let toolchain = Toolchain::installed(&Llvm::find(None)?)?;
    link_here("engine.so", &toolchain.engine())?;
    link_here("bin", &toolchain.llvm.tool(""))
}

fn main() -> Result<()> {
    let mut words = std::env::args_os().skip(1);
    let name = words.next().unwrap_or_default();
    let paths: Vec<PathBuf> = words.map(std::path::absolute).collect::<Result<_, _>>()?;
    if let Some(work) = paths.last() {
        fs_err::create_dir_all(work)?;
        std::env::set_current_dir(work)?;
    }
    match (name.to_str(), &paths[..]) {
        (Some("gsl"), [source, _]) => gsl::run(source),
        (Some("gradients"), [_]) => gradients::run(),
        (Some("commands"), [_]) => commands::run(),
        (Some("rust"), [_]) => rust::run(),
        (Some("scaling"), [_]) => scaling::run(),
        _ => bail!(
            "usage: enzyme-benches (gsl GSL_SOURCE | commands | gradients | rust | scaling) WORK_DIRECTORY"
        ),
    }
}
