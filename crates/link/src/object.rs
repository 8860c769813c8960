//! One object file, archive member or shared library.

use crate::bitcode::{self, Bitcode};
use crate::elf::{self, Elf};
use enzyme_derive::names;
use memchr::memmem;
use std::cell::OnceCell;
use std::path::Path;

/// A symbol that other objects can see.
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub is_defined: bool,
    pub is_weak: bool,
    /// Whether a shared library would export it.
    pub is_exported: bool,
}

#[derive(Clone, Copy)]
enum Format<'a> {
    Elf(Elf<'a>),
    /// The product of `-flto`.
    Bitcode(Bitcode<'a>),
    Other,
}

impl<'a> Format<'a> {
    fn of(data: &'a [u8]) -> Self {
        let lto =
            || data.starts_with(bitcode::MAGIC).then(|| Bitcode::split(data).first().copied())?;
        Elf::parse(data).map(Self::Elf).or_else(|| lto().map(Self::Bitcode)).unwrap_or(Self::Other)
    }

    fn symbols(self) -> Vec<Symbol<'a>> {
        match self {
            Self::Elf(elf) => elf.symbols(),
            Self::Bitcode(bitcode) => bitcode.symbols().collect(),
            Self::Other => Vec::new(),
        }
    }
}

pub struct Object {
    /// The index of the file that this is, or is in.
    pub file: usize,
    pub member: Option<&'static [u8]>,
    pub data: &'static [u8],
    pub is_rust: bool,
    format: Format<'static>,
    symbols: OnceCell<Vec<Symbol<'static>>>,
}

pub fn contains(text: &[u8], part: &str) -> bool {
    memmem::find(text, part.as_bytes()).is_some()
}

impl Object {
    pub fn new(
        file: usize,
        path: &Path,
        member: Option<&'static [u8]>,
        data: &'static [u8],
    ) -> Self {
        let is_rust = member.unwrap_or(path.as_os_str().as_encoded_bytes()).ends_with(b".rcgu.o");
        Self { file, member, data, is_rust, format: Format::of(data), symbols: OnceCell::new() }
    }

    pub fn symbols_in(data: &[u8]) -> Vec<Symbol<'_>> {
        Format::of(data).symbols()
    }

    pub(crate) fn elf(&self) -> Option<Elf<'static>> {
        if let Format::Elf(elf) = self.format { Some(elf) } else { None }
    }

    pub fn is_shared(&self) -> bool {
        self.elf().is_some_and(Elf::is_shared)
    }

    pub fn has_constructors(&self) -> bool {
        match self.format {
            Format::Bitcode(bitcode) => contains(bitcode.strings, "llvm.global_ctors"),
            _ => self.elf().is_some_and(Elf::has_constructors),
        }
    }

    pub fn symbols(&self) -> &[Symbol<'static>] {
        self.symbols.get_or_init(|| self.format.symbols())
    }

    /// A quick test that every object which needs Enzyme passes.
    pub fn mentions_enzyme(&self) -> bool {
        match self.format {
            Format::Elf(elf) => {
                !elf.is_shared() && contains(elf.symbol_names(), names::ENZYME_PREFIX)
            }
            Format::Bitcode(bitcode) => contains(bitcode.strings, names::ENZYME_PREFIX),
            Format::Other => false,
        }
    }

    /// The first undefined symbol that passes `test`.
    pub fn find_undefined(&self, test: impl Fn(&str) -> bool) -> Option<&'static str> {
        let undefined = self.symbols().iter().filter(|symbol| !symbol.is_defined);
        undefined.filter_map(|symbol| str::from_utf8(symbol.name).ok()).find(|name| test(name))
    }

    pub fn would_leave_bitcode(&self) -> bool {
        match self.format {
            Format::Elf(elf) => !elf.is_shared() && elf.has_unexcluded_bitcode(),
            _ => !self.is_rust && !self.modules().is_empty(),
        }
    }

    /// The modules that this object was compiled from, each with its `clang -cc1` arguments.
    pub fn modules(&self) -> Vec<(Bitcode<'static>, &'static [u8])> {
        match self.format {
            // These are the maths functions that Enzyme has rules for, written on bits.
            _ if self.member.is_some_and(|name| name.starts_with(b"compiler_builtins-")) => {
                Vec::new()
            }
            Format::Elf(elf) if self.is_rust => {
                let found =
                    elf::RUSTS.into_iter().find_map(|name| Bitcode::split(elf.section(name)).pop());
                found.map(|bitcode| (bitcode, &[][..])).into_iter().collect()
            }
            Format::Bitcode(bitcode) if self.is_rust => vec![(bitcode, &[])],
            Format::Elf(elf) if !elf.is_shared() => {
                let in_sections = |[bitcode, commands]: elf::Sections| {
                    let commands = elf.section(commands);
                    let starts = memmem::find_iter(commands, b"-cc1\0")
                        .filter(|&at| at == 0 || commands[at - 1] == 0);
                    let bounds: Vec<_> = starts.chain([commands.len()]).collect();
                    let commands: Vec<_> =
                        bounds.windows(2).map(|pair| &commands[pair[0]..pair[1]]).collect();
                    Bitcode::split(elf.section(bitcode)).into_iter().zip(commands)
                };
                [elf::OURS, elf::CLANGS].into_iter().flat_map(in_sections).collect()
            }
            // Without the embedded copy there is only optimised IR, where custom rules may be lost.
            Format::Bitcode(bitcode) if contains(bitcode.strings, "llvm.embedded.module") => {
                vec![(bitcode, &[])]
            }
            _ => Vec::new(),
        }
    }
}
