//! The layout of an installed toolchain.

use crate::directories::{ensure_private, home, toolchains};
use crate::llvm::{Llvm, NEWEST};
use anyhow::{Result, bail, ensure};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub const SETUP_COMMAND: &str = "cargo enzyme setup";

pub(crate) const GLUE_SOURCE: &str = include_str!("../native/glue.cpp");
pub(crate) const RULES_SOURCE: &str = include_str!("../native/rules.c");
pub(crate) const BLAS_SOURCE: &str = include_str!("../native/blas.c");

/// Enzyme, built for one LLVM.
#[derive(Clone, Debug)]
pub struct Toolchain {
    pub llvm: Llvm,
    pub(crate) directory: PathBuf,
}

pub(crate) fn short_digest(parts: &[&[u8]]) -> String {
    blake3::hash(&parts.concat()).to_hex()[..12].to_owned()
}

impl Toolchain {
    /// Where the toolchain for `llvm` is or would be. An upgrade of LLVM changes the place.
    pub(crate) fn place(llvm: &Llvm) -> Result<Self> {
        let size = llvm.library().metadata().map_or(0, |metadata| metadata.len());
        let identity = short_digest(&[llvm.root().as_os_str().as_bytes(), &size.to_le_bytes()]);
        let directory = toolchains()?.join(format!("llvm{}-{identity}", llvm.major()));
        Ok(Self { llvm: llvm.clone(), directory })
    }

    pub fn directory_for(llvm: &Llvm) -> Result<PathBuf> {
        Ok(Self::place(llvm)?.directory)
    }

    /// The toolchain for `llvm`, or an error that names the setup command.
    pub fn installed(llvm: &Llvm) -> Result<Self> {
        let toolchain = Self::place(llvm)?;
        if !toolchain.has_enzyme() || !toolchain.identity().is_file() {
            let root = llvm.root().display();
            let was_upgraded =
                !toolchain.has_enzyme() && Llvm::all_set_up().any(|old| old == *llvm);
            let cause = match was_upgraded {
                true => format!("the LLVM in {root} has changed since Enzyme was built for it"),
                false => format!("Enzyme is not set up for the LLVM in {root}"),
            };
            let is_default = Llvm::find(None).is_ok_and(|default| default == *llvm);
            let option = if is_default { String::new() } else { format!(" --llvm '{root}'") };
            bail!("{cause}; run `{SETUP_COMMAND}{option}`");
        }
        [home()?, toolchains()?, toolchain.directory.clone()]
            .iter()
            .try_for_each(|path| ensure_private(path))?;
        Ok(toolchain)
    }

    pub(crate) fn has_enzyme(&self) -> bool {
        [self.engine(), self.front_end(), self.description_file()].iter().all(|file| file.is_file())
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Enzyme's passes. The same file works as upstream's plugin for lld.
    pub fn engine(&self) -> PathBuf {
        self.directory.join("engine.so")
    }

    /// Enzyme's clang plugin without its passes: attributes, and keeping registrations.
    pub fn front_end(&self) -> PathBuf {
        self.directory.join("front-end.so")
    }

    /// The directory that holds `<enzyme/enzyme>`.
    pub fn include(&self) -> PathBuf {
        self.directory.join("include")
    }

    pub fn glue(&self) -> PathBuf {
        self.ours().join("glue.so")
    }

    /// Our derivatives of library functions, as bitcode.
    pub fn rules(&self) -> PathBuf {
        self.ours().join("rules.bc")
    }

    /// BLAS as plain loops, as bitcode.
    pub fn blas(&self) -> PathBuf {
        self.ours().join("blas.bc")
    }

    /// A header without effect, whose path or text changes whenever the toolchain does.
    pub fn identity(&self) -> PathBuf {
        self.ours().join("identity.h")
    }

    /// Named by its sources, so that our releases can share one build of Enzyme.
    pub(crate) fn ours(&self) -> PathBuf {
        self.directory.join(format!(
            "glue-{}",
            short_digest(&[GLUE_SOURCE, RULES_SOURCE, BLAS_SOURCE].map(str::as_bytes))
        ))
    }

    /// A directory for Fortran or a device, which `build` fills on first use. It also gets one for scratch.
    pub(crate) fn build_once(
        &self,
        name: &str,
        build: impl FnOnce(&Path, &Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let (directory, major) = (self.directory.join(name), self.llvm.major());
        ensure!(
            major == NEWEST,
            "Fortran, OpenCL and CUDA need LLVM {NEWEST}, not {major}; give --enzyme-llvm={NEWEST}"
        );
        if !directory.is_dir() {
            let _private = enzyme_process::PrivateFiles::from_now_on();
            let lock = fs_err::File::create(self.directory.join("extras.lock"))?.into_file();
            lock.lock()?;
            if !directory.is_dir() {
                let scratch = tempfile::tempdir_in(&self.directory)?;
                let staged = scratch.path().join(name);
                fs_err::create_dir(&staged)?;
                build(&staged, scratch.path())?;
                fs_err::rename(staged, &directory)?;
            }
        }
        Ok(directory)
    }

    pub(crate) fn description_file(&self) -> PathBuf {
        self.directory.join("source")
    }

    /// Where Enzyme's source came from, and on a second line a digest of the engine.
    pub fn description(&self) -> Result<String> {
        Ok(fs_err::read_to_string(self.description_file())?)
    }
}
