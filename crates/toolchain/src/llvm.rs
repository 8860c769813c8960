//! Finds one LLVM installation. This runs for every compile, so it looks only at files.

use crate::directories::home;
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The LLVM version whose C API and bitcode symbol table we read.
pub const MAJOR: u32 = 22;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

/// An installation prefix, holding `bin/clang` and `lib/libLLVM.so` of one version.
#[derive(Clone, Debug)]
pub struct Llvm {
    root: PathBuf,
}

impl Llvm {
    /// Takes `explicit` if given, then the LLVM of the last setup, then the first on `PATH`.
    pub fn find(explicit: Option<&Path>) -> Result<Self> {
        if let Some(path) = explicit {
            return Self::at(path).with_context(|| {
                let path = path.display();
                format!(
                    "{path} is not the prefix, clang or llvm-config of an LLVM {MAJOR} with clang"
                )
            });
        }
        let remembered = || {
            let root = fs_err::read(Self::default_file().ok()?).ok()?;
            Self::at(Path::new(&OsString::from_vec(root)))
        };
        let on_path = || {
            [&format!("clang-{MAJOR}"), &format!("llvm-config-{MAJOR}"), "clang", "llvm-config"]
                .into_iter()
                .flat_map(|name| which::which_all(name).into_iter().flatten())
                .find_map(|program| Self::at(&program))
        };
        remembered().or_else(on_path).with_context(|| {
            format!(
                "found no clang {MAJOR} on PATH; install it (`apt-get install clang-{MAJOR}`), \
                 or name it with `cargo enzyme setup --llvm PATH`"
            )
        })
    }

    /// A compiler cache or one of our wrappers under the name `clang` has no resource directory
    /// beside it, so it is never taken for the compiler.
    fn at(path: &Path) -> Option<Self> {
        let real = path.canonicalize().ok()?;
        let root = real.ancestors().take(3).find(|root| {
            root.join(format!("lib/clang/{MAJOR}")).is_dir() && root.join("bin/clang").is_file()
        })?;
        Some(Self { root: root.to_owned() })
    }

    pub(crate) fn default_file() -> Result<PathBuf> {
        Ok(home()?.join("default-llvm"))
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
            format!("cannot run {}; install the package llvm-{MAJOR}-dev", program.display())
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
        self.root.join(format!("lib/libLLVM-{MAJOR}.so"))
    }
}
