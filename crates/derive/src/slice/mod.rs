//! The part of the program that a group of sites can reach, as one module.
//!
//! A function's plain name always means the native function, and so has the address that the
//! rest of the program sees. Calls go to `NAME.copy`. Variables are never copied.

mod excerpt;
mod extract;
mod interposition;
mod leftovers;
mod natives;
mod registrations;

use crate::engine::{self, Settings};
use crate::finish::{self, Derivative};
use crate::fortran;
use crate::llvm::{Linkage, Machine, Module, Value};
use crate::names::{self, SITE_PREFIX};
use crate::prepare::{self, dispatch::Dispatch};
use crate::problem::{Problem, Refusal};
use crate::replay::Replay;
use crate::request::{Request, helpers::Search};
use crate::{Program, Site, UnitId};
use anyhow::Result;
use enzyme_toolchain::Toolchain;
pub use excerpt::excerpt_digest;
use extract::{Extracted, Extraction};
use indexmap::{IndexMap, IndexSet};
pub(crate) use leftovers::is_literal;
pub(crate) use registrations::is_pinned;
use std::collections::{BTreeMap, BTreeSet};

pub struct Slice<'a> {
    pub(crate) module: Module,
    /// Functions whose addresses are needed, and which the machine code lacks.
    pub(crate) natives: Option<Module>,
    pub(crate) machine: Machine,
    pub(crate) program: &'a dyn Program,
    /// A unit with a definition of each native symbol seen so far.
    pub(crate) definers: IndexMap<String, UnitId>,
    /// Copies that stay until the slice is whole, since more calls of them may turn up.
    kept: IndexMap<String, String>,
    /// Functions that were looked for, with or without success.
    sought: IndexSet<String>,
    /// Copied functions that the dynamic loader may override.
    overridable: IndexMap<String, UnitId>,
    /// For each call through a pointer, the functions that it may call.
    pub(crate) guards: Vec<Vec<String>>,
    pub(crate) instrumentation: Option<Replay>,
    /// The symbols of the functions that were copied.
    pub reached: Vec<String>,
    /// The symbols of each unit whose definitions were looked at.
    pub used: BTreeMap<UnitId, BTreeSet<String>>,
    pub warnings: Vec<Problem>,
    /// What was done to the slice, for `--enzyme-explain`.
    pub notes: Vec<String>,
}

impl<'a> Slice<'a> {
    /// Gathers and optimises what `sites` reach.
    pub fn gather(
        sites: &[&Site],
        program: &'a dyn Program,
        toolchain: &Toolchain,
    ) -> Result<Self, Refusal> {
        let module = Module::read(&sites[0].bitcode)?;
        for site in &sites[1..] {
            module.absorb(Module::read(&site.bitcode)?)?;
        }
        let mut slice = Self {
            module,
            machine: Machine::of(module)?,
            natives: None,
            program,
            definers: IndexMap::new(),
            kept: IndexMap::new(),
            sought: IndexSet::new(),
            overridable: IndexMap::new(),
            instrumentation: sites.iter().find_map(|site| site.instrumentation.clone()),
            guards: Vec::new(),
            reached: Vec::new(),
            used: BTreeMap::new(),
            warnings: Vec::new(),
            notes: Vec::new(),
        };
        prepare::on_arrival(module, slice.machine)?;
        slice.grow(toolchain)?;
        slice.natives = natives::gather(&mut slice)?;
        interposition::check_at_run_time(&slice);
        module.verify("slicing")?;
        Ok(slice)
    }

    /// Optimising shows where calls through pointers go, which may bring in more code.
    fn grow(&mut self, toolchain: &Toolchain) -> Result<(), Refusal> {
        let mut dispatch = Dispatch::default();
        let mut is_optimised = false;
        loop {
            let mut wanted = self.unsought_callees();
            if wanted.is_empty() && !Request::all(self.module).into_iter().all(Request::is_complete)
            {
                Search { module: self.module, foreign_helpers: &[] }.inline_helpers()?;
                wanted = self.unsought_callees();
            }
            if wanted.is_empty() && is_optimised {
                wanted = dispatch.possible_targets(self)?;
                wanted.retain(|name| !self.sought.contains(name));
            }
            let mut changed = !wanted.is_empty();
            if changed {
                self.add(wanted, is_optimised)?;
            }
            changed |= self.bind_calls(&self.kept);
            if is_optimised && !changed {
                break;
            }
            if is_optimised || !changed {
                fortran::pass_arguments(self.module)?;
                fortran::substitute(self.module, self.machine, toolchain)?;
                prepare::optimise(self)?;
                is_optimised = true;
            }
        }
        crate::rust::check_types(self.module)?;
        let guarded = dispatch.guard(self)?;
        self.bind_calls(&self.kept);
        for copy in self.kept.values().filter_map(|copy| self.module.global(copy)) {
            if !registrations::is_pinned(copy) {
                copy.set_linkage(Linkage::LLVMInternalLinkage);
            }
        }
        prepare::requests::check(self)?;
        if guarded {
            prepare::optimise(self)?;
        }
        Ok(())
    }

    fn unsought_callees(&self) -> Vec<String> {
        let is_called = |function: &Value| {
            function.users().into_iter().any(|user| !call_positions(user, *function).is_empty())
        };
        let native = self.module.functions().into_iter().filter(|function| is_native(*function));
        native
            .filter(is_called)
            .map(Value::name)
            .filter(|name| !self.sought.contains(name))
            .collect()
    }

    fn extract(&mut self, roots: &[String], into: Module) -> Result<Extracted> {
        let mut extracted =
            Extraction::run(self.program, roots, &mut self.definers)?.link_into(into)?;
        for (unit, symbol) in extracted.used.drain(..) {
            self.used.entry(unit).or_default().insert(symbol);
        }
        Ok(extracted)
    }

    /// Copies `roots` and all that they call. With `keep`, later calls can share these copies.
    fn add(&mut self, roots: Vec<String>, keep: bool) -> Result<(), Refusal> {
        let extracted = self.extract(&roots, self.module)?;
        self.bind_calls(&extracted.copies);
        registrations::apply(self.module, &extracted.copies)?;
        for (name, copy) in &extracted.copies {
            if keep && roots.contains(name) {
                self.kept.insert(name.clone(), copy.clone());
            }
        }
        for copy in
            extracted.copies.values().filter(|&copy| !self.kept.values().any(|kept| kept == copy))
        {
            if let Some(copy) =
                self.module.global(copy).filter(|&copy| !registrations::is_pinned(copy))
            {
                copy.set_linkage(Linkage::LLVMInternalLinkage);
            }
        }
        self.reached.extend(extracted.copies.into_keys());
        self.sought.extend(extracted.opaque);
        self.sought.extend(self.kept.keys().cloned());
        self.overridable.extend(extracted.overridable);
        prepare::on_arrival(self.module, self.machine)?;
        prepare::refuse_threads(self.module)?;
        Ok(self.module.verify("copying code into the slice")?)
    }

    /// Sends calls of native functions to their copies. Says whether there were any.
    fn bind_calls(&self, copies: &IndexMap<String, String>) -> bool {
        let mut bound = false;
        for (native, copy) in copies {
            let (Some(native), Some(copy)) = (self.module.global(native), self.module.global(copy))
            else {
                continue;
            };
            for user in native.users() {
                for position in call_positions(user, native) {
                    user.set_operand(position, copy);
                    bound = true;
                }
            }
        }
        bound
    }

    /// Covers everything that [`Self::differentiate`] reads, apart from its settings.
    pub fn digest(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        [self.module].into_iter().chain(self.natives).fold(&mut hasher, excerpt::hash_code);
        hasher.update(format!("{:?}", self.guards).as_bytes());
        hasher.update(&self.instrumentation.as_ref().map(Replay::fingerprint).unwrap_or_default());
        hasher.finalize()
    }

    pub fn differentiate(&mut self, settings: &Settings) -> Result<Derivative, Refusal> {
        let notes = engine::differentiate(self, settings)?;
        Ok(finish::finish(self, settings, notes)?)
    }

    /// A unit that can define a symbol which the derivative imports.
    pub fn definer(&self, symbol: &str) -> Option<UnitId> {
        names::split_qualified(symbol)
            .map(|(_, unit)| unit)
            .or_else(|| self.definers.get(symbol).cloned())
    }
}

pub(crate) fn sites(module: Module) -> Vec<Value> {
    module
        .functions()
        .into_iter()
        .filter(|function| function.name().starts_with(SITE_PREFIX))
        .collect()
}

/// Names a slice's files under `--enzyme-save-temps`.
pub(crate) fn label(module: Module) -> String {
    sites(module)
        .first()
        .map(|site| site.name().replace(SITE_PREFIX, "derivative-"))
        .unwrap_or_default()
}

/// Whether this declares a function of the program or its libraries.
pub(crate) fn is_native(function: Value) -> bool {
    let name = function.name();
    function.is_declaration()
        && !function.is_intrinsic()
        && !names::is_enzyme_function(&name)
        && !name.starts_with("enzyme.")
}

/// The operands of `user` that are `function`, and that will be called and not compared.
pub(crate) fn call_positions(user: Value, function: Value) -> Vec<usize> {
    if !user.is_call() {
        return Vec::new();
    }
    let (operands, callee) = (user.operands(), user.called_value().name());
    let indirectly_called = match Request::at(user) {
        Some(request) if request.mode != names::Mode::Other => {
            request.function_index()..request.function_index() + 1
        }
        _ if names::is_enzyme_function(&callee) || callee.starts_with("__kmpc_fork") => {
            0..operands.len()
        }
        _ => 0..0,
    };
    indirectly_called
        .chain([operands.len() - 1])
        .filter(|&position| operands[position] == function)
        .collect()
}
