//! The parts of ELF files that we read.

use crate::object::Symbol;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as LE, SectionIndex};

/// The sections that hold an object's bitcode and its `clang -cc1` arguments.
pub(crate) type Sections = [&'static str; 2];

pub(crate) const CLANGS: Sections = [".llvmbc", ".llvmcmd"];
/// Under clang's names, `ar` and `nm` hand the object to any LLVM plugin that is installed, and
/// an older one loses its symbols or aborts.
pub(crate) const OURS: Sections = [".enzyme.bitcode", ".enzyme.command"];

/// Where a Rust object has its bitcode: in a library, and elsewhere.
pub(crate) const RUSTS: [&str; 2] = [".llvmbc", ".llvm.lto"];
const SHT_LLVM_LTO: u32 = 0x6fff_4c0c;

/// A 64-bit little-endian ELF file. Others are left to the linker.
#[derive(Clone, Copy)]
pub(crate) struct Elf<'a> {
    pub data: &'a [u8],
    pub header: &'a FileHeader64<LE>,
    pub sections: SectionTable<'a, FileHeader64<LE>>,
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

    pub fn find(self, name: &str) -> Option<(SectionIndex, &'a SectionHeader64<LE>)> {
        // Most sections are loaded into memory, and can be passed over without reading a name.
        let is_note = |section: &SectionHeader64<LE>| {
            [elf::SHT_PROGBITS, SHT_LLVM_LTO].contains(&section.sh_type(LE))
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

    pub fn has_unexcluded_bitcode(self) -> bool {
        self.find(CLANGS[0])
            .is_some_and(|(_, section)| section.sh_flags(LE) & u64::from(elf::SHF_EXCLUDE) == 0)
    }

    pub fn symbol_table(self) -> object::read::elf::SymbolTable<'a, FileHeader64<LE>> {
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
