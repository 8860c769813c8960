//! Flags for linking against LLVM, and the ways of printing them.

use anyhow::Result;
use clap::ValueEnum;
use enzyme_link::cache::{self, Cache};
use enzyme_toolchain::Llvm;
use enzyme_toolchain::libraries::{Catalogue, Linkage};
use enzyme_wrappers::joined;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

pub fn ldflags(llvm: &Llvm) -> Vec<OsString> {
    let directory = llvm.library_directory();
    // A comma would end the path in `-Wl,`.
    let run_path = match directory.as_os_str().as_bytes().contains(&b',') {
        true => vec!["-Xlinker".into(), joined("-rpath=", &directory)],
        false => vec![joined("-Wl,-rpath,", &directory)],
    };
    [vec![joined("-L", &directory)], run_path].concat()
}

/// Reading the libraries takes up to half a second, so the answer is kept while they stay the same.
pub fn libs(llvm: &Llvm, linkage: Linkage, components: &[String]) -> Result<Vec<OsString>> {
    let directory = llvm.library_directory();
    let files = fs_err::read_dir(&directory)?.flatten().map(|entry| entry.path());
    let versions: BTreeMap<_, _> =
        files.map(|path| (OsString::from(&path), cache::version(&path).ok())).collect();
    let key = cache::digest(&(versions, linkage == Linkage::Static, components));
    let cache = Cache::open(cache::digest(&cache::version(&std::env::current_exe()?)?), u64::MAX);
    let is_there = |word: &OsString| !Path::new(word).is_absolute() || Path::new(word).exists();
    if let Some(words) = cache.get::<Vec<OsString>>(key).filter(|words| words.iter().all(is_there))
    {
        return Ok(words);
    }
    let list = Catalogue::read(&directory, linkage)?.for_components(components, llvm)?;
    let words = list.arguments(["-Wl,--start-group", "-Wl,--end-group"]);
    cache.put(key, &words);
    Ok(words)
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// One line, quoted where a shell needs it
    Shell,
    /// Instructions for a cargo build script to print
    Cargo,
    /// A CMake list
    Cmake,
}

/// Escapes only what it must, since `$(enzyme-config ...)` removes no quotes.
fn for_shell(word: &OsStr) -> Vec<u8> {
    let is_plain = |byte: u8| {
        byte.is_ascii_alphanumeric() || b"+,-./:=@_%".contains(&byte) || !byte.is_ascii()
    };
    word.as_bytes()
        .iter()
        .flat_map(|&byte| (!is_plain(byte)).then_some(b'\\').into_iter().chain([byte]))
        .collect()
}

fn for_cargo(word: &OsStr) -> Vec<u8> {
    let path = Path::new(word);
    match (path.parent().filter(|_| path.is_absolute()), path.file_name()) {
        (Some(directory), Some(name)) => {
            let kind = if name.as_bytes().ends_with(b".a") {
                "static:-bundle,+verbatim="
            } else {
                "dylib:+verbatim="
            };
            let parts = [
                "cargo::rustc-link-search=native=".as_ref(),
                directory.as_os_str(),
                "\ncargo::rustc-link-lib=".as_ref(),
                kind.as_ref(),
                name,
            ];
            parts.into_iter().collect::<OsString>().into_vec()
        }
        _ => joined("cargo::rustc-link-arg=", word).into_vec(),
    }
}

pub fn for_cmake(word: &OsStr) -> Vec<u8> {
    word.as_bytes()
        .iter()
        .flat_map(|&byte| (byte == b';').then_some(b'\\').into_iter().chain([byte]))
        .collect()
}

impl Format {
    pub fn write(self, words: &[OsString]) -> Result<OsString> {
        let (each, between): (fn(&OsStr) -> Vec<u8>, u8) = match self {
            Self::Shell => (for_shell, b' '),
            Self::Cargo => (for_cargo, b'\n'),
            Self::Cmake => (for_cmake, b';'),
        };
        anyhow::ensure!(
            words.iter().all(|word| !word.as_bytes().contains(&b'\n')),
            "a path has a line break in it"
        );
        Ok(OsString::from_vec(
            words.iter().map(|word| each(word)).collect::<Vec<_>>().join(&between),
        ))
    }
}
