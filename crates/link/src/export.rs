//! `--enzyme-export-bitcode`: what a shared library keeps so that its users can differentiate it.
//!
//! Their derivatives copy its functions, but must share its variables and the addresses of its
//! functions. So it exports those that are hidden, under the names that a slice has for them.

use crate::cache::digest;
use crate::object::Object;
use crate::program::{LinkedProgram, UnitEntry};
use crate::session::Session;
use anyhow::Result;
use enzyme_derive::{Definition, Origin, UnitId, names};
use enzyme_toolchain::libraries::map;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const SECTION: &str = ".enzyme.library";
const VERSION: u32 = 1;
const SIDE_FILE_SUFFIX: &str = ".enzyme";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Inside,
    /// In a file of its own, which installing leaves behind.
    Beside,
}

#[derive(Serialize, Deserialize)]
pub struct Library<'a> {
    version: u32,
    /// A symbol that the library exports, and that any change to its code renames.
    pub stamp: &'a str,
    #[serde(borrow)]
    pub units: Vec<LibraryUnit<'a>>,
}

#[derive(Serialize, Deserialize)]
pub struct LibraryUnit<'a> {
    pub id: UnitId,
    #[serde(with = "serde_bytes")]
    pub bitcode: &'a [u8],
    #[serde(with = "serde_bytes")]
    pub command: &'a [u8],
    /// The unit's symbols that the library may not export, each with the unit that defines it.
    pub hidden: BTreeMap<String, UnitId>,
}

fn side_file(library: &Path) -> PathBuf {
    let mut path = library.canonicalize().unwrap_or(library.to_owned()).into_os_string();
    path.push(SIDE_FILE_SUFFIX);
    path.into()
}

impl Library<'static> {
    /// What a shared library has exported, unless that is from another build of it, or out of reach.
    pub fn of(object: &Object, path: &Path) -> Option<Self> {
        let inside = Some(object.elf()?.section(SECTION)).filter(|section| !section.is_empty());
        let library: Self = postcard::from_bytes(inside.or_else(|| map(&side_file(path)))?).ok()?;
        let has_stamp = object
            .symbols()
            .iter()
            .any(|symbol| symbol.is_defined && symbol.name == library.stamp.as_bytes());
        (library.version == VERSION && has_stamp).then_some(library)
    }
}

fn write_stamp(stamp: &str, directory: &Path) -> Result<PathBuf> {
    use object::{BinaryFormat, Endianness, Object as _, SectionKind, SymbolKind, write};
    let architecture =
        object::read::elf::ElfFile64::<Endianness>::parse(enzyme_runtime::OBJECT)?.architecture();
    let mut file = write::Object::new(BinaryFormat::Elf, architecture, Endianness::Little);
    file.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Other);
    let section = file.section_id(write::StandardSection::ReadOnlyData);
    let value = file.append_section_data(section, &[0], 1);
    file.add_symbol(write::Symbol {
        name: stamp.into(),
        value,
        size: 1,
        kind: SymbolKind::Data,
        scope: object::SymbolScope::Dynamic,
        weak: false,
        section: write::SymbolSection::Section(section),
        flags: object::SymbolFlags::None,
    });
    let path = directory.join("stamp.o");
    fs_err::write(&path, file.write()?)?;
    Ok(path)
}

pub struct Export {
    /// Symbols that the objects must define, each with its unit.
    pub imports: Vec<(String, Option<UnitId>)>,
    /// For the linker: an object that defines the stamp.
    pub argument: OsString,
    contents: Vec<u8>,
    place: Place,
}

impl Export {
    pub fn plan(session: &Session, program: &LinkedProgram, place: Place) -> Result<Self> {
        let tag = &digest(&program.line.output.file_name().map(|name| name.as_encoded_bytes()))
            .to_hex()[..8];
        let mut entries: Vec<_> = program
            .loaded_objects()
            .flat_map(|object| &program.units[program.units_of(object)])
            .collect();
        entries.retain(|entry| matches!(entry.origin, Origin::Clang(_)));
        let stamp = format!(
            "enzyme.library.{}",
            &digest(&entries.iter().map(|entry| entry.digest()).collect::<Vec<_>>()).to_hex()[..24]
        );
        let home_if_hidden = |symbol: &str| {
            let is_hidden = program.line.has_version_script
                || !program.resolution.definer(symbol.as_bytes())?.symbol.is_exported;
            match program.definition(symbol) {
                Definition::Bitcode { unit, .. } if is_hidden && !unit.is_in_library() => {
                    Some(unit)
                }
                _ => None,
            }
        };
        let shared = session.for_each_unit(
            &entries,
            "finding what a library must share",
            enzyme_derive::shared_symbols,
        )?;
        let import = |symbol: String| {
            let home = names::split_qualified(&symbol)
                .map(|(_, unit)| unit)
                .or_else(|| home_if_hidden(&symbol))?;
            Some((names::qualified(names::unqualified(&symbol), &home.within(tag)), Some(home)))
        };
        let imports = shared.into_iter().flatten().filter_map(import).collect();

        let unit = |entry: &&UnitEntry| {
            let symbols =
                entry.bitcode.symbols().filter_map(|symbol| str::from_utf8(symbol.name).ok());
            LibraryUnit {
                id: entry.id.within(tag),
                bitcode: entry.bitcode.bytes,
                command: if let Origin::Clang(command) = entry.origin { command } else { &[] },
                hidden: symbols
                    .filter_map(|symbol| {
                        Some((symbol.to_owned(), home_if_hidden(symbol)?.within(tag)))
                    })
                    .collect(),
            }
        };
        let library =
            Library { version: VERSION, stamp: &stamp, units: entries.iter().map(unit).collect() };
        Ok(Self {
            imports,
            argument: write_stamp(&stamp, session.scratch())?.into(),
            contents: postcard::to_stdvec(&library)?,
            place,
        })
    }

    /// Once the library is linked.
    pub fn store(&self, library: &Path) -> Result<()> {
        match self.place {
            Place::Inside => crate::sections::add(library, SECTION, &self.contents),
            Place::Beside => Ok(fs_err::write(side_file(library), &self.contents)?),
        }
    }
}
