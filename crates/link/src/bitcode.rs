//! The symbol table that LLVM writes beside each module, read without LLVM.
//!
//! The formats are in LLVM's `BitCodeFormat` document and `llvm/Object/IRSymtab.h`.

use crate::object::Symbol;

pub const MAGIC: &[u8] = b"BC\xC0\xDE";

const STRING_TABLE_BLOCK: u32 = 23;
const SYMBOL_TABLE_BLOCK: u32 = 25;

/// Offsets in the symbol table's header, in 32-bit words.
const PRODUCER: usize = 1;
const SYMBOLS_RANGE: usize = 7;
const SOURCE_FILE_NAME: usize = 13;
const SYMBOL_BYTES: usize = 24;

const VISIBILITY: u32 = 0b11;
const UNDEFINED: u32 = 1 << 3;
const WEAK: u32 = 1 << 4;
const COMMON: u32 = 1 << 5;
const GLOBAL: u32 = 1 << 10;
const FORMAT_SPECIFIC: u32 = 1 << 11;

#[derive(Clone, Copy, Default)]
pub struct Bitcode<'a> {
    pub bytes: &'a [u8],
    /// The names of all symbols, local ones too, run together.
    pub strings: &'a [u8],
    table: &'a [u8],
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(index.checked_mul(4)?..)?.first_chunk()?))
}

struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl Bits<'_> {
    fn fixed(&mut self, width: u32) -> Option<u32> {
        (0..width.min(32)).try_fold(0, |value, shift| {
            let bit = (self.bytes.get(self.position / 8)? >> (self.position % 8)) & 1;
            self.position += 1;
            Some(value | u32::from(bit) << shift)
        })
    }

    fn variable(&mut self, width: u32) -> Option<u32> {
        let (mut value, mut shift, more) = (0, 0, 1 << (width - 1));
        loop {
            let chunk = self.fixed(width)?;
            value |= (chunk & !more).checked_shl(shift)?;
            shift += width - 1;
            if chunk & more == 0 {
                return Some(value);
            }
        }
    }
}

/// Both tables are blocks that define one abbreviation, and use it for one blob.
fn blob(block: &[u8], abbreviation_width: u32) -> Option<&[u8]> {
    let mut bits = Bits { bytes: block, position: 0 };
    let definition = (
        bits.fixed(abbreviation_width)?,
        bits.variable(5)?,
        bits.fixed(1)?,
        bits.variable(8)?,
        bits.fixed(4)?,
    );
    if definition != (2, 2, 1, 1, 0b1010) || bits.fixed(abbreviation_width)? != 4 {
        return None;
    }
    let length = bits.variable(6)? as usize;
    block.get(bits.position.next_multiple_of(32) / 8..)?.get(..length)
}

impl<'a> Bitcode<'a> {
    /// Reads modules that a relocatable link has put end to end. A damaged one ends the list.
    pub fn split(mut section: &'a [u8]) -> Vec<Self> {
        let mut modules = Vec::new();
        while let Some(module) = section.iter().position(|&byte| byte != 0).and_then(|start| {
            section = &section[start..];
            Self::first(section)
        }) {
            section = &section[module.bytes.len()..];
            modules.push(module);
        }
        modules
    }

    fn first(bytes: &'a [u8]) -> Option<Self> {
        let (mut module, mut rest) = (Self::default(), bytes.strip_prefix(MAGIC)?);
        // A block starts with the code 1, its kind, its abbreviation width and its length.
        while let Some(header) = word(rest, 0).filter(|header| header & 0b11 == 1) {
            let (block, after) = rest.get(8..)?.split_at_checked(word(rest, 1)? as usize * 4)?;
            match (header >> 2) & 0xFF {
                STRING_TABLE_BLOCK => module.strings = blob(block, (header >> 10) & 0xF)?,
                SYMBOL_TABLE_BLOCK => module.table = blob(block, (header >> 10) & 0xF)?,
                _ => {}
            }
            rest = after;
        }
        Some(Self { bytes: &bytes[..bytes.len() - rest.len()], ..module })
    }

    fn string(self, entry: &[u8], index: usize) -> Option<&'a [u8]> {
        self.strings.get(word(entry, index)? as usize..)?.get(..word(entry, index + 1)? as usize)
    }

    /// The major version of the LLVM that wrote this.
    pub fn llvm_major(self) -> Option<u32> {
        str::from_utf8(self.string(self.table, PRODUCER)?).ok()?.split('.').next()?.parse().ok()
    }

    pub fn source_file(self) -> &'a [u8] {
        self.string(self.table, SOURCE_FILE_NAME).unwrap_or_default()
    }

    /// The symbols that the linker would see in this module's object file.
    pub fn symbols(self) -> impl Iterator<Item = Symbol<'a>> {
        let range = |index| word(self.table, SYMBOLS_RANGE + index).unwrap_or(0) as usize;
        let entries = self
            .table
            .get(range(0)..)
            .unwrap_or_default()
            .chunks_exact(SYMBOL_BYTES)
            .take(range(1));
        entries.filter_map(move |entry| {
            let flags =
                word(entry, 5).filter(|flags| flags & (GLOBAL | FORMAT_SPECIFIC) == GLOBAL)?;
            Some(Symbol {
                name: self.string(entry, 0)?,
                is_defined: flags & UNDEFINED == 0,
                is_weak: flags & (WEAK | COMMON) != 0,
                is_exported: flags & VISIBILITY == 0,
            })
        })
    }
}
