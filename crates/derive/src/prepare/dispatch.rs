//! Enzyme cannot see through a function pointer. Each call through one, and each request for
//! one, becomes a choice among the functions that it could be. Any other stops the program.

use super::choices::{Choice, choices};
use crate::chain::{Chains, frames};
use crate::flow::externals::DISGUISED;
use crate::llvm::{Builder, Module, Predicate, Type, Value};
use crate::problem::{Problem, Refusal};
use crate::request::Request;
use crate::slice::Slice;
use crate::targets::Target;
use crate::{names, runtime};
use anyhow::Result;
use indexmap::IndexMap;

/// Marks a call that is made only if a pointer turns out to be its callee.
pub const GUARDED: &str = "enzyme-guarded";

/// `(argument, function)`, after the prefix of a function that is only called.
const CALL: &str = "call";

#[derive(Default)]
pub struct Dispatch {
    address_taken: Option<Vec<Target>>,
}

impl Dispatch {
    /// The functions that the slice needs before [`Self::guard`].
    pub fn possible_targets(&mut self, slice: &mut Slice) -> Result<Vec<String>> {
        let mut all = IndexMap::new();
        for choice in choices(slice.module) {
            for (symbol, definer) in choice.targets(slice, &mut self.address_taken)? {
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
            let targets = choice.targets(slice, &mut self.address_taken)?;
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
