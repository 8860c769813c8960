//! The parts of ELF files that we read or change.

use crate::object::Symbol;
use anyhow::{Context, Result};
use enzyme_toolchain::Llvm;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as LE, SectionIndex};
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

pub(crate) const BITCODE_SECTION: &str = ".llvmbc";
pub(crate) const COMMAND_SECTION: &str = ".llvmcmd";

/// A 64-bit little-endian ELF file. Others are left to the linker.
#[derive(Clone, Copy)]
pub(crate) struct Elf<'a> {
    data: &'a [u8],
    header: &'a FileHeader64<LE>,
    sections: SectionTable<'a, FileHeader64<LE>>,
}

impl<'a> Elf<'a> {
    pub fn parse(data: &'a [u8]) -> Option<Self> {
        let header = FileHeader64::<LE>::parse(data).ok()?;
        Some(Self { data, header, sections: header.sections(header.endian().ok()?, data).ok()? })
    }

    pub fn is_shared(self) -> bool {
        self.header.e_type(LE) == elf::ET_DYN
    }

    pub fn has_constructors(self) -> bool {
        self.sections.iter().any(|section| section.sh_type(LE) == elf::SHT_INIT_ARRAY)
    }

    fn find(self, name: &str) -> Option<(SectionIndex, &'a SectionHeader64<LE>)> {
        // Most sections are loaded into memory, and can be passed over without reading a name.
        let is_note = |section: &SectionHeader64<LE>| {
            section.sh_type(LE) == elf::SHT_PROGBITS
                && section.sh_flags(LE) & u64::from(elf::SHF_ALLOC) == 0
        };
        self.sections.enumerate().find(|(_, section)| {
            is_note(section) && self.sections.section_name(LE, section) == Ok(name.as_bytes())
        })
    }

    pub fn section(self, name: &str) -> &'a [u8] {
        self.find(name)
            .and_then(|(_, section)| section.data(LE, self.data).ok())
            .unwrap_or_default()
    }

    /// The offset and new value of each flags field that would keep bitcode out of a final link.
    fn exclusions(self) -> impl Iterator<Item = (u64, u64)> {
        [BITCODE_SECTION, COMMAND_SECTION].into_iter().filter_map(move |name| {
            let (index, section) = self.find(name)?;
            let offset = index.0 * size_of::<SectionHeader64<LE>>()
                + offset_of!(SectionHeader64<LE>, sh_flags);
            let flags = section.sh_flags(LE) | u64::from(elf::SHF_EXCLUDE);
            (flags != section.sh_flags(LE))
                .then_some((self.header.e_shoff(LE) + offset as u64, flags))
        })
    }

    pub fn has_unexcluded_bitcode(self) -> bool {
        self.exclusions().next().is_some()
    }

    fn symbol_table(self) -> object::read::elf::SymbolTable<'a, FileHeader64<LE>> {
        let kind = if self.is_shared() { elf::SHT_DYNSYM } else { elf::SHT_SYMTAB };
        self.sections.symbols(LE, self.data, kind).unwrap_or_default()
    }

    pub fn symbol_names(self) -> &'a [u8] {
        let strings = self.sections.section(self.symbol_table().string_section());
        strings.and_then(|section| section.data(LE, self.data)).unwrap_or_default()
    }

    /// How many source files went into this object.
    pub fn source_count(self) -> usize {
        self.symbol_table().iter().filter(|symbol| symbol.st_type() == elf::STT_FILE).count()
    }

    pub fn symbols(self) -> Vec<Symbol<'a>> {
        let table = self.symbol_table();
        let global = table.iter().filter(|symbol| !symbol.is_local());
        global
            .filter_map(|symbol| {
                Some(Symbol {
                    name: table.symbol_name(LE, symbol).ok()?,
                    is_defined: !symbol.is_undefined(LE),
                    is_weak: symbol.st_bind() != elf::STB_GLOBAL || symbol.is_common(LE),
                    is_exported: symbol.st_visibility() == elf::STV_DEFAULT,
                })
            })
            .collect()
    }
}

/// Marks an object's bitcode so that every linker leaves it out of a program or shared library.
pub fn exclude_bitcode(path: &Path) -> Result<()> {
    let Some(elf) = crate::inputs::map(path).and_then(Elf::parse) else { return Ok(()) };
    for (offset, flags) in elf.exclusions() {
        fs_err::OpenOptions::new()
            .write(true)
            .open(path)?
            .file()
            .write_all_at(&flags.to_le_bytes(), offset)?;
    }
    Ok(())
}

/// For bitcode that could not be marked, as that which the linker's own LTO puts out.
pub(crate) fn remove_bitcode(program: &Path, llvm: &Llvm) -> Result<()> {
    if crate::inputs::map(program)
        .and_then(Elf::parse)
        .is_none_or(|elf| elf.section(BITCODE_SECTION).is_empty())
    {
        return Ok(());
    }
    let own = llvm.tool("llvm-objcopy");
    let mut objcopy = Command::new(if own.is_file() { &own } else { Path::new("objcopy") });
    objcopy.args(["-R", BITCODE_SECTION, "-R", COMMAND_SECTION]).arg(Path::new(".").join(program));
    enzyme_process::check(&mut objcopy).context("cannot remove the bitcode from the output")
}
