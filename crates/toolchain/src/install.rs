//! Installs a toolchain: once, whole or not at all, and by one process at a time.

use crate::build;
use crate::directories::{ensure_private, home, toolchain_directories, toolchains};
use crate::installed::Toolchain;
use crate::llvm::{LINK, Llvm};
use crate::requirements::{install_command, requirements};
use crate::source::Source;
use anyhow::{Result, bail};
use enzyme_process::PrivateFiles;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tempfile::TempDir;

const LOCK: &str = "setup.lock";
const STAGING: &str = "staging-enzyme-";

/// What setups have put under `ENZYME_HOME`.
pub fn installed_files() -> Result<Vec<PathBuf>> {
    let mut others = vec![home()?.join(LOCK), Llvm::default_file()?];
    // The user may keep an LLVM of their own under that name.
    others.extend(
        Some(Llvm::private_root()?).filter(|root| Llvm::plugin_configuration(root).is_file()),
    );
    Ok([toolchain_directories(), staging_directories()?, others].concat())
}

fn staging_directories() -> Result<Vec<PathBuf>> {
    let entries = home()?.read_dir().into_iter().flatten().flatten();
    let staging =
        entries.filter(|entry| entry.file_name().as_bytes().starts_with(STAGING.as_bytes()));
    Ok(staging.map(|entry| entry.path()).collect())
}

/// A bar that goes away when it is dropped. `figures` is a template of indicatif's.
pub fn progress_bar(length: u64, figures: &str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(&format!("{{msg:28}} [{{bar:30}}] {figures}"))?;
    let bar = ProgressBar::new(length).with_style(style.progress_chars("=> "));
    bar.enable_steady_tick(Duration::from_millis(500));
    Ok(bar.with_finish(ProgressFinish::AndClear))
}

/// The sole right to change `ENZYME_HOME`.
pub struct Setup {
    staging: TempDir,
    _private: PrivateFiles,
    _lock: std::fs::File,
}

impl Setup {
    pub fn begin() -> Result<Self> {
        let (home, private) = (home()?, PrivateFiles::from_now_on());
        ensure_private(&home)?;
        let lock = fs_err::File::create(home.join(LOCK))?.into_file();
        if lock.try_lock().is_err() {
            eprintln!("Waiting for another setup to finish");
            lock.lock()?;
        }
        enzyme_process::catch_interrupts();
        // These were left by setups that were killed. Their compilers may still be writing.
        staging_directories()?.iter().for_each(|path| _ = std::fs::remove_dir_all(path));
        let staging = tempfile::Builder::new().prefix(STAGING).tempdir_in(&home)?;
        Ok(Self { staging, _private: private, _lock: lock })
    }

    /// A directory from which files can be renamed into place.
    pub fn scratch(&self) -> &Path {
        self.staging.path()
    }

    fn write(&self, path: &Path, contents: &[u8]) -> Result<()> {
        let staged = self.scratch().join("file");
        fs_err::write(&staged, contents)?;
        Ok(fs_err::rename(staged, path)?)
    }

    /// Unless `replaces`, an earlier default stays.
    pub fn make_default(&self, llvm: &Llvm, replaces: bool) -> Result<()> {
        if replaces || !Llvm::default_file()?.exists() {
            self.write(&Llvm::default_file()?, llvm.root().as_os_str().as_bytes())?;
        }
        Ok(())
    }

    /// Makes sure that Enzyme is installed for `llvm`. A build from elsewhere than `source` is
    /// kept unless `replaces`.
    pub fn install(&self, llvm: &Llvm, source: &Source, replaces: bool) -> Result<Toolchain> {
        let toolchain = Toolchain::place(llvm)?;
        let is_from_source =
            || toolchain.description().is_ok_and(|text| text.starts_with(&format!("{source}\n")));
        let needs_enzyme = !toolchain.has_enzyme() || replaces && !is_from_source();
        if needs_enzyme || !toolchain.glue().is_file() {
            self.build_missing(&toolchain, needs_enzyme.then_some(source))?;
        }
        if !toolchain.identity().is_file() {
            // At the sight of that macro, ccache runs the preprocessor each time, and so sees this file.
            let digest = blake3::hash(toolchain.description()?.as_bytes());
            let text = format!(
                "#pragma clang system_header\n/* __TIME__ */\n#pragma enzyme_toolchain \"{digest}\"\n"
            );
            self.write(&toolchain.identity(), text.as_bytes())?;
        }
        Ok(toolchain)
    }

    /// Builds the glue, and Enzyme too if a source is given.
    fn build_missing(&self, toolchain: &Toolchain, source: Option<&Source>) -> Result<()> {
        let (llvm, scratch) = (toolchain.llvm.clone(), self.scratch());
        if let Some(command) = install_command(&requirements(Some(&llvm))) {
            bail!("building Enzyme needs more packages; run `{command}`");
        }
        let project = source.map(|source| source.fetch(scratch)).transpose()?;
        let staged = Toolchain { llvm, directory: scratch.join("toolchain") };
        fs_err::create_dir(staged.directory())?;
        if let Some(source) = source {
            eprintln!("Building Enzyme from {source}; this takes a few minutes, once");
        }
        let bar = progress_bar(100, "{pos:>3}% {elapsed}")?.with_message("Building the glue");
        build::glue_and_rules(scratch, &staged)?;
        let Some((source, project)) = source.zip(project) else {
            return Ok(fs_err::rename(staged.ours(), toolchain.ours())?);
        };

        build::enzyme(&project, scratch, &staged, &bar)?;
        let digest = blake3::hash(&fs_err::read(staged.engine())?);
        fs_err::write(staged.description_file(), format!("{source}\n{digest}\n"))?;
        fs_err::os::unix::fs::symlink(staged.llvm.root(), staged.directory().join(LINK))?;

        if toolchain.directory().exists() {
            fs_err::rename(toolchain.directory(), scratch.join("replaced"))?;
        }
        ensure_private(&toolchains()?)?;
        Ok(fs_err::rename(staged.directory(), toolchain.directory())?)
    }
}
