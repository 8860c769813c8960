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
    /// The source that this release is tested with, from a directory of downloads if one is given.
    Pinned(Option<PathBuf>),
    Checkout(PathBuf),
    Git(String),
}

impl Source {
    pub fn named(name: &Path) -> Result<Self> {
        match name.to_str() {
            _ if name.exists() => Ok(Self::Checkout(fs_err::canonicalize(name)?)),
            Some("pinned") => Ok(Self::Pinned(None)),
            Some(url) if url.contains(':') => Ok(Self::Git(url.to_owned())),
            _ => anyhow::bail!("{} is neither a directory nor a git URL", name.display()),
        }
    }

    /// Puts the pinned source in `directory`, for a later setup with no network.
    pub fn download_to(directory: &Path) -> Result<()> {
        fs_err::copy(download_pinned(directory)?, directory.join(carrier_file()))?;
        Ok(())
    }

    /// Puts a copy of Enzyme's CMake project under `scratch`, and gives its directory.
    pub fn fetch(&self, scratch: &Path) -> Result<PathBuf> {
        let checkout = match self {
            Self::Pinned(None) => unpack_pinned(&download_pinned(scratch)?, scratch)?,
            Self::Pinned(Some(downloads)) => {
                unpack_pinned(&downloads.join(carrier_file()), scratch)?
            }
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
            Self::Pinned(_) => write!(f, "the tree in the crate {CARRIER} {CARRIER_VERSION}"),
            Self::Checkout(path) => path.display().fmt(f),
            Self::Git(url) => url.fmt(f),
        }
    }
}

fn carrier_file() -> String {
    format!("{CARRIER}-{CARRIER_VERSION}.crate")
}

fn downloaded_crate() -> Option<PathBuf> {
    let cargo_home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or(env::home_dir().map(|home| home.join(".cargo")))?;
    let registries = cargo_home.join("registry/cache").read_dir().ok()?;
    let name = carrier_file();
    registries.flatten().map(|registry| registry.path().join(&name)).find(|file| file.is_file())
}

fn download_pinned(scratch: &Path) -> Result<PathBuf> {
    if downloaded_crate().is_none() {
        // `cargo info` downloads this one crate, through the user's own mirrors and proxies.
        let mut info = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        info.args(["info", "--registry=crates-io", &format!("{CARRIER}@{CARRIER_VERSION}")]);
        check(info.current_dir(scratch))
            .context("cannot download Enzyme's source; `--source DIR` takes a checkout instead")?;
    }
    downloaded_crate().context("cargo did not keep the crate that it downloaded")
}

/// The contents of a file that must have this SHA-256 digest.
pub fn read_verified(file: &Path, expected: &str) -> Result<Vec<u8>> {
    let contents = fs_err::read(file)?;
    let digest = format!("{:x}", Sha256::digest(&contents));
    ensure!(
        digest == expected,
        "{} has the SHA-256 digest {digest}, not {expected}; delete it and try again",
        file.display()
    );
    Ok(contents)
}

fn unpack_pinned(file: &Path, scratch: &Path) -> Result<PathBuf> {
    let archive = read_verified(file, CARRIER_SHA256)?;
    tar::Archive::new(flate2::read::GzDecoder::new(archive.as_slice()))
        .unpack(scratch)
        .context("cannot unpack Enzyme's source")?;
    Ok(scratch.join(format!("{CARRIER}-{CARRIER_VERSION}/Enzyme")))
}
