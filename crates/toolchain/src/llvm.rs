//! Finds one LLVM installation. This runs for every compile, so it looks only at files.

use crate::directories::{home, toolchain_directories};
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const NEWEST: u32 = 22;
/// The versions of LLVM whose C API and bitcode symbol table we read.
pub const MAJORS: RangeInclusive<u32> = 19..=NEWEST;
/// In a toolchain's directory, a link to the LLVM that it was built for.
pub(crate) const LINK: &str = "llvm";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

/// An installation prefix, holding `bin/clang` and `lib/libLLVM.so` of one version.
#[derive(Clone, Debug, PartialEq)]
pub struct Llvm {
    root: PathBuf,
    major: u32,
}

/// Whether a program's name has this version after it, or none.
fn may_be_of(major: u32, program: &Path) -> bool {
    let named = || program.file_name()?.to_str()?.rsplit_once('-')?.1.parse::<u32>().ok();
    named().is_none_or(|named| named == major)
}

/// The first of `programs` that is beside `llvm`'s clang or on `PATH`.
pub(crate) fn find_program(llvm: Option<&Llvm>, programs: &[&str]) -> Option<PathBuf> {
    programs.iter().find_map(|name| {
        let beside = llvm.map(|llvm| llvm.tool(name)).filter(|path| path.is_file());
        beside.or_else(|| which::which(name).ok())
    })
}

impl Llvm {
    /// Takes `chosen` if given, which is a path or a major version, and otherwise the default.
    pub fn find(chosen: Option<&Path>) -> Result<Self> {
        let Some(chosen) = chosen else { return Self::among(MAJORS) };
        let (name, oldest) = (chosen.display(), MAJORS.start());
        match chosen.to_str().and_then(|name| name.parse().ok()) {
            Some(major) if MAJORS.contains(&major) => Self::among(major..=major),
            _ => Self::at(chosen).with_context(|| {
                format!(
                    "{name} is not the version, prefix, clang or llvm-config of an LLVM {oldest} to {NEWEST} with clang"
                )
            }),
        }
    }

    /// Takes the default if it is one of `majors`, then one that is set up, then one on `PATH`.
    pub fn among(majors: RangeInclusive<u32>) -> Result<Self> {
        let default = || {
            let root = fs_err::read(Self::default_file().ok()?).ok()?;
            Self::at(Path::new(&OsString::from_vec(root)))
        };
        let fits = |llvm: &Self| majors.contains(&llvm.major);
        let set_up = || Self::all_set_up().filter(fits).max_by_key(Self::major);
        let on_path = || {
            let suffixes = majors.clone().rev().map(|major| format!("-{major}"));
            suffixes
                .chain([String::new()])
                .flat_map(|suffix| ["clang", "llvm-config"].map(|name| format!("{name}{suffix}")))
                .flat_map(|name| which::which_all(name).into_iter().flatten())
                .filter_map(|program| Self::at(&program))
                .find(fits)
        };
        default().filter(fits).or_else(set_up).or_else(on_path).with_context(|| {
            format!(
                "found no clang {0} on PATH; install it (`apt-get install clang-{0}`), \
                 or run `cargo enzyme setup`",
                majors.end()
            )
        })
    }

    /// Each LLVM that a toolchain was once built for.
    pub(crate) fn all_set_up() -> impl Iterator<Item = Self> {
        toolchain_directories().into_iter().filter_map(|directory| Self::at(&directory.join(LINK)))
    }

    /// Takes a prefix, its `bin` or `lib`, or its clang or llvm-config. A compiler cache or one of our
    /// wrappers under the name `clang` has no resource directory beside it, so it is never taken.
    pub fn at(path: &Path) -> Option<Self> {
        let path = path.canonicalize().ok()?;
        let name = path.file_name()?.as_encoded_bytes();
        if path.is_dir() {
            return Self::in_prefix(if matches!(name, b"bin" | b"lib") {
                path.parent()?
            } else {
                &path
            });
        }
        (name.starts_with(b"clang") || name.starts_with(b"llvm-config")).then_some(())?;
        Self::in_prefix(path.ancestors().nth(2)?).filter(|llvm| may_be_of(llvm.major, &path))
    }

    fn in_prefix(prefix: &Path) -> Option<Self> {
        let clang = prefix.join("bin/clang").canonicalize().ok()?;
        let root = clang.ancestors().nth(2)?;
        // One prefix may hold several versions, and then clang is a link to one.
        let is_installed = |major| root.join(format!("lib/clang/{major}")).is_dir();
        let major = MAJORS.rev().find(|&major| may_be_of(major, &clang) && is_installed(major))?;
        // A prefix may be made of links. A distribution's /usr has only some of them.
        let whole =
            Some(Self { root: prefix.to_owned(), major }).filter(|llvm| llvm.library().exists());
        Some(whole.unwrap_or(Self { root: root.to_owned(), major }))
    }

    pub fn major(&self) -> u32 {
        self.major
    }

    pub(crate) fn default_file() -> Result<PathBuf> {
        Ok(home()?.join("default-llvm"))
    }

    /// Where setup puts an LLVM of our own, if the system has none that fits.
    pub fn private_root() -> Result<PathBuf> {
        Ok(home()?.join(format!("llvm-{NEWEST}")))
    }

    /// If this file is there, it holds the options for code that is loaded into LLVM.
    pub fn plugin_configuration(root: &Path) -> PathBuf {
        root.join("bin/enzyme-plugins.cfg")
    }

    pub(crate) fn plugin_options(&self) -> Vec<&'static str> {
        let options = ["--no-default-config", "--config=enzyme-plugins.cfg"];
        if Self::plugin_configuration(&self.root).is_file() { options.into() } else { Vec::new() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn tool(&self, name: &str) -> PathBuf {
        self.root.join("bin").join(name)
    }

    pub fn compiler(&self, language: Language) -> PathBuf {
        self.tool(match language {
            Language::C => "clang",
            Language::Cxx => "clang++",
            Language::Fortran => "flang",
        })
    }

    /// The words of llvm-config's answer.
    pub fn ask(&self, question: &[&str]) -> Result<Vec<OsString>> {
        let program = self.tool("llvm-config");
        let answer = Command::new(&program).args(question).output();
        let answer = answer.with_context(|| {
            format!("cannot run {}; install the package llvm-{}-dev", program.display(), self.major)
        })?;
        ensure!(
            !answer.stdout.trim_ascii().is_empty(),
            "llvm-config failed: {}",
            String::from_utf8_lossy(&answer.stderr)
        );
        Ok(answer
            .stdout
            .split(u8::is_ascii_whitespace)
            .filter(|word| !word.is_empty())
            .map(|word| OsString::from_vec(word.into()))
            .collect())
    }

    pub fn cxxflags(&self) -> Result<Vec<OsString>> {
        // The answer starts with a path, whose spaces it may not quote.
        let flags = self
            .ask(&["--cxxflags"])?
            .into_iter()
            .skip(1)
            .skip_while(|word| !word.as_encoded_bytes().starts_with(b"-"));
        Ok([["-I".as_ref(), self.root.join("include").as_os_str()].into_iter().collect()]
            .into_iter()
            .chain(flags)
            .collect())
    }

    pub fn library_directory(&self) -> PathBuf {
        self.root.join("lib")
    }

    pub fn library(&self) -> PathBuf {
        self.root.join(format!("lib/libLLVM-{}.so", self.major))
    }
}
