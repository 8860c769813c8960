//! `cargo enzyme setup`.

use crate::private_llvm;
use anyhow::{Context, Result};
use enzyme_toolchain::{Llvm, Setup, Source, Toolchain, install_command, requirements};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// A major version, or an LLVM's prefix, clang or llvm-config [default: the last one set up,
    /// the newest on PATH, or a private one]
    #[arg(long, value_name = "VERSION|PATH")]
    llvm: Option<PathBuf>,
    /// Install a private LLVM from conda-forge, even if the system has one
    #[arg(long, conflicts_with = "llvm")]
    private: bool,
    /// A checkout or git URL of Enzyme, or `pinned` for the tested source
    #[arg(long, value_name = "DIR|URL")]
    source: Option<PathBuf>,
    /// Only download what a setup may need, for use with --offline
    #[arg(long, value_name = "DIR", exclusive = true)]
    download_to: Option<PathBuf>,
    /// Take LLVM's packages and Enzyme's source from a directory that --download-to filled
    #[arg(long, value_name = "DIR")]
    offline: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    if let Some(directory) = &arguments.download_to {
        fs_err::create_dir_all(directory)?;
        enzyme_process::catch_interrupts();
        Source::download_to(directory)?;
        return private_llvm::download_to(directory);
    }
    let source = match arguments.source.as_deref().map(Source::named).transpose()? {
        None | Some(Source::Pinned(_)) => Source::Pinned(arguments.offline.clone()),
        Some(other) => other,
    };
    let setup = Setup::begin()?;
    let llvm = match Llvm::find(arguments.llvm.as_deref()) {
        found if arguments.llvm.is_some() => found?,
        Ok(llvm) if !arguments.private && fits(&llvm) => llvm,
        _ => private_llvm::install(&setup, arguments.offline.as_deref())?,
    };
    complete(&setup, setup.install(&llvm, &source, arguments.source.is_some())?, true).map(drop)
}

/// Sets up `found`, or a private LLVM if that does not fit. A default that was chosen stays.
pub fn on_first_use(found: Option<Llvm>) -> Result<Toolchain> {
    if let Some(toolchain) = found.as_ref().and_then(|llvm| Toolchain::installed(llvm).ok()) {
        return Ok(toolchain);
    }
    let setup = Setup::begin()?;
    let llvm = found.filter(fits).map_or_else(|| private_llvm::install(&setup, None), Ok)?;
    complete(&setup, setup.install(&llvm, &Source::Pinned(None), false)?, false)
}

fn fits(llvm: &Llvm) -> bool {
    let command = install_command(&requirements(Some(llvm)));
    let lacking = command.filter(|_| Toolchain::installed(llvm).is_err());
    let root = llvm.root().display();
    lacking
        .inspect(|command| eprintln!("Passing over the LLVM in {root}, which needs `{command}`"))
        .is_none()
}

fn complete(setup: &Setup, toolchain: Toolchain, becomes_default: bool) -> Result<Toolchain> {
    // Until the proof has passed once, every setup repeats it.
    let (llvm, proved) = (&toolchain.llvm, toolchain.glue().with_extension("proved"));
    if !proved.exists() {
        crate::proof::differentiate(llvm).context("Enzyme was built, but does not work")?;
        fs_err::write(proved, "")?;
    }
    setup.make_default(llvm, becomes_default)?;
    enzyme_config::cmake::install()?;
    eprintln!("Enzyme is ready for the LLVM in {}", llvm.root().display());
    Ok(toolchain)
}
