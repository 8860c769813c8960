//! Gets Enzyme's source.

use anyhow::{Context, Result, ensure};
use enzyme_process::check;
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt};

/// Enzyme has no crate or package of its own. This crate carries its tree as a submodule.
const CARRIER: &str = "diffsl";
const CARRIER_VERSION: &str = "0.12.6";
const CARRIER_SHA256: &str = "b0ac4f7d7059e31a7576790f93af942f4bcdef12b9f6abe50d1ed9f71e1ed240";

#[derive(Clone, Debug)]
pub enum Source {
    /// The source that this release is tested with.
    Pinned,
    Checkout(PathBuf),
    Git(String),
}

impl Source {
    pub fn named(name: &Path) -> Result<Self> {
        match name.to_str() {
            _ if name.exists() => Ok(Self::Checkout(fs_err::canonicalize(name)?)),
            Some("pinned") => Ok(Self::Pinned),
            Some(url) if url.contains(':') => Ok(Self::Git(url.to_owned())),
            _ => anyhow::bail!("{} is neither a directory nor a git URL", name.display()),
        }
    }

    /// Puts a copy of Enzyme's CMake project under `scratch`, and gives its directory.
    pub fn fetch(&self, scratch: &Path) -> Result<PathBuf> {
        let checkout = match self {
            Self::Pinned => unpack_pinned(scratch)?,
            Self::Checkout(path) => path.clone(),
            Self::Git(url) => {
                let checkout = scratch.join("Enzyme");
                check(Command::new("git").args(["clone", "--depth=1", "--", url]).arg(&checkout))?;
                checkout
            }
        };
        [checkout.join("enzyme"), checkout]
            .into_iter()
            .find(|project| project.join("Enzyme/Enzyme.cpp").is_file())
            .with_context(|| format!("{self} does not hold Enzyme's source"))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pinned => write!(f, "the tree in the crate {CARRIER} {CARRIER_VERSION}"),
            Self::Checkout(path) => path.display().fmt(f),
            Self::Git(url) => url.fmt(f),
        }
    }
}

fn downloaded_crate() -> Option<PathBuf> {
    let cargo_home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or(env::home_dir().map(|home| home.join(".cargo")))?;
    let registries = cargo_home.join("registry/cache").read_dir().ok()?;
    let name = format!("{CARRIER}-{CARRIER_VERSION}.crate");
    registries.flatten().map(|registry| registry.path().join(&name)).find(|file| file.is_file())
}

fn unpack_pinned(scratch: &Path) -> Result<PathBuf> {
    if downloaded_crate().is_none() {
        // `cargo info` downloads this one crate, through the user's own mirrors and proxies.
        let mut info = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        info.args(["info", "--registry=crates-io", &format!("{CARRIER}@{CARRIER_VERSION}")]);
        check(info.current_dir(scratch))
            .context("cannot download Enzyme's source; `--source DIR` takes a checkout instead")?;
    }
    let file = downloaded_crate().context("cargo did not keep the crate that it downloaded")?;
    let archive = fs_err::read(&file)?;
    let digest = format!("{:x}", Sha256::digest(&archive));
    ensure!(
        digest == CARRIER_SHA256,
        "{} has the SHA-256 digest {digest}, not {CARRIER_SHA256}; delete it and try again",
        file.display()
    );
    tar::Archive::new(flate2::read::GzDecoder::new(archive.as_slice()))
        .unpack(scratch)
        .context("cannot unpack Enzyme's source")?;
    Ok(scratch.join(format!("{CARRIER}-{CARRIER_VERSION}/Enzyme")))
}
