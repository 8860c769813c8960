//! A derivative of a derivative is made in two rounds, each with its own preparation. In one
//! round, the two would share the shadows of globals, and mix up their perturbations.

use crate::chain::Chains;
use crate::flow::externals::POSTPONED;
use crate::llvm::{Module, Value};
use crate::problem::{Problem, Refusal};
use crate::request::{Request, hints};
use rustc_hash::FxHashSet;

fn reaches_request(function: Value, seen: &mut FxHashSet<Value>) -> bool {
    seen.insert(function)
        && function.calls().into_iter().any(|call| {
            Request::at(call).is_some()
                || call
                    .operands()
                    .into_iter()
                    .any(|operand| operand.is_function() && reaches_request(operand, seen))
        })
}

/// Enzyme finds requests by a part of their name, which a reversed name does not have.
fn reversed(name: &str) -> String {
    name.chars().rev().collect()
}

fn hidden(name: &str) -> String {
    format!("{POSTPONED}{}", reversed(name))
}

/// Hides the requests whose functions make requests. Says whether there were any.
pub fn postpone_outer_requests(module: Module) -> Result<bool, Refusal> {
    let requests = Request::all(module);
    let is_outer = |request: &&Request| {
        request
            .function()
            .is_some_and(|function| reaches_request(function, &mut FxHashSet::default()))
    };
    let outer: Vec<_> = requests.iter().filter(is_outer).collect();
    if !outer.is_empty() && outer.len() == requests.len() {
        let problem = Problem::new(
            "this function asks for its own derivative, which would need derivatives of every order",
        );
        return Err(problem.within(Chains::of(module).to(outer[outer.len() - 1].call)).into());
    }
    for request in &outer {
        let callee = request.call.called_value();
        request.call.set_callee(module.declare(&hidden(&callee.name()), callee.value_type()));
    }
    if !outer.is_empty() {
        hints::repeat_for_outer_requests(module, hidden);
    }
    Ok(!outer.is_empty())
}

pub fn resume(module: Module) {
    for hidden in module.functions() {
        if let Some(name) = hidden.name().strip_prefix(POSTPONED) {
            let request = module.declare(&reversed(name), hidden.value_type());
            request.add_flag("nomerge");
            hidden.replace_uses_with(request);
        }
    }
}
