//! Which unit defines each symbol, and whether the machine code has it.

use super::{LinkedProgram, UnitEntry};
use enzyme_derive::{Definition, Presence, Stamp, UnitId, names};
use rustc_hash::FxHashMap;

impl LinkedProgram<'_> {
    pub fn definition(&self, symbol: &str) -> Definition {
        let aliased = self
            .line
            .defined
            .iter()
            .rfind(|(name, _)| name == symbol)
            .map(|(_, target)| target.as_str());
        let name = self.resolution.meaning(aliased.unwrap_or(symbol).as_bytes());
        let Some(definer) = self.resolution.definer(name).or(self.resolution.offer(name)) else {
            return self.unlisted_definer(symbol).map_or(Definition::Missing, |unit| {
                Definition::Bitcode {
                    unit: self.units[unit].id.clone(),
                    name: symbol.to_owned(),
                    is_weak: false,
                    is_overridable: false,
                }
            });
        };
        let defines = |unit: &&UnitEntry| {
            unit.bitcode.symbols().any(|symbol| symbol.is_defined && symbol.name == name)
        };
        let units = &self.units[self.units_of(definer.object)];
        // A relocatable link has already chosen a strong definition over weak ones.
        let is_strong = |unit: &&UnitEntry| {
            unit.bitcode.symbols().any(|symbol| symbol.name == name && !symbol.is_weak)
        };
        let is_library = self.stamps.contains_key(&definer.object);
        let unit = if let ([only], false) = (units, is_library) {
            Some(only)
        } else {
            units.iter().filter(defines).min_by_key(|unit| !is_strong(unit))
        };
        match unit {
            Some(unit) => Definition::Bitcode {
                unit: unit.id.clone(),
                name: String::from_utf8_lossy(name).into_owned(),
                is_weak: definer.symbol.is_weak,
                is_overridable: is_library
                    || self.line.is_shared
                        && !self.inputs.objects[definer.object].is_rust
                        && definer.symbol.is_exported
                        && !self.line.binds_functions_locally,
            },
            None => Definition::Opaque {
                file: self.inputs.label(definer.object),
                is_shared: self.inputs.objects[definer.object].is_shared(),
            },
        }
    }

    /// A unit with a definition that its machine code does not list. rustc optimises a crate's units
    /// together after it has saved their bitcode, and a shared library drops unused inline functions.
    pub fn unlisted_definer(&self, symbol: &str) -> Option<usize> {
        let index = || {
            let mut definers = FxHashMap::default();
            for (index, unit) in self.units.iter().enumerate() {
                let object = &self.inputs.objects[unit.object];
                let symbols = (object.is_rust || object.is_shared())
                    .then(|| unit.bitcode.symbols())
                    .into_iter()
                    .flatten();
                definers.extend(
                    symbols
                        .filter(|symbol| symbol.is_defined && (object.is_rust || symbol.is_weak))
                        .map(|symbol| (symbol.name, index)),
                );
            }
            definers
        };
        self.unlisted.get_or_init(index).get(symbol.as_bytes()).copied()
    }

    pub fn library_of(&self, unit: &UnitId) -> Option<Stamp> {
        let object = self.units[self.index_of(unit)?].object;
        let name = self.inputs.files[self.inputs.objects[object].file].path.file_name()?;
        Some(Stamp {
            symbol: self.stamps.get(&object)?.to_string(),
            library: name.display().to_string(),
        })
    }

    pub fn presence(&self, symbol: &str) -> Presence {
        let unit = match names::split_qualified(symbol) {
            Some((_, id)) => self.index_of(&id),
            None if self
                .resolution
                .definer(symbol.as_bytes())
                .or(self.resolution.offer(symbol.as_bytes()))
                .is_some() =>
            {
                None
            }
            None => self.unlisted_definer(symbol),
        };
        let Some(unit) = unit.map(|unit| &self.units[unit]) else { return Presence::Certain };
        let object = &self.inputs.objects[unit.object];
        if object.is_shared() {
            return self
                .resolution
                .definer(symbol.as_bytes())
                .map_or(Presence::Absent, |_| Presence::Certain);
        }
        let Some(elf) = object.elf().filter(|_| object.is_rust) else { return Presence::Certain };
        let size = unit
            .sizes
            .get_or_init(|| crate::patch::sizes(elf))
            .get(names::unqualified(symbol).as_bytes());
        size.map_or(Presence::Absent, |&bytes| Presence::Local { bytes })
    }

    /// GNU ld wraps undefined references only.
    pub fn wrapped_elsewhere(&self) -> Vec<String> {
        if self.resolution.looks_back { Vec::new() } else { self.line.wrapped.clone() }
    }
}
