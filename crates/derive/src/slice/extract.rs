//! Copies functions, and everything that they call, out of their units.

use super::leftovers::{discard, is_literal, redeclare, replace_with_declaration};
use super::registrations::{self, Registration};
use super::{call_positions, is_native};
use crate::flow::externals;
use crate::fortran;
use crate::llvm::{Linkage, Module, Type, Value};
use crate::names::{self, COPY_SUFFIX};
use crate::{Definition, Origin, Presence, Program, UnitId, rust};
use anyhow::{Result, ensure};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};

struct OpenUnit {
    module: Module,
    /// What each alias stands for.
    aliases: FxHashMap<String, String>,
    kept: FxHashSet<Value>,
    registrations: Vec<Registration>,
    is_rust: bool,
}

pub struct Extraction<'a> {
    program: &'a dyn Program,
    definers: &'a mut IndexMap<String, UnitId>,
    units: IndexMap<UnitId, OpenUnit>,
    reached: FxHashSet<String>,
    pending: Vec<(UnitId, Value)>,
    variable_types: IndexMap<String, Type>,
    shared_constants: Vec<String>,
    result: Extracted,
}

#[derive(Default)]
pub struct Extracted {
    /// The name of each called function's copy.
    pub copies: IndexMap<String, String>,
    /// Called functions that have no bitcode.
    pub opaque: IndexSet<String>,
    pub overridable: IndexMap<String, UnitId>,
    /// The definitions that were looked at.
    pub used: Vec<(UnitId, String)>,
}

impl<'a> Extraction<'a> {
    pub fn run(
        program: &'a dyn Program,
        roots: &[String],
        definers: &'a mut IndexMap<String, UnitId>,
    ) -> Result<Self> {
        let mut this = Self {
            program,
            definers,
            units: IndexMap::new(),
            reached: FxHashSet::default(),
            pending: Vec::new(),
            variable_types: IndexMap::new(),
            shared_constants: Vec::new(),
            result: Extracted::default(),
        };
        for unit in program.registrars() {
            this.open(&unit)?;
        }
        for root in roots {
            this.reach(root, true)?;
        }
        let mut registered = FxHashSet::default();
        loop {
            while let Some((unit, global)) = this.pending.pop() {
                this.scan(&unit, global)?;
            }
            if !this.take_registrations(&mut registered)? {
                return Ok(this);
            }
        }
    }

    fn open(&mut self, id: &UnitId) -> Result<&mut OpenUnit> {
        if !self.units.contains_key(id) {
            let unit = self.program.unit(id)?;
            let module = unit.open_lazily()?;
            for global in module.globals().into_iter().filter(|global| !is_literal(*global)) {
                global.set_name(&unit.symbol(global));
            }
            let aliases = module
                .indirect_symbols()
                .into_iter()
                .filter(|symbol| symbol.is_alias() && symbol.operand(0).is_global());
            let mut aliases: FxHashMap<_, _> =
                aliases.map(|alias| (alias.name(), alias.operand(0).name())).collect();
            for name in self.program.wrapped_elsewhere() {
                if let Some(own) = module.global(&name).filter(|global| !global.is_declaration()) {
                    own.set_name(&format!("__real_{name}"));
                    aliases.insert(name, own.name());
                }
            }
            let registrations = registrations::of(module);
            self.units.insert(
                id.clone(),
                OpenUnit {
                    module,
                    aliases,
                    kept: FxHashSet::default(),
                    registrations,
                    is_rust: matches!(unit.origin, Origin::Rustc { .. }),
                },
            );
        }
        Ok(&mut self.units[id])
    }

    /// The unit and name of the definition that a symbol has in the linked program.
    fn locate(&mut self, symbol: &str) -> Result<Option<(UnitId, String)>> {
        if let Some((_, unit)) = names::split_qualified(symbol) {
            return Ok(Some((unit, symbol.to_owned())));
        }
        let equal = self.definers.get(symbol).map(|unit| (unit.clone(), symbol.to_owned()));
        Ok(match self.program.definition(symbol) {
            Definition::Bitcode { is_weak: true, .. } if equal.is_some() => equal,
            Definition::Bitcode { unit, name, is_overridable, .. } => {
                let global = self.open(&unit)?.module.global(&name);
                if global.is_some_and(|global| {
                    is_overridable && !global.is_dso_local() && !global.is_one_of_equals()
                }) {
                    self.result.overridable.insert(symbol.to_owned(), unit.clone());
                }
                Some((unit, name))
            }
            Definition::Opaque { .. } | Definition::Missing => equal,
        })
    }

    /// Finds the definition of a function that is called, or of a variable.
    fn reach(&mut self, symbol: &str, is_function: bool) -> Result<()> {
        if !self.reached.insert(symbol.to_owned()) {
            return Ok(());
        }
        let mut definition = None;
        let is_left_native =
            externals::memory_kind(symbol).is_some() || (is_function && self.runs_natively(symbol));
        if let Some((id, name)) = if is_left_native { None } else { self.locate(symbol)? } {
            let unit = self.open(&id)?;
            let name = unit.aliases.get(&name).unwrap_or(&name);
            let global = unit.module.global(name).filter(|global| !global.is_declaration());
            self.result.used.push((id.clone(), symbol.to_owned()));
            self.result.used.extend(global.map(|global| (id.clone(), global.name())));
            definition = global
                .filter(
                    |global| if is_function { global.is_function() } else { global.is_variable() },
                )
                .map(|global| (id, global));
        }
        match definition {
            Some((unit, global)) if is_function => {
                self.result.copies.insert(symbol.to_owned(), global.name());
                self.keep(&unit, global);
            }
            Some((unit, global))
                if (self.units[&unit].is_rust || unit.is_in_library())
                    && !self.is_in_machine_code(symbol, global, &unit)? =>
            {
                self.keep(&unit, global)
            }
            Some((unit, global)) if global.is_read_only() && global.name() == symbol => {
                self.shared_constants.push(symbol.to_owned());
                self.keep(&unit, global);
            }
            Some((_, global)) => {
                self.result.overridable.shift_remove(symbol);
                self.variable_types.insert(symbol.to_owned(), global.value_type());
            }
            None if is_function => _ = self.result.opaque.insert(symbol.to_owned()),
            None => {}
        }
        Ok(())
    }

    /// Rust's formatting, and what its `std` does with the system, are only called.
    fn runs_natively(&self, symbol: &str) -> bool {
        let is_native = if rust::names::is_in(symbol, &["std::"]) {
            // Its generic functions are elsewhere, and may run the user's closures.
            matches!(self.program.definition(symbol), Definition::Bitcode { unit, .. } if unit.0.starts_with("std_"))
        } else {
            rust::names::is_output(symbol) || rust::names::ruled(symbol).is_some()
        };
        let is_callable = || {
            names::split_qualified(symbol).is_none()
                && self.program.presence(symbol) == Presence::Certain
        };
        rust::names::is_dispensable(symbol) || (is_native && is_callable())
    }

    /// A Rust static is not if nothing writes it, or nothing reads it. A copy is then as good.
    fn is_in_machine_code(&self, symbol: &str, variable: Value, unit: &UnitId) -> Result<bool> {
        let presence = self.program.presence(symbol);
        ensure!(
            presence == Presence::Certain || !unit.is_in_library() || variable.is_read_only(),
            "a derivative must share '{}', but its shared library does not export it; let the library's version script keep `*.in.*` global",
            names::readable(symbol)
        );
        let Presence::Local { bytes } = presence else { return Ok(presence == Presence::Certain) };
        let is_whole = bytes == variable.module().layout().size(variable.value_type());
        ensure!(
            is_whole || variable.is_read_only(),
            "rustc has optimised the static '{}' into another form, so a derivative cannot share it; mark it `#[used]`",
            names::readable(symbol)
        );
        Ok(is_whole)
    }

    fn keep(&mut self, unit: &UnitId, global: Value) {
        if self.units[unit].kept.insert(global) {
            self.pending.push((unit.clone(), global));
        }
    }

    fn scan(&mut self, unit: &UnitId, global: Value) -> Result<()> {
        global.materialize()?;
        for mentioned in global.operands().into_iter().flat_map(Value::mentioned_globals) {
            self.mention(unit, mentioned, names::registration_kind(&global.name()).is_some())?;
        }
        for instruction in if global.is_function() { global.instructions() } else { Vec::new() } {
            for mentioned in instruction.operands().into_iter().flat_map(Value::mentioned_globals) {
                self.mention(unit, mentioned, !call_positions(instruction, mentioned).is_empty())?;
            }
        }
        Ok(())
    }

    fn mention(&mut self, unit: &UnitId, global: Value, is_called: bool) -> Result<()> {
        let name = global.name();
        if is_literal(global) {
            self.keep(unit, global);
            return Ok(());
        }
        if global.is_intrinsic()
            || names::is_enzyme_function(&name)
            || (global.is_variable() && names::marker(&name).is_some())
        {
            return Ok(());
        }
        if !global.is_declaration() && !global.is_local() && self.is_usable_equal(global) {
            self.definers.entry(name.clone()).or_insert_with(|| unit.clone());
        }
        let is_function = global.value_type().is_function();
        if is_called || !is_function { self.reach(&name, is_function) } else { Ok(()) }
    }

    /// Whether a unit's own definition may stand in for the one that the linker picks.
    fn is_usable_equal(&self, global: Value) -> bool {
        let name = global.name();
        if global.linkage() == Linkage::LLVMAvailableExternallyLinkage {
            // Only optimised builds have the standard libraries' bodies, and all builds must agree.
            let is_standard = !name.starts_with("_Z")
                || ["_ZNS", "_ZNKS", "_ZS"].iter().any(|prefix| name.starts_with(prefix));
            let is_opaque = matches!(
                self.program.definition(&name),
                Definition::Opaque { is_shared: true, .. }
            );
            return !(is_standard && is_opaque)
                || (global.is_function() && global.has_flag("alwaysinline"));
        }
        // An archive member that the linker leaves out is reached only through a registration.
        global.is_one_of_equals() || matches!(self.program.definition(&name), Definition::Missing)
    }

    /// Keeps the registrations whose subject has been reached. Says whether there were new ones.
    fn take_registrations(&mut self, registered: &mut FxHashSet<(String, String)>) -> Result<bool> {
        let mut taken = Vec::new();
        for (id, unit) in &self.units {
            for registration in &unit.registrations {
                let subject = registration.subject.name();
                if self.reached.contains(&subject)
                    && registered.insert((registration.kind.clone(), subject))
                {
                    taken.push((id.clone(), registration.as_variable(unit.module)));
                }
            }
        }
        for (unit, variable) in &taken {
            self.keep(unit, *variable);
        }
        Ok(!taken.is_empty())
    }

    pub fn link_into(mut self, slice: Module) -> Result<Extracted> {
        let mut copy_names = FxHashMap::default();
        for unit in self.units.into_values().filter(|unit| !unit.kept.is_empty()) {
            for global in unit.module.globals() {
                if !unit.kept.contains(&global) {
                    discard(unit.module, global);
                } else if global.is_function() {
                    let name = global.name();
                    let mut suffixes =
                        (0..).map(|count| format!("{name}{COPY_SUFFIX}{}", "_".repeat(count)));
                    let copy =
                        suffixes.find(|copy| slice.global(copy).is_none()).unwrap_or_default();
                    replace_with_declaration(unit.module, global);
                    global.set_name(&copy);
                    global.set_linkage(Linkage::LLVMExternalLinkage);
                    if unit.is_rust {
                        global.add_flag(rust::MADE_BY_RUSTC);
                    }
                    if fortran::is_made_by_flang(unit.module) {
                        global.add_flag(fortran::MADE_BY_FLANG);
                    }
                    copy_names.insert(name, copy);
                } else if is_literal(global) {
                    global.set_name("");
                } else {
                    global.set_linkage(Linkage::LLVMExternalLinkage);
                }
            }
            unit.module.clear_assembly();
            slice.absorb(unit.module)?;
        }
        for copy in self.result.copies.values_mut() {
            *copy = copy_names[copy].clone();
        }
        for constant in self.shared_constants.iter().filter_map(|name| slice.global(name)) {
            constant.set_linkage(Linkage::LLVMAvailableExternallyLinkage);
        }
        for (name, &ty) in &self.variable_types {
            // `extern double table[];` does not say how large a shadow must be.
            if let Some(declared) =
                slice.global(name).filter(|declared| declared.value_type() != ty)
            {
                redeclare(slice, declared, ty);
                declared.erase();
            }
        }
        self.result.opaque.retain(|name| slice.global(name).is_none_or(is_native));
        Ok(self.result)
    }
}
