//! Which libraries a program needs in order to use LLVM or Clang.
//!
//! That depends on how they were built, so the answer comes from the symbols of the installed files.

mod symbols;

use crate::llvm::{Llvm, NEWEST};
use anyhow::{Context, Result, bail, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use symbols::{Library, Name};
pub use symbols::{dynamic_strings, map};

const ARCHIVE_PREFIXES: [&str; 2] = ["libLLVM", "libclang"];
/// Every link has these.
const IMPLICIT: [&str; 3] = ["libc.so", "ld-linux", "libgcc_s.so"];

#[derive(Clone, Copy, PartialEq)]
pub enum Linkage {
    Shared,
    Static,
}

/// Libraries in the order in which a linker needs them.
pub struct LinkList {
    pub archives: Vec<PathBuf>,
    /// Whether some archives need each other, so that no order will do.
    pub has_cycle: bool,
    pub shared: Vec<PathBuf>,
}

/// The libraries of one LLVM, and those of the system that they use.
pub struct Catalogue {
    major: u32,
    libraries: Vec<Library>,
    providers: OnceCell<FxHashMap<Name, usize>>,
    linkage: Linkage,
    /// How many of the first libraries are LLVM or Clang as one shared library.
    wholes: usize,
}

/// The extension whose entry point this is. LLVM calls those that it was built with.
pub fn extension_of(symbol: &[u8]) -> Option<&str> {
    let name = str::from_utf8(symbol)
        .ok()?
        .strip_prefix("_Z")?
        .trim_start_matches(|c: char| c.is_ascii_digit());
    name.strip_prefix("get")?.strip_suffix("PluginInfov")
}

pub fn is_llvms_archive(path: &Path) -> bool {
    let name = file_name(path);
    name.ends_with(".a")
        && ARCHIVE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        && !name.starts_with("libclang_rt")
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

fn system_library(name: &[u8], llvm_directory: &Path) -> Option<PathBuf> {
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let directories =
        [llvm_directory, multiarch.as_ref(), "/usr/lib64".as_ref(), "/usr/lib".as_ref()];
    directories
        .into_iter()
        .map(|directory| directory.join(OsStr::from_bytes(name)))
        .find(|path| path.is_file())
}

impl Catalogue {
    /// `directory` holds LLVM's libraries.
    pub fn read(directory: &Path, linkage: Linkage) -> Result<Self> {
        let mut files: Vec<_> =
            fs_err::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        files.sort();
        let first = |prefix: &str| {
            files.iter().find(|path| file_name(path).starts_with(prefix) && path.is_file()).cloned()
        };
        let major = Llvm::at(directory).map_or(NEWEST, |llvm| llvm.major());
        let whole = [
            first("libclang-cpp.so"),
            first(&format!("libLLVM-{major}.so")).or_else(|| first("libLLVM.so")),
        ];
        let whole: Vec<_> =
            whole.into_iter().flatten().map(Library::open).collect::<Result<_>>()?;
        let mut system: Vec<_> = whole
            .iter()
            .flat_map(Library::loads)
            .filter_map(|name| system_library(name, directory))
            .collect();
        system.retain(|path| {
            !["libLLVM"].iter().chain(&IMPLICIT).any(|prefix| file_name(path).starts_with(prefix))
        });
        // The directory may hold other projects' archives, so an extension's go by its name.
        let extensions =
            fs_err::read_to_string(directory.join("../include/llvm/Support/Extension.def"))
                .unwrap_or_default();
        let extensions: Vec<_> = extensions
            .lines()
            .filter_map(|line| line.strip_prefix("HANDLE_EXTENSION(")?.strip_suffix(')'))
            .collect();
        let is_extensions = |name: &str| {
            name.ends_with(".a")
                && extensions.iter().any(|extension| name.starts_with(&format!("lib{extension}")))
        };
        files.retain(|path| is_llvms_archive(path) || is_extensions(file_name(path)));

        let mut libraries = whole;
        let wholes = libraries.len();
        libraries.extend(
            files.into_iter().chain(system).map(Library::open).collect::<Result<Vec<_>>>()?,
        );
        Ok(Self { major, libraries, providers: OnceCell::new(), linkage, wholes })
    }

    /// The first library that offers each symbol.
    fn providers(&self) -> &FxHashMap<Name, usize> {
        self.providers.get_or_init(|| {
            let skipped = if self.linkage == Linkage::Static { self.wholes } else { 0 };
            let libraries = self.libraries.iter().enumerate().skip(skipped).rev();
            let offers = libraries.flat_map(|(index, library)| {
                library.offered().into_iter().map(move |symbol| (symbol, index))
            });
            offers.collect()
        })
    }

    fn find(&self, prefix: &str) -> Option<usize> {
        self.libraries.iter().position(|library| file_name(&library.path).starts_with(prefix))
    }

    /// The archives that were put into one of the two shared libraries.
    fn parts_of(&self, whole: usize, prefix: &str) -> Vec<usize> {
        let exported: FxHashSet<_> = self.libraries[whole].offered().into_iter().collect();
        let is_part = |library: &Library| {
            file_name(&library.path).starts_with(prefix)
                && library.strong_symbols(true).any(|symbol| exported.contains(symbol))
        };
        (0..self.libraries.len()).filter(|&index| is_part(&self.libraries[index])).collect()
    }

    /// The libraries that a user's word stands for.
    fn component(&self, name: &str, llvm: &Llvm) -> Result<Vec<usize>> {
        if let Some(index) = self.find(&format!("lib{name}.a")) {
            let home = self.libraries[index]
                .strong_symbols(true)
                .filter_map(|symbol| self.providers().get(symbol))
                .min();
            return Ok(vec![
                home.copied().filter(|&home| !self.libraries[home].is_archive()).unwrap_or(index),
            ]);
        }
        let (shared, prefix, package) = match name {
            "llvm" => ("libLLVM", "libLLVM", format!("llvm-{}-dev", self.major)),
            "clang" => ("libclang-cpp.so", "libclang", format!("libclang-{}-dev", self.major)),
            _ => {
                let listed = llvm
                    .ask(&["--link-static", "--libnames", name])
                    .ok()
                    .filter(|_| !name.starts_with('-'));
                let listed = listed.with_context(|| {
                    format!("the LLVM in {} has no component '{name}'", llvm.root().display())
                })?;
                let archives = listed
                    .iter()
                    .filter_map(|file| file.to_str()?.strip_prefix("lib")?.strip_suffix(".a"));
                let parts = archives.filter(|name| {
                    self.find(&format!("lib{name}.a")).is_some() && name.starts_with("LLVM")
                });
                return Ok(parts
                    .map(|part| self.component(part, llvm))
                    .collect::<Result<Vec<_>>>()?
                    .concat());
            }
        };
        let whole = self.find(shared).filter(|&index| !self.libraries[index].is_archive());
        let found = match (whole, self.linkage) {
            (Some(whole), Linkage::Shared) => vec![whole],
            (Some(whole), Linkage::Static) => self.parts_of(whole, prefix),
            (None, _) => (0..self.libraries.len())
                .filter(|&index| file_name(&self.libraries[index].path).starts_with(prefix))
                .collect(),
        };
        ensure!(
            !found.is_empty(),
            "{} has no such libraries of {name}; install the package {package}",
            llvm.root().display()
        );
        Ok(found)
    }

    pub fn for_components(&self, names: &[String], llvm: &Llvm) -> Result<LinkList> {
        let mut roots = names
            .iter()
            .map(|name| self.component(name, llvm))
            .collect::<Result<Vec<_>>>()?
            .concat();
        // Clang's headers call into LLVM.
        roots.extend(self.find("libLLVM").filter(|&index| {
            self.linkage == Linkage::Shared && !self.libraries[index].is_archive()
        }));
        self.closure(roots)
    }

    pub fn for_symbols(&self, symbols: &[&[u8]]) -> Result<LinkList> {
        self.closure(
            symbols
                .iter()
                .filter_map(|symbol| self.provider(symbol).transpose())
                .collect::<Result<_>>()?,
        )
    }

    fn provider(&self, symbol: &[u8]) -> Result<Option<usize>> {
        match (self.providers().get(symbol), extension_of(symbol)) {
            (None, Some(extension)) => bail!(
                "this LLVM was built with {extension}, whose libraries are missing; install the package lib{}-{}-dev",
                extension.to_lowercase(),
                self.major
            ),
            (found, _) => Ok(found.copied()),
        }
    }

    fn needs(&self, index: usize) -> Result<Vec<usize>> {
        if !self.libraries[index].is_archive() {
            return Ok(Vec::new());
        }
        let own: FxHashSet<_> = self.libraries[index].offered().into_iter().collect();
        let wanted =
            self.libraries[index].strong_symbols(false).filter(|symbol| !own.contains(symbol));
        let providers = wanted.filter_map(|symbol| self.provider(symbol).transpose());
        Ok(providers.collect::<Result<std::collections::BTreeSet<_>>>()?.into_iter().collect())
    }

    fn closure(&self, roots: Vec<usize>) -> Result<LinkList> {
        // Each library is finished after all that it needs, bar those on the way to it.
        let (mut finished, mut is_open, mut has_cycle) = (Vec::new(), FxHashMap::default(), false);
        let mut path = vec![(None, roots)];
        while let Some((index, needs)) = path.last_mut() {
            match needs.pop().map(|next| (next, is_open.get(&next).copied())) {
                Some((_, Some(is_open))) => has_cycle |= is_open,
                Some((next, None)) => {
                    is_open.insert(next, true);
                    path.push((Some(next), self.needs(next)?));
                }
                None => {
                    is_open.extend(index.map(|index| (index, false)));
                    finished.extend(*index);
                    path.pop();
                }
            }
        }
        let (archives, mut shared): (Vec<_>, Vec<_>) =
            finished.into_iter().rev().partition(|&index| self.libraries[index].is_archive());
        shared.sort_unstable();
        let paths = |indices: Vec<usize>| {
            indices.into_iter().map(|index| self.libraries[index].path.clone()).collect()
        };
        Ok(LinkList { archives: paths(archives), has_cycle, shared: paths(shared) })
    }
}

impl LinkList {
    /// As arguments, with the words that start and end a group as the caller spells them.
    pub fn arguments(&self, [start, end]: [&str; 2]) -> Vec<OsString> {
        let bracket = |word: &str| Vec::from_iter(self.has_cycle.then(|| word.into()));
        let words = |paths: &[PathBuf]| paths.iter().map(OsString::from).collect();
        [bracket(start), words(&self.archives), bracket(end), words(&self.shared)].concat()
    }
}
