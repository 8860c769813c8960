//! Enzyme cannot see through a function pointer. Each call through one, and each request for
//! one, becomes a choice among the functions that it could be. Any other stops the program.

use crate::chain::frames;
use crate::flow::externals::DISGUISED;
use crate::llvm::{Attribute, Builder, Module, Opcode, Place, Predicate, Type, Value};
use crate::problem::{Problem, Refusal};
use crate::request::Request;
use crate::rust::MADE_BY_RUSTC;
use crate::signature::Signature;
use crate::slice::Slice;
use crate::targets::{DROP_SLOT, Target, object_size, rust_table};
use crate::{UnitId, chain::Chains, names, runtime};
use anyhow::Result;
use indexmap::{IndexMap, IndexSet};

/// Marks a call that is made only if a pointer turns out to be its callee.
pub const GUARDED: &str = "enzyme-guarded";

const CLASS_SIZE: &str = "enzyme-class-size";
const FROM_RUST_TABLE: &str = "enzyme-from-rust-table";
/// `(argument, function)`, after the prefix of a function that is only called.
const CALL: &str = "call";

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

#[derive(Default)]
pub struct Dispatch {
    targets: Option<Vec<Target>>,
}

/// A call whose function is known only at run time, and which operand that is.
#[derive(Clone, Copy)]
struct Choice {
    call: Value,
    position: usize,
}

fn choices(module: Module) -> Vec<Choice> {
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
    fn pointer(self) -> Value {
        self.call.operand(self.position)
    }

    /// Whether this calls the destructor of a Rust trait object.
    fn is_drop(self) -> bool {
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
}

impl Dispatch {
    /// Each function's symbol, and a unit that defines it if the slice may know of none.
    fn targets_of(
        &mut self,
        choice: Choice,
        slice: &Slice,
    ) -> Result<IndexMap<String, Option<UnitId>>> {
        if let Some(visible) = visible_targets(choice.pointer(), slice.module, &mut IndexSet::new())
        {
            let fits = |function: &Value| {
                Request::at(choice.call).is_some()
                    || Signature::of(*function) == Signature::of(choice.call)
            };
            let visible = visible
                .into_iter()
                .filter(|function| fits(function) && !function.name().starts_with("__cxa_"));
            return Ok(visible.map(|function| (function.name(), None)).collect());
        }
        // Every type has a destructor, but only those of objects made here can hold derivatives.
        if choice.is_drop() {
            let entries = slice.module.variables().into_iter().filter_map(rust_table).flatten();
            return Ok(entries
                .filter(|&(_, slot)| slot == DROP_SLOT)
                .map(|(function, _)| (function.name(), None))
                .collect());
        }
        let targets = match &mut self.targets {
            Some(targets) => targets,
            none => none.insert(slice.program.address_taken()?),
        };
        let signature = Signature::of(choice.call);
        let mut possible = IndexMap::new();
        for target in
            targets.iter().filter(|target| choice.could_be(target, &signature, slice.module))
        {
            if target.definer.is_some() || !possible.contains_key(&target.symbol) {
                possible.insert(target.symbol.clone(), target.definer.clone());
            }
        }
        // These stand in virtual tables for functions that cannot be called.
        possible.retain(|symbol, _| !symbol.starts_with("__cxa_"));
        Ok(possible)
    }

    /// The functions that the slice needs before [`Self::guard`].
    pub fn possible_targets(&mut self, slice: &mut Slice) -> Result<Vec<String>> {
        let mut all = IndexMap::new();
        for choice in choices(slice.module) {
            for (symbol, definer) in self.targets_of(choice, slice)? {
                let ty = Request::at(choice.call)
                    .map_or(choice.call.called_type(), |_| Type::void().function(&[]));
                slice.module.declare(&symbol, ty);
                all.insert(symbol, definer);
            }
        }
        for (symbol, definer) in &all {
            if let Some(definer) = definer {
                slice.definers.entry(symbol.clone()).or_insert_with(|| definer.clone());
            }
        }
        Ok(all.into_keys().collect())
    }

    /// Says whether there was anything to guard.
    pub fn guard(&mut self, slice: &mut Slice) -> Result<bool, Refusal> {
        let (module, choices) = (slice.module, choices(slice.module));
        let chains = Chains::of(module);
        for &choice in &choices {
            let targets = self.targets_of(choice, slice)?;
            if targets.is_empty() && Request::at(choice.call).is_some() {
                let problem = Problem::new("cannot tell which function this request is for")
                    .help("name the function in the request, or pass it to the function that makes the request");
                return Err(problem.within(chains.to(choice.call)).into());
            }
            let ty = choice.call.called_type();
            let functions: Vec<_> =
                targets.keys().map(|symbol| module.declare(symbol, ty)).collect();
            let names: Vec<_> =
                targets.keys().map(|symbol| format!("'{}'", names::readable(symbol))).collect();
            slice.notes.push(format!(
                "guarded a call through a pointer in {} for: {}",
                place(choice.call),
                names.join(", ")
            ));
            slice
                .guards
                .push(targets.keys().map(|symbol| names::unqualified(symbol).to_owned()).collect());
            guard(choice, &functions, module);
        }
        Ok(!choices.is_empty())
    }
}

/// Where an instruction is, for a message at run time.
pub fn place(instruction: Value) -> String {
    frames(instruction).last().map(ToString::to_string).unwrap_or_default()
}

/// Builds the choice as a function and inlines it, which takes care of invokes.
fn guard(choice: Choice, targets: &[Value], module: Module) {
    let Choice { call, position } = choice;
    let mut arguments: Vec<_> = call.arguments().into_iter().zip((0..).map(Some)).collect();
    arguments.push((choice.pointer(), None));
    let types: Vec<_> = arguments.iter().map(|(argument, _)| argument.ty()).collect();
    let chooser = module.add("", call.ty().function(&types));
    let mut parameters = chooser.parameters();
    let pointer = parameters.remove(parameters.len() - 1);
    let builder = Builder::at_end(chooser.add_block());
    for &target in targets {
        let (matched, next) = (chooser.add_block(), chooser.add_block());
        builder.branch_if(builder.compare(Predicate::LLVMIntEQ, pointer, target), matched, next);
        builder.move_to_end(matched);
        let direct = builder.call_as(call.called_type(), call.called_value(), &parameters);
        direct.set_operand(position.min(parameters.len()), target);
        direct.copy_signature_attributes(call);
        direct.add_flag(GUARDED);
        // Or the optimiser would merge the calls back into one through a pointer.
        direct.add_flag("nomerge");
        builder.ret(direct);
        builder.move_to_end(next);
    }
    let message = format!(
        "a call through a pointer in {} reached a function that has no derivative, because its code was not part of the link",
        place(call)
    );
    if choice.is_drop() {
        builder.call_named(&format!("{DISGUISED}{CALL}"), Type::void(), &[parameters[0], pointer]);
        builder.ret_zero(call.ty());
    } else {
        runtime::stop(&builder, module, &message);
    }
    call.redirect(chooser, &arguments).inline();
    chooser.erase();
}

pub fn call_natively(module: Module) {
    let Some(caller) = module.global(&format!("{DISGUISED}{CALL}")) else { return };
    for call in caller.callers().into_iter().map(Value::without_landing_pad) {
        Builder::before(call).call_as(
            Type::void().function(&[Type::pointer()]),
            call.operand(1),
            &[call.operand(0)],
        );
        call.erase();
    }
    caller.erase();
}

/// Stops the program in place of a guarded call whose callee turned out to have no derivative.
pub fn give_up(call: Value) {
    let callee = Request::at(call).and_then(Request::function).unwrap_or(call.called_value());
    let name = names::readable(&callee.name());
    runtime::stop_at(
        call,
        &format!(
            "a call through a pointer in {} reached '{name}', which has no derivative",
            place(call)
        ),
    );
    call.remove_call();
}
