//! Changes a Rust object in place of compiling it again: sends each request to its site, and gives
//! global names to the local symbols that derivatives use.
//!
//! Symbols are only added, at the end of a new table, so every index in the object stays valid.

use crate::elf::Elf;
use anyhow::{Context, Result, bail};
use enzyme_derive::{Site, names};
use object::elf::{self, Rela64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex};
use rustc_hash::FxHashMap;

/// The name that a symbol had before rustc's last round of optimisation.
pub fn first_name(name: &[u8]) -> &[u8] {
    let suffixes =
        [".llvm.", ".specialized."].map(|suffix| memchr::memmem::find(name, suffix.as_bytes()));
    &name[..suffixes.into_iter().flatten().min().unwrap_or(name.len())]
}

struct Table {
    symbols: Vec<Sym64<LE>>,
    names: Vec<u8>,
    /// Section numbers that are too large for a symbol's own field.
    large_sections: Vec<u32>,
}

impl Table {
    fn add(&mut self, name: &str, mut symbol: Sym64<LE>, section: usize) -> u32 {
        symbol.st_name.set(LE, self.names.len() as u32);
        symbol.set_st_info(elf::STB_GLOBAL, symbol.st_type());
        symbol.st_other = elf::STV_HIDDEN;
        self.names.extend(name.bytes().chain([0]));
        self.symbols.push(symbol);
        self.large_sections.push(if symbol.st_shndx(LE) == elf::SHN_XINDEX {
            section as u32
        } else {
            0
        });
        self.symbols.len() as u32 - 1
    }
}

/// `exports` are program-wide names.
pub fn patch(object: Elf, sites: &[Site], exports: &[String]) -> Result<Vec<u8>> {
    let (old, mut data) = (object.symbol_table(), object.data.to_vec());
    let section_of = |index, symbol| {
        old.symbol_section(LE, symbol, index).ok().flatten().map_or(0, |section| section.0)
    };
    let name_of = |symbol| first_name(old.symbol_name(LE, symbol).unwrap_or_default());
    let large_sections = old.enumerate().map(|(index, _)| old.shndx(LE, index).unwrap_or(0));
    let mut table = Table {
        symbols: old.symbols().to_vec(),
        names: object.symbol_names().to_vec(),
        large_sections: large_sections.collect(),
    };
    let defined = || old.enumerate().filter(|(_, symbol)| !symbol.is_undefined(LE));
    let by_name: FxHashMap<_, _> =
        defined().map(|(index, symbol)| (name_of(symbol), (index, symbol))).collect();
    for export in exports {
        let local = names::unqualified(export);
        let &(index, symbol) = by_name
            .get(local.as_bytes())
            .with_context(|| format!("it has no '{}' to share", names::readable(local)))?;
        table.add(export, *symbol, section_of(index, symbol));
    }

    let sites: FxHashMap<_, _> =
        sites.iter().map(|site| (site.home.as_bytes(), &site.symbol)).collect();
    let mut homes = FxHashMap::<_, Vec<_>>::default();
    for (index, symbol) in defined() {
        if let Some(site) = sites.get(name_of(symbol)) {
            let code = symbol.st_value(LE)..symbol.st_value(LE) + symbol.st_size(LE);
            homes
                .entry(section_of(index, symbol))
                .or_default()
                .push((code, table.add(site, Sym64::default(), 0)));
        }
    }
    let is_request = |symbol: &Sym64<LE>| {
        symbol.is_undefined(LE)
            && str::from_utf8(old.symbol_name(LE, symbol).unwrap_or_default())
                .is_ok_and(names::is_enzyme_function)
    };
    let requests: Vec<_> =
        old.enumerate().filter(|(_, symbol)| is_request(symbol)).map(|(index, _)| index).collect();
    for section in object.sections.iter().filter(|_| !requests.is_empty()) {
        let Some((relocations, _)) = section.rela(LE, object.data)? else { continue };
        let homes = homes.get(&(section.sh_info(LE) as usize));
        for (number, mut relocation) in relocations.iter().copied().enumerate() {
            if requests.contains(&SymbolIndex(relocation.r_sym(LE, false) as usize)) {
                let at = relocation.r_offset.get(LE);
                let Some(&(_, site)) =
                    homes.into_iter().flatten().find(|(code, _)| code.contains(&at))
                else {
                    bail!(
                        "it calls Enzyme directly; in Rust, ask for derivatives with the crate enzyme-autodiff"
                    );
                };
                relocation.set_r_info(LE, false, site, relocation.r_type(LE, false));
                overwrite(
                    &mut data,
                    section.sh_offset(LE) as usize + number * size_of::<Rela64<LE>>(),
                    &relocation,
                );
            }
        }
    }
    for request in requests {
        table.symbols[request.0].set_st_info(elf::STB_WEAK, elf::STT_NOTYPE);
    }

    for (index, contents) in [
        (old.section(), object::bytes_of_slice(&table.symbols)),
        (old.string_section(), &table.names),
        (old.shndx_section(), object::bytes_of_slice(&table.large_sections)),
    ] {
        if index != SectionIndex(0) {
            let mut header = *object.sections.section(index)?;
            data.resize(data.len().next_multiple_of(8), 0);
            header.sh_offset.set(LE, data.len() as u64);
            header.sh_size.set(LE, contents.len() as u64);
            data.extend(contents);
            overwrite(
                &mut data,
                object.header.e_shoff(LE) as usize + index.0 * size_of::<SectionHeader64<LE>>(),
                &header,
            );
        }
    }
    Ok(data)
}

fn overwrite<T: object::Pod>(data: &mut [u8], at: usize, value: &T) {
    data[at..][..size_of::<T>()].copy_from_slice(object::bytes_of(value));
}

/// The size of each variable that an object defines, local ones too, and 0 for each function.
/// A variable that was split into parts, such as `NAME.0`, has the size 0 as well.
pub fn sizes(object: Elf<'static>) -> FxHashMap<&'static [u8], u64> {
    let (table, mut sizes) = (object.symbol_table(), FxHashMap::default());
    for symbol in table.iter().filter(|symbol| !symbol.is_undefined(LE)) {
        let name = first_name(table.symbol_name(LE, symbol).unwrap_or_default());
        sizes.insert(name, if symbol.st_type() == elf::STT_FUNC { 0 } else { symbol.st_size(LE) });
        if let Some(dot) = memchr::memrchr(b'.', name)
            .filter(|&dot| name[dot + 1..].iter().all(u8::is_ascii_digit))
        {
            sizes.entry(&name[..dot]).or_insert(0);
        }
    }
    sizes
}
