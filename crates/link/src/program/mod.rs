//! The program being linked, as translation units with bitcode.

mod symbols;

use crate::bitcode::Bitcode;
use crate::export::Library;
use crate::inputs::Inputs;
use crate::line::Line;
use crate::object::contains;
use crate::options::Options;
use crate::resolve::Resolution;
use anyhow::{Context, Result, ensure};
use enzyme_derive::{Origin, Unit, UnitId, names};
use enzyme_toolchain::{LLVM_MAJORS, Llvm, Toolchain};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;

pub struct UnitEntry {
    pub id: UnitId,
    pub object: usize,
    pub bitcode: Bitcode<'static>,
    pub origin: Origin<'static>,
    /// For a unit of a shared library, the symbols that are only to be had under qualified names.
    hidden: BTreeMap<String, UnitId>,
    digest: OnceCell<blake3::Hash>,
    sizes: OnceCell<FxHashMap<&'static [u8], u64>>,
}

impl UnitEntry {
    fn new(id: UnitId, object: usize, bitcode: Bitcode<'static>, origin: Origin<'static>) -> Self {
        Self {
            id,
            object,
            bitcode,
            origin,
            hidden: BTreeMap::new(),
            digest: OnceCell::new(),
            sizes: OnceCell::new(),
        }
    }

    pub fn unit(&self) -> Unit<'_> {
        Unit {
            id: &self.id,
            bitcode: self.bitcode.bytes,
            origin: self.origin,
            hidden: &self.hidden,
        }
    }

    /// Covers the unit's name and bitcode.
    pub fn digest(&self) -> blake3::Hash {
        *self.digest.get_or_init(|| {
            crate::cache::digest(&(&self.id, blake3::hash(self.bitcode.bytes), &self.hidden))
        })
    }
}

pub struct LinkedProgram<'a> {
    pub line: &'a Line,
    pub inputs: &'a Inputs,
    pub resolution: Resolution,
    pub units: Vec<UnitEntry>,
    units_of_objects: Vec<Range<usize>>,
    by_id: FxHashMap<UnitId, usize>,
    /// By the object, for each shared library that has exported its bitcode.
    stamps: FxHashMap<usize, &'static str>,
    unlisted: OnceCell<FxHashMap<&'static [u8], usize>>,
}

impl<'a> LinkedProgram<'a> {
    pub fn new(line: &'a Line, inputs: &'a Inputs, resolution: Resolution) -> Self {
        let (mut units, mut units_of_objects) = (Vec::new(), Vec::new());
        let mut stamps = FxHashMap::default();
        let mut occurrences = FxHashMap::<UnitId, usize>::default();
        for (object, contents) in inputs.objects.iter().enumerate() {
            let first = units.len();
            for (bitcode, command) in contents.modules() {
                let name = String::from_utf8_lossy(
                    bitcode.source_file().rsplit(|&byte| byte == b'/').next().unwrap_or_default(),
                );
                let occurrence = occurrences
                    .entry(UnitId::new(&name, 0))
                    .and_modify(|count| *count += 1)
                    .or_default();
                let id = UnitId::new(&name, *occurrence);
                let origin = match contents.is_rust {
                    true => Origin::Rustc { is_native: contents.elf().is_some() },
                    false => Origin::Clang(command),
                };
                units.push(UnitEntry::new(id, object, bitcode, origin));
            }
            if let Some(library) = contents
                .is_shared()
                .then(|| Library::of(contents, &inputs.files[contents.file].path))
                .flatten()
            {
                stamps.insert(object, library.stamp);
                let exported: FxHashSet<_> =
                    contents.symbols().iter().map(|symbol| symbol.name).collect();
                for mut unit in library.units {
                    unit.hidden.retain(|symbol, _| !exported.contains(symbol.as_bytes()));
                    let bitcode = Bitcode::split(unit.bitcode).pop().unwrap_or_default();
                    units.push(UnitEntry {
                        hidden: unit.hidden,
                        ..UnitEntry::new(unit.id, object, bitcode, Origin::Clang(unit.command))
                    });
                }
            }
            units_of_objects.push(first..units.len());
        }
        // A library may be named twice, and then the first counts.
        let by_id =
            units.iter().enumerate().rev().map(|(index, unit)| (unit.id.clone(), index)).collect();
        Self {
            line,
            inputs,
            resolution,
            units,
            units_of_objects,
            by_id,
            stamps,
            unlisted: OnceCell::new(),
        }
    }

    /// The objects whose code will be in the output.
    pub fn loaded_objects(&self) -> impl Iterator<Item = usize> {
        (0..self.inputs.objects.len()).filter(|&object| {
            self.resolution.is_loaded[object] && !self.inputs.objects[object].is_shared()
        })
    }

    /// The LLVM that compiled the newest unit if it is set up, or else one that can read it.
    pub fn llvm(&self, options: &Options) -> Result<Llvm> {
        let chosen = Llvm::find(options.llvm.as_deref())?;
        let version =
            |unit: &UnitEntry| (unit.bitcode.llvm_major().unwrap_or(chosen.major()), unit.object);
        let newest = self.units.iter().map(version).max();
        let Some((major, object)) = newest.filter(|&(major, _)| major != chosen.major()) else {
            return Ok(chosen);
        };
        let set_up = |majors| Ok(Toolchain::installed(&Llvm::among(majors)?)?.llvm);
        let last = *LLVM_MAJORS.end();
        set_up(major..=major)
            .or_else(|_: anyhow::Error| {
                ensure!(major <= last, "this cargo-enzyme reads none after {last}");
                if major < chosen.major() { Ok(chosen) } else { set_up(major..=last) }
            })
            .with_context(|| format!("{} was compiled by LLVM {major}", self.inputs.label(object)))
    }

    pub fn has_requests(&self) -> bool {
        let mut objects = self.loaded_objects().map(|object| &self.inputs.objects[object]);
        objects.any(|object| {
            object.mentions_enzyme() && object.find_undefined(names::is_enzyme_function).is_some()
        })
    }

    pub fn units_of(&self, object: usize) -> Range<usize> {
        self.units_of_objects[object].clone()
    }

    pub fn index_of(&self, id: &UnitId) -> Option<usize> {
        self.by_id.get(id).copied()
    }

    /// Those that will be loaded come first, so that their registrations win.
    pub fn registrars(&self) -> Vec<UnitId> {
        let registers = |strings| {
            contains(strings, names::ENZYME_PREFIX)
                && names::REGISTRATIONS.iter().any(|kind| contains(strings, kind))
        };
        let mut units: Vec<_> =
            self.units.iter().filter(|unit| registers(unit.bitcode.strings)).collect();
        units.sort_by_key(|unit| !self.resolution.is_loaded[unit.object]);
        units.into_iter().map(|unit| unit.id.clone()).collect()
    }

    /// The units whose code can run. In a program, that leaves out members of a whole archive
    /// which nothing refers to and which have no constructors.
    pub fn live_units(&self) -> Vec<&UnitEntry> {
        let objects = &self.inputs.objects;
        let is_root = |&object: &usize| {
            self.line.is_shared
                || objects[object].member.is_none()
                || objects[object].has_constructors()
        };
        let mut pending: Vec<_> = self.loaded_objects().filter(is_root).collect();
        let mut is_live = vec![false; objects.len()];
        while let Some(object) = pending.pop() {
            if !std::mem::replace(&mut is_live[object], true) && !objects[object].is_shared() {
                let references = objects[object]
                    .symbols()
                    .iter()
                    .map(|symbol| self.resolution.meaning(symbol.name));
                pending.extend(
                    references
                        .filter_map(|name| self.resolution.definer(name))
                        .map(|definer| definer.object),
                );
            }
        }
        // Rust's own libraries take the addresses of thousands of functions, none of them numerical.
        let is_standard = |unit: &UnitEntry| {
            self.inputs.files[objects[unit.object].file].path.iter().any(|part| part == "rustlib")
                || ["std.", "core.", "alloc."].iter().any(|name| {
                    objects[unit.object].is_rust
                        && unit.bitcode.source_file().starts_with(name.as_bytes())
                })
        };
        self.units.iter().filter(|unit| is_live[unit.object] && !is_standard(unit)).collect()
    }
}
