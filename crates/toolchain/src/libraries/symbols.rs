//! What a library defines and needs.

use anyhow::{Context, Result};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::archive::ArchiveFile;
use object::read::elf::{Dyn, FileHeader, Sym};
use std::path::{Path, PathBuf};

pub type Name = &'static [u8];

/// Maps a regular file for the rest of the process.
#[allow(unsafe_code, reason = "mapping a file is unsafe by nature")]
pub fn map(path: &Path) -> Option<&'static [u8]> {
    let file = path.is_file().then(|| std::fs::File::open(path).ok())??;
    // SAFETY: like every linker, we rely on inputs not changing while we run.
    let map = unsafe { memmap2::Mmap::map(&file) }.ok()?;
    Some(Box::leak(Box::new(map)))
}

pub struct Library {
    pub path: PathBuf,
    data: &'static [u8],
}

/// The global symbols of an ELF file, each with its entry.
fn elf_symbols(data: &'static [u8], table: u32) -> Vec<(Name, &'static elf::Sym64<LE>)> {
    let read = || {
        let symbols =
            FileHeader64::<LE>::parse(data)?.sections(LE, data)?.symbols(LE, data, table)?;
        let global = symbols.iter().filter(|symbol| !symbol.is_local());
        global
            .map(|symbol| Ok((symbols.symbol_name(LE, symbol)?, symbol)))
            .collect::<object::Result<_>>()
    };
    read().unwrap_or_default()
}

impl Library {
    pub fn open(path: PathBuf) -> Result<Self> {
        let data = map(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { path, data })
    }

    pub fn is_archive(&self) -> bool {
        self.data.starts_with(&object::archive::MAGIC)
    }

    /// An archive's own index says this without any member being read.
    pub fn offered(&self) -> Vec<Name> {
        match ArchiveFile::parse(self.data) {
            Ok(archive) => archive
                .symbols()
                .ok()
                .flatten()
                .into_iter()
                .flatten()
                .flatten()
                .map(|symbol| symbol.name())
                .collect(),
            Err(_) => {
                let symbols = elf_symbols(self.data, elf::SHT_DYNSYM).into_iter();
                symbols
                    .filter(|(_, symbol)| !symbol.is_undefined(LE))
                    .map(|(name, _)| name)
                    .collect()
            }
        }
    }

    /// The symbols of an archive's members that are not weak, and are defined or not as asked.
    pub fn strong_symbols(&self, are_defined: bool) -> impl Iterator<Item = Name> {
        let members = ArchiveFile::parse(self.data)
            .into_iter()
            .flat_map(|archive| archive.members().flatten());
        let symbols = members.flat_map(|member| {
            elf_symbols(member.data(self.data).unwrap_or_default(), elf::SHT_SYMTAB)
        });
        symbols
            .filter(move |(_, symbol)| !symbol.is_weak() && symbol.is_undefined(LE) != are_defined)
            .map(|(name, _)| name)
    }

    /// The file names of the shared libraries that this shared library loads.
    pub fn loads(&self) -> Vec<Name> {
        dynamic_strings(self.data, elf::DT_NEEDED)
    }
}

/// The values of a shared library's dynamic entries with this tag.
pub fn dynamic_strings(data: &[u8], tag: u32) -> Vec<&[u8]> {
    let read = || {
        let sections = FileHeader64::<LE>::parse(data).ok()?.sections(LE, data).ok()?;
        let (entries, strings) = sections.dynamic(LE, data).ok()??;
        let strings = sections.strings(LE, data, strings).ok()?;
        let tagged = entries.iter().filter(|entry| entry.tag32(LE) == Some(tag));
        tagged.map(|entry| entry.string(LE, strings).ok()).collect::<Option<Vec<_>>>()
    };
    read().unwrap_or_default()
}
