//! Answers a derivation's questions about the program, and remembers them, so that a later link
//! can tell whether the answers still hold.

use crate::cache::digest;
use crate::object::{Object, contains};
use crate::program::LinkedProgram;
use crate::session::Session;
use anyhow::{Context, Result, anyhow};
use blake3::Hash;
use enzyme_derive::names::RUST_ALLOCATOR_SUFFIX;
use enzyme_derive::{Definition, Presence, Program, Stamp, Target, Unit, UnitId};
use serde::{Deserialize, Serialize};
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Query {
    Unit(UnitId),
    Definition(String),
    Presence(String),
    Library(UnitId),
    Wrapped,
    Registrars,
    AddressTaken,
}

pub struct Recorder<'a> {
    session: &'a Session<'a>,
    program: &'a LinkedProgram<'a>,
    asked: RefCell<BTreeSet<Query>>,
    registrars: Vec<UnitId>,
    targets: OnceCell<Result<(Vec<Target>, Hash), String>>,
}

impl<'a> Recorder<'a> {
    pub fn new(session: &'a Session, program: &'a LinkedProgram) -> Self {
        Self {
            session,
            program,
            asked: RefCell::default(),
            registrars: program.registrars(),
            targets: OnceCell::new(),
        }
    }

    /// The digest of today's answer.
    pub fn answer(&self, query: &Query) -> Option<Hash> {
        Some(match query {
            Query::Unit(id) => self.program.units[self.program.index_of(id)?].digest(),
            Query::Definition(symbol) => match self.program.definition(symbol) {
                // The file's name only ever goes into errors, which are not cached.
                Definition::Opaque { is_shared, .. } => digest(&("opaque", is_shared)),
                definition => digest(&definition),
            },
            Query::Presence(symbol) => digest(&self.program.presence(symbol)),
            Query::Library(unit) => digest(&self.program.library_of(unit)),
            Query::Wrapped => digest(&self.program.wrapped_elsewhere()),
            Query::Registrars => digest(&self.registrars),
            Query::AddressTaken => self.targets().ok()?.1,
        })
    }

    /// Needs LLVM. Only an incremental build's units are worth it, and those are not numbered.
    pub fn excerpt(&self, id: &UnitId, symbols: &[String]) -> Option<Hash> {
        let entry = &self.program.units[self.program.index_of(id)?];
        let is_incremental = self.program.inputs.objects[entry.object].is_rust
            && !contains(entry.bitcode.source_file(), "-cgu.");
        is_incremental.then(|| enzyme_derive::excerpt_digest(entry.unit(), symbols).ok())?
    }

    pub fn take_queries(&self) -> Vec<(Query, Hash)> {
        self.asked
            .take()
            .into_iter()
            .filter_map(|query| Some((query.clone(), self.answer(&query)?)))
            .collect()
    }

    fn record(&self, query: Query) {
        self.asked.borrow_mut().insert(query);
    }

    fn targets(&self) -> Result<&(Vec<Target>, Hash)> {
        let found = self.targets.get_or_init(|| {
            let targets = self.find_targets().map_err(|error| format!("{error:#}"))?;
            let answer = digest(&targets);
            Ok((targets, answer))
        });
        found.as_ref().map_err(|error| anyhow!("{error}"))
    }

    fn find_targets(&self) -> Result<Vec<Target>> {
        let doing = "finding what function pointers can point to";
        Ok(self
            .session
            .for_each_unit(&self.program.live_units(), doing, enzyme_derive::address_taken)?
            .concat())
    }
}

impl Program for Recorder<'_> {
    fn unit(&self, id: &UnitId) -> Result<Unit<'_>> {
        self.record(Query::Unit(id.clone()));
        let index = self.program.index_of(id).with_context(|| format!("no input holds {id:?}"))?;
        Ok(self.program.units[index].unit())
    }

    fn definition(&self, symbol: &str) -> Definition {
        self.record(Query::Definition(symbol.to_owned()));
        self.program.definition(symbol)
    }

    fn presence(&self, symbol: &str) -> Presence {
        self.record(Query::Presence(symbol.to_owned()));
        self.program.presence(symbol)
    }

    fn library_of(&self, unit: &UnitId) -> Option<Stamp> {
        self.record(Query::Library(unit.clone()));
        self.program.library_of(unit)
    }

    fn rust_allocator(&self) -> String {
        let mut symbols = self.program.inputs.objects.iter().flat_map(Object::symbols);
        let found = symbols.find(|symbol| symbol.name.ends_with(RUST_ALLOCATOR_SUFFIX.as_bytes()));
        found.map(|symbol| String::from_utf8_lossy(symbol.name).into_owned()).unwrap_or_default()
    }

    fn wrapped_elsewhere(&self) -> Vec<String> {
        self.record(Query::Wrapped);
        self.program.wrapped_elsewhere()
    }

    fn registrars(&self) -> Vec<UnitId> {
        self.record(Query::Registrars);
        self.registrars.clone()
    }

    fn address_taken(&self) -> Result<Vec<Target>> {
        self.record(Query::AddressTaken);
        Ok(self.targets()?.0.clone())
    }
}
