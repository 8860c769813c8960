//! Gives Enzyme few, plain functions. Each call, allocation and short loop that is gone is one that
//! needs no tape.

use super::{failures, maths, rustc, temporaries};
use crate::cfg::cycles;
use crate::flow::{Flow, externals};
use crate::llvm::{Module, Value};
use crate::names::Mode;
use crate::request::Request;
use crate::signature::Signature;
use crate::slice::{Slice, is_pinned};
use crate::types::copiers;
use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

/// In instructions. Enzyme's time grows faster than the size of a function.
const LARGEST_FUNCTION: usize = 1500;
const UNROLL: &str = "function(sroa<modify-cfg>,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,\
    loop-mssa(licm,loop-rotate),loop(indvars,loop-deletion),\
    loop-unroll<O3;no-partial;no-peeling;no-runtime;no-upperbound;full-unroll-max=16>)";

fn size(function: Value) -> usize {
    function.instructions().len()
}

/// Whether there is anything to gain, in code that is small enough.
pub fn is_worthwhile(module: Module) -> bool {
    let functions = module.defined_functions();
    functions.iter().all(|&function| size(function) < 4 * LARGEST_FUNCTION)
        && functions.iter().any(|&function| !cycles(function).is_empty())
}

struct Inliner {
    differentiated: FxHashSet<Value>,
    /// A function that is still being visited has none, so no recursion is entered.
    sizes: FxHashMap<Value, Option<usize>>,
}

impl Inliner {
    fn is_open(&self, function: Value) -> bool {
        self.differentiated.contains(&function)
            && !is_pinned(function)
            && !externals::has_rule(function)
            && !function.has_flag("noinline")
    }

    fn visit(&mut self, function: Value) -> Option<usize> {
        if let Some(&known) = self.sizes.get(&function) {
            return known;
        }
        self.sizes.insert(function, None);
        let calls = function.calls().into_iter();
        let calls: Vec<_> = calls
            .filter_map(|call| Some((call, call.callee().filter(|&callee| self.is_open(callee))?)))
            .collect();
        let is_direct =
            |&(call, callee): &(Value, Value)| call.called_type() == callee.value_type();
        let mut sized: Vec<_> = (calls.into_iter().filter(is_direct))
            .filter_map(|(call, callee)| Some((self.visit(callee)?, call)))
            .collect();
        sized.sort_by_key(|&(size, _)| size);
        let mut total = size(function);
        for (size, call) in sized {
            if total + size <= LARGEST_FUNCTION && call.inline() {
                total += size;
            }
        }
        self.sizes.insert(function, Some(total));
        Some(total)
    }
}

/// Gives the place of a handler that it removed, if the program would miss it.
pub fn apply(slice: &Slice) -> Result<Option<String>> {
    let (module, machine) = (slice.module, slice.machine);
    let flow = Flow::of(module, &Request::all(module));
    let inert = flow.summarise_functions().inert;
    let differentiated: Vec<_> =
        flow.functions().filter(|function| !inert.contains(function)).collect();
    let handler = failures::find_handler(&differentiated, &flow).map(super::dispatch::place);
    crate::fortran::decide_overlaps(module, Some(&flow));
    for &function in &differentiated {
        failures::remove_handlers(function);
        rustc::leak_before_panics(function);
        function.run_passes("simplifycfg")?;
    }
    let mut inliner = Inliner {
        differentiated: differentiated.iter().copied().collect(),
        sizes: FxHashMap::default(),
    };
    differentiated.iter().for_each(|&function| _ = inliner.visit(function));
    let names: Vec<_> = differentiated.iter().map(|function| function.name()).collect();
    let remaining = || names.iter().filter_map(|name| module.global(name));

    machine.simplify(
        module,
        &format!(
            "globaldce,{UNROLL},{UNROLL},function(gvn,instcombine<no-verify-fixpoint>,simplifycfg)"
        ),
    )?;
    for function in remaining() {
        temporaries::drop_sizes(function);
        function.run_passes("adce")?;
        temporaries::remove_empty_cases(function);
        function.run_passes("instsimplify,simplifycfg")?;
        temporaries::put_on_stack(function);
        copiers::go_upwards(function, super::heap::is_plain_allocation);
    }
    machine.simplify(module, UNROLL)?;
    super::optimise(slice)?;
    let requests = Request::all(module);
    for function in remaining() {
        function.run_passes("loop-simplify")?;
        temporaries::hoist(function);
        let uses_result = |request: &Request| {
            let arguments = request.arguments(&Signature::of(function));
            request.mode != Mode::Reverse
                || arguments.is_ok_and(|arguments| arguments.flags.contains(&"primal_return"))
        };
        let mut own = requests.iter().filter(|request| request.function() == Some(function));
        maths::reuse_values(function, !function.callers().is_empty() || own.any(uses_result));
    }
    Ok(handler)
}
