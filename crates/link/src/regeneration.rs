//! Has objects compiled again: those that make requests, and those with something to share.

use crate::cache::digest;
use crate::elf::Elf;
use crate::object::contains;
use crate::outlining::Outlines;
use crate::program::LinkedProgram;
use crate::report;
use crate::session::Session;
use anyhow::{Context, Result};
use blake3::Hash;
use enzyme_derive::{Origin, Problem, Refusal, UnitId, names};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

pub struct Task {
    unit: usize,
    exports: Vec<String>,
    key: Hash,
}

#[derive(Serialize, Deserialize)]
pub struct Regenerated {
    key: Hash,
    #[serde(with = "serde_bytes")]
    object: Vec<u8>,
}

#[derive(Default)]
pub struct Changes {
    /// The object files, one for each of its units, that take the place of an object.
    pub replacements: BTreeMap<usize, Vec<Vec<u8>>>,
    /// Symbols of archive members that only derivatives need.
    pub undefined: BTreeSet<String>,
    /// Arguments that go with the libraries.
    pub added: Vec<OsString>,
}

pub struct Regeneration<'a> {
    session: &'a Session<'a>,
    program: &'a LinkedProgram<'a>,
    outlines: &'a Outlines,
    ready: FxHashMap<Hash, Vec<u8>>,
}

impl<'a> Regeneration<'a> {
    pub fn new(session: &'a Session, program: &'a LinkedProgram, outlines: &'a Outlines) -> Self {
        Self { session, program, outlines, ready: FxHashMap::default() }
    }

    fn outlined(&self, unit: usize) -> Option<&[u8]> {
        self.outlines.units.get(&unit).map(|outlined| outlined.bitcode.as_slice())
    }

    fn task(&self, unit: usize, exports: Vec<String>) -> Task {
        let entry = &self.program.units[unit];
        let key = digest(&(
            "object",
            entry.digest(),
            entry.origin,
            self.outlined(unit).map(blake3::hash),
            &exports,
        ));
        Task { unit, exports, key }
    }

    fn patchable(&self, unit: usize) -> Option<Elf<'static>> {
        let object = &self.program.inputs.objects[self.program.units[unit].object];
        object.elf().filter(|_| object.is_rust)
    }

    /// Looks in the cache, and says whether the task is still to do.
    fn is_pending(&mut self, task: &Task) -> bool {
        // gcov's notes file must describe the code that is linked, and compiling rewrites it.
        let origin = self.program.units[task.unit].origin;
        let writes_notes =
            matches!(origin, Origin::Clang(command) if contains(command, "-coverage-notes-file"));
        if !writes_notes
            && !self.ready.contains_key(&task.key)
            && let Some(cached) = self.session.cache.get(task.key)
        {
            self.accept(cached);
        }
        !self.ready.contains_key(&task.key)
    }

    /// What is to do if the requesting objects turn out to share nothing.
    pub fn likely_tasks(&mut self) -> Vec<Task> {
        let mut tasks: Vec<_> =
            self.outlines.units.keys().map(|&unit| self.task(unit, Vec::new())).collect();
        tasks.retain(|task| self.patchable(task.unit).is_none() && self.is_pending(task));
        tasks
    }

    pub fn describe(&self, task: &Task) -> String {
        format!(
            "compiling {} again",
            self.program.inputs.label(self.program.units[task.unit].object)
        )
    }

    /// Runs in a worker.
    pub fn run(&self, task: &Task) -> Result<Regenerated, Refusal> {
        let (unit, llvm) = (self.program.units[task.unit].unit(), &self.session.toolchain.llvm);
        let object = enzyme_derive::regenerate(
            unit,
            self.outlined(task.unit),
            &task.exports,
            llvm,
            self.session.scratch(),
        )
        .map_err(|error| error.context(self.describe(task)))?;
        let regenerated = Regenerated { key: task.key, object };
        self.session.cache.put(task.key, &regenerated);
        Ok(regenerated)
    }

    pub fn accept(&mut self, regenerated: Regenerated) {
        self.ready.insert(regenerated.key, regenerated.object);
    }

    pub fn finish<'i>(
        mut self,
        imports: impl Iterator<Item = (&'i String, &'i Option<UnitId>)>,
    ) -> Result<Changes> {
        let program = self.program;
        let mut changes = Changes::default();
        let mut exports = self.exports(imports, &mut changes.undefined);
        let objects: BTreeSet<_> = exports
            .keys()
            .chain(self.outlines.units.keys())
            .map(|&unit| program.units[unit].object)
            .collect();
        report::refuse_if_any(
            &objects
                .iter()
                .filter_map(|&object| incomplete_bitcode(program, object))
                .collect::<Vec<_>>(),
        )?;

        let mut tasks = Vec::new();
        for unit in objects.iter().flat_map(|&object| program.units_of(object)) {
            let (object, exports) = (
                program.units[unit].object,
                Vec::from_iter(exports.remove(&unit).unwrap_or_default()),
            );
            let Some(elf) = self.patchable(unit) else {
                tasks.push(self.task(unit, exports));
                continue;
            };
            let sites = self.outlines.units.get(&unit).map_or(&[][..], |outlined| &outlined.sites);
            let patched = crate::patch::patch(elf, sites, &exports)
                .with_context(|| format!("cannot link {}", program.inputs.label(object)))?;
            changes.replacements.insert(object, vec![patched]);
        }
        let pending: Vec<_> = tasks.iter().filter(|task| self.is_pending(task)).collect();
        let mut problems = Vec::new();
        for outcome in
            self.session.in_workers(&pending, |task| self.describe(task), |task| self.run(task))?
        {
            match outcome {
                Ok(regenerated) => self.accept(regenerated),
                Err(refusal) => problems.extend(refusal.0),
            }
        }
        report::refuse_if_any(&problems)?;
        for task in tasks {
            changes
                .replacements
                .entry(program.units[task.unit].object)
                .or_default()
                .extend(self.ready.remove(&task.key));
        }
        Ok(changes)
    }

    /// For each unit, the symbols that derivatives use and that its object may not have.
    fn exports<'i>(
        &self,
        imports: impl Iterator<Item = (&'i String, &'i Option<UnitId>)>,
        undefined: &mut BTreeSet<String>,
    ) -> BTreeMap<usize, BTreeSet<String>> {
        let (program, resolution) = (self.program, &self.program.resolution);
        let mut exports = BTreeMap::<_, BTreeSet<_>>::new();
        for (symbol, unit) in imports {
            let native = resolution.definer(symbol.as_bytes());
            let is_nowhere = native.is_none() && resolution.offer(symbol.as_bytes()).is_none();
            let unit = unit.as_ref().and_then(|id| program.index_of(id));
            let unit = unit.or_else(|| {
                (is_nowhere && names::is_rust(symbol)).then(|| program.unlisted_definer(symbol))?
            });
            // Once its requests are gone, an object may have no use for an inline function.
            let is_outlined =
                |object| program.units_of(object).any(|unit| self.outlined(unit).is_some());
            let may_be_absent =
                native.is_none_or(|definer| definer.symbol.is_weak && is_outlined(definer.object));
            if let Some(unit) = unit.filter(|_| may_be_absent) {
                exports.entry(unit).or_default().insert(symbol.clone());
            }
            if native.is_none() && (unit.is_some() || !is_nowhere) {
                undefined.insert(symbol.clone());
            }
        }
        exports
    }
}

/// An object can be replaced only if its bitcode accounts for all of it.
fn incomplete_bitcode(program: &LinkedProgram, object: usize) -> Option<Problem> {
    let (contents, units) =
        (&program.inputs.objects[object], &program.units[program.units_of(object)]);
    let sources = contents.elf().filter(|_| !contents.is_rust)?.source_count();
    let in_bitcode: FxHashSet<_> =
        units.iter().flat_map(|unit| unit.bitcode.symbols()).map(|symbol| symbol.name).collect();
    // Sanitizers and profiling add symbols of their own after the bitcode is saved.
    let is_generated = |name: &[u8]| {
        name.starts_with(b"__") || name.starts_with(b"DW.ref.") || name.contains(&b'@')
    };
    let mut strong =
        contents.symbols().iter().filter(|symbol| symbol.is_defined && !symbol.is_weak);
    let stray =
        strong.find(|symbol| !in_bitcode.contains(symbol.name) && !is_generated(symbol.name));
    (stray.is_some() || sources > units.len()).then(|| {
        let example = stray.map_or_else(String::new, |symbol| format!(", such as '{}'", names::readable(&String::from_utf8_lossy(symbol.name))));
        Problem::new(format!("{} must be compiled again for a derivative, but some of its code has no bitcode{example}", program.inputs.label(object)))
            .help("keep objects that enzyme-cc did not compile out of the `-r` link that made it")
    })
}
