//! The functions that a call through a pointer could reach.

use crate::llvm::{Opcode, Place, Type, Value};
use crate::request::Request;
use crate::signature::Signature;
use crate::{Origin, Unit, UnitId};
use anyhow::Result;
use serde::{Deserialize, Serialize};

const VIRTUAL_TABLE_PREFIXES: [&str; 2] = ["_ZTV", "_ZTC"];

/// A function whose address a unit takes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub(crate) symbol: String,
    /// The unit, if it has a definition of its own.
    pub(crate) definer: Option<UnitId>,
    pub(crate) signature: Signature,
    /// The place in a virtual table, in bytes from where objects point, if it was found in one.
    pub(crate) slot: Option<u64>,
    /// How many bytes the first parameter must point to.
    pub(crate) object_size: u64,
}

pub(crate) fn object_size(function_or_call: Value) -> u64 {
    let this = Place::Parameter(function_or_call.returns_in_memory().into());
    function_or_call.attribute(this, "dereferenceable").map_or(0, |size| size.number())
}

/// Where a Rust vtable has its type's destructor.
pub(crate) const DROP_SLOT: u64 = 0;

/// The functions of a Rust vtable, with their offsets. It starts with a destructor or null, a size
/// and an alignment.
pub(crate) fn rust_table(variable: Value) -> Option<Vec<(Value, u64)>> {
    let contents = variable.initializer().filter(|contents| {
        variable.is_read_only() && contents.is_aggregate() && contents.ty().is_struct()
    })?;
    let fields = crate::types::layout::fields(contents.ty(), variable.module().layout());
    let entries: Vec<_> = fields
        .zip(contents.operands())
        .filter(|((_, ty), _)| ty.is_pointer())
        .map(|((slot, _), entry)| (entry, slot))
        .collect();
    let has_sizes =
        contents.ty().fields().iter().take(2).any(
            |field| matches!(field.sequence(), Some((byte, 16..)) if byte == Type::integer(8)),
        );
    let is_table = has_sizes && entries.iter().all(|&(_, slot)| slot == DROP_SLOT || slot >= 24);
    is_table.then(|| {
        entries
            .into_iter()
            .filter(|(entry, _)| entry.is_global() && entry.value_type().is_function())
            .collect()
    })
}

pub fn address_taken(unit: Unit) -> Result<Vec<Target>> {
    let module = unit.open()?;
    let mut found = Vec::new();
    for variable in module.variables() {
        let name = variable.name();
        let Some(contents) = variable.initializer() else { continue };
        if VIRTUAL_TABLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            for table in contents.operands() {
                // Offsets and the type's description come before the first function.
                let entries = table.operands();
                let is_offset = |entry: &&Value| {
                    entry.is(Opcode::LLVMIntToPtr) || **entry == Value::zero(entry.ty())
                };
                let first = entries.iter().position(|&entry| entry.is_variable()).map_or_else(
                    || entries.iter().take_while(is_offset).count(),
                    |description| description + 1,
                );
                found.extend(entries.into_iter().skip(first).zip((0..).step_by(8).map(Some)));
            }
        } else if let Some(entries) =
            rust_table(variable).filter(|_| matches!(unit.origin, Origin::Rustc { .. }))
        {
            found.extend(
                entries
                    .into_iter()
                    .filter(|&(_, slot)| slot != DROP_SLOT)
                    .map(|(function, slot)| (function, Some(slot))),
            );
        } else if !name.starts_with("llvm.") && crate::names::registration_kind(&name).is_none() {
            found.extend(contents.mentioned_globals().into_iter().map(|global| (global, None)));
        }
    }
    for instruction in module.instructions() {
        let mut operands =
            if instruction.is_call() { instruction.arguments() } else { instruction.operands() };
        if let Some(request) =
            Request::at(instruction).filter(|request| request.function().is_some())
        {
            operands.remove(request.function_index());
        }
        found.extend(
            operands.into_iter().flat_map(Value::mentioned_globals).map(|global| (global, None)),
        );
    }
    let found: indexmap::IndexSet<_> = found.into_iter().collect();
    let targets = found.into_iter().filter_map(|(global, slot)| {
        let function = if global.is_alias() { global.operand(0) } else { global };
        function.is_function().then(|| Target {
            symbol: unit.symbol(global),
            definer: (!global.is_declaration()).then(|| unit.id.clone()),
            signature: Signature::of(function),
            slot,
            // A destructor that has nothing of its own to do is its base class's.
            object_size: if function.name().ends_with("D2Ev") { 0 } else { object_size(function) },
        })
    });
    let targets = targets.collect();
    module.dispose();
    Ok(targets)
}

/// What a derivative of this unit's code must have in common with its machine code.
pub fn shared_symbols(unit: Unit) -> Result<Vec<String>> {
    let module = unit.open()?;
    let is_shared = |variable: &Value| {
        let name = variable.name();
        let is_copied =
            crate::slice::is_literal(*variable) || variable.is_local() && variable.is_read_only();
        !is_copied && !name.starts_with("llvm.") && !name.contains("enzyme")
    };
    let mut symbols: Vec<_> = module
        .variables()
        .into_iter()
        .filter(is_shared)
        .map(|variable| unit.symbol(variable))
        .collect();
    module.dispose();
    symbols.extend(address_taken(unit)?.into_iter().map(|target| target.symbol));
    Ok(symbols)
}
