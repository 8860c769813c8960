//! The functions that a call through a pointer could reach.

use crate::UnitId;
use crate::llvm::{Attribute, Module, Opcode, Place, Value};
use crate::request::Request;
use crate::rust::MADE_BY_RUSTC;
use crate::signature::Signature;
use crate::slice::Slice;
use crate::targets::{DROP_SLOT, Target, object_size, rust_table};
use anyhow::Result;
use indexmap::{IndexMap, IndexSet};

const CLASS_SIZE: &str = "enzyme-class-size";
const FROM_RUST_TABLE: &str = "enzyme-from-rust-table";

/// A virtual call's target belongs to a class at least as large as the one that it names. The
/// optimiser overwrites that size with what else it knows.
pub fn note_class_sizes(module: Module) {
    for call in super::new_functions(module)
        .into_iter()
        .flat_map(Value::calls)
        .filter(|call| call.is_indirect_call())
    {
        let pointer = call.called_value();
        if call.function().has_flag(MADE_BY_RUSTC)
            && pointer.is(Opcode::LLVMLoad)
            && pointer.metadata("invariant.load").is_some()
        {
            call.add_flag(FROM_RUST_TABLE);
        }
        call.add_attribute(
            Place::Function,
            Attribute::with_text(CLASS_SIZE, &object_size(call).to_string()),
        );
    }
}

/// A call whose function is known only at run time, and which operand that is.
#[derive(Clone, Copy)]
pub struct Choice {
    pub call: Value,
    pub position: usize,
}

pub fn choices(module: Module) -> Vec<Choice> {
    let choice = |call: Value| match Request::at(call) {
        Some(request)
            if request.function().is_none()
                && request.function_index() < call.arguments().len() =>
        {
            Some(Choice { call, position: request.function_index() })
        }
        _ => call.is_indirect_call().then(|| Choice { call, position: call.operands().len() - 1 }),
    };
    module.instructions().into_iter().filter_map(choice).collect()
}

fn is_merge(value: Value) -> bool {
    value.is(Opcode::LLVMPHI) || value.is(Opcode::LLVMSelect)
}

/// The functions that a pointer is chosen from, if constants alone say so.
fn visible_targets(
    pointer: Value,
    module: Module,
    seen: &mut IndexSet<Value>,
) -> Option<Vec<Value>> {
    match pointer {
        _ if pointer.is_function() => Some(vec![pointer]),
        _ if pointer.is_constant() => pointer.mentioned_globals().is_empty().then(Vec::new),
        _ if is_merge(pointer) => {
            let choices = pointer.operands().into_iter().filter(|choice| choice.ty().is_pointer());
            let choices: Vec<_> =
                choices.filter(|&choice| choice.is_constant() || seen.insert(choice)).collect();
            Some(
                choices
                    .into_iter()
                    .map(|choice| visible_targets(choice, module, seen))
                    .collect::<Option<Vec<_>>>()?
                    .concat(),
            )
        }
        _ if pointer.is(Opcode::LLVMLoad) => {
            let table = Some(pointer.operand(0).base_and_offset(module.layout()).0)
                .filter(|table| table.is_read_only())?;
            Some(
                table
                    .initializer()?
                    .mentioned_globals()
                    .into_iter()
                    .filter(|global| global.is_function())
                    .collect(),
            )
        }
        _ => None,
    }
}

/// The offset in a virtual table, if the pointer may have been loaded from one.
fn virtual_slot(pointer: Value, module: Module) -> Option<Option<u64>> {
    if !pointer.is(Opcode::LLVMLoad) {
        // A pointer to a member function is a choice between a table's entry and an address.
        return is_merge(pointer).then_some(None);
    }
    let (table, offset) = pointer.operand(0).base_and_offset(module.layout());
    (!table.is_global()).then_some(offset.and_then(|offset| u64::try_from(offset).ok()))
}

impl Choice {
    pub fn pointer(self) -> Value {
        self.call.operand(self.position)
    }

    /// Whether this calls the destructor of a Rust trait object.
    pub fn is_drop(self) -> bool {
        let is_first_in_table = |load: Value| {
            load.is(Opcode::LLVMLoad)
                && virtual_slot(load, self.call.function().module()) == Some(Some(DROP_SLOT))
        };
        self.call.has_flag(FROM_RUST_TABLE) && is_first_in_table(self.pointer())
    }

    fn could_be(self, target: &Target, signature: &Signature, module: Module) -> bool {
        if let Some(request) = Request::at(self.call) {
            return target.slot.is_none()
                && target.definer.is_some()
                && request.arguments(&target.signature).is_ok();
        }
        let is_in_slot = |slot| {
            virtual_slot(self.pointer(), module)
                .is_some_and(|used| used.is_none_or(|used| used == slot))
        };
        let class_size = self
            .call
            .attribute(Place::Function, CLASS_SIZE)
            .and_then(|size| size.text().parse().ok());
        let is_large_enough =
            target.object_size == 0 || target.object_size >= class_size.unwrap_or(0);
        target.signature == *signature
            && (target.slot.is_some() || !self.call.has_flag(FROM_RUST_TABLE))
            && target.slot.is_none_or(|slot| is_in_slot(slot) && is_large_enough)
    }

    /// Each function's symbol, and a unit that defines it if the slice may know of none.
    pub fn targets(
        self,
        slice: &Slice,
        address_taken: &mut Option<Vec<Target>>,
    ) -> Result<IndexMap<String, Option<UnitId>>> {
        if let Some(visible) = visible_targets(self.pointer(), slice.module, &mut IndexSet::new()) {
            let fits = |function: &Value| {
                Request::at(self.call).is_some()
                    || Signature::of(*function) == Signature::of(self.call)
            };
            let visible = visible
                .into_iter()
                .filter(|function| fits(function) && !function.name().starts_with("__cxa_"));
            return Ok(visible.map(|function| (function.name(), None)).collect());
        }
        // Every type has a destructor, but only those of objects made here can hold derivatives.
        if self.is_drop() {
            let entries = slice.module.variables().into_iter().filter_map(rust_table).flatten();
            return Ok(entries
                .filter(|&(_, slot)| slot == DROP_SLOT)
                .map(|(function, _)| (function.name(), None))
                .collect());
        }
        let targets = match address_taken {
            Some(targets) => targets,
            none => none.insert(slice.program.address_taken()?),
        };
        let signature = Signature::of(self.call);
        let mut possible = IndexMap::new();
        for target in
            targets.iter().filter(|target| self.could_be(target, &signature, slice.module))
        {
            if target.definer.is_some() || !possible.contains_key(&target.symbol) {
                possible.insert(target.symbol.clone(), target.definer.clone());
            }
        }
        // These stand in virtual tables for functions that cannot be called.
        possible.retain(|symbol, _| !symbol.starts_with("__cxa_"));
        Ok(possible)
    }
}
