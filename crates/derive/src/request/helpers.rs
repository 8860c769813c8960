//! Brings a request's function and markers into plain sight.
//!
//! They may pass through variables, tuples and the parameters of helpers. A function whose
//! request stays incomplete is a helper, and is inlined into its callers, which are tried in turn.

use super::{Request, is_code, marker};
use crate::llvm::{Linkage, Module, Opcode, Type, Value};
use crate::names;
use anyhow::Result;
use indexmap::IndexSet;
use rustc_hash::FxHashSet;

/// Bounds the depth of helpers, and so ends the search through recursive ones.
const MOST_ROUNDS: usize = 16;
/// Accessors, constructors and `std::forward` are far smaller than this many instructions.
const ACCESSOR_SIZE: usize = 120;
const SIMPLIFY: &str =
    "sroa<preserve-cfg>,early-cse<memssa>,instsimplify,simplifycfg,sroa<preserve-cfg>";

/// What counts as a request here.
pub struct Search<'a> {
    pub module: Module,
    /// Helpers of other units. A call of one is treated as a request.
    pub foreign_helpers: &'a [String],
}

impl Search<'_> {
    pub fn sites(&self) -> Vec<Value> {
        let helpers = self.foreign_helpers.iter().filter_map(|name| self.module.global(name));
        let helpers = helpers.filter(|helper| helper.is_function() && !is_inlinable(*helper));
        let requests = Request::all(self.module).into_iter().map(|request| request.call);
        requests.chain(helpers.flat_map(Value::callers)).collect()
    }

    /// Returns the helpers that are left because others can call them.
    pub fn inline_helpers(&self) -> Result<IndexSet<Value>> {
        let mut helpers = IndexSet::new();
        for _ in 0..MOST_ROUNDS {
            let mut changed = false;
            for function in self.functions_to_examine() {
                changed |= self.simplify(function)?;
                let is_helper =
                    function.has_flag("alwaysinline") || self.sites_in(function).any(needs_callers);
                if is_helper && is_inlinable(function) {
                    helpers.insert(function);
                    for call in
                        function.callers().into_iter().filter(|call| call.function() != function)
                    {
                        changed |= call.inline();
                    }
                }
            }
            for helper in helpers.clone() {
                if helper.is_discardable() && helper.users().is_empty() {
                    helpers.shift_remove(&helper);
                    helper.erase();
                }
            }
            if !changed {
                break;
            }
        }
        Ok(helpers)
    }

    fn sites_in(&self, function: Value) -> impl Iterator<Item = Value> {
        function.calls().into_iter().filter(|&call| self.is_site(call))
    }

    fn is_site(&self, call: Value) -> bool {
        Request::at(call).is_some()
            || call.callee().is_some_and(|callee| self.foreign_helpers.contains(&callee.name()))
    }

    fn functions_to_examine(&self) -> IndexSet<Value> {
        let unfinished =
            |site: &Value| !is_complete(*site) || site.function().has_flag("alwaysinline");
        self.sites().into_iter().filter(unfinished).map(Value::function).collect()
    }

    /// Resolves variables, and if that is not enough, inlines small callees too.
    /// Says whether it inlined any.
    fn simplify(&self, function: Value) -> Result<bool> {
        let was_unoptimised = function.has_flag("optnone");
        function.remove_flag("optnone");
        let mut inlined = false;
        for _ in 0..MOST_ROUNDS {
            function.run_passes(SIMPLIFY)?;
            if self.sites_in(function).all(is_complete) {
                break;
            }
            let is_accessor = |callee: Value| {
                callee != function
                    && is_inlinable(callee)
                    && (callee.has_flag("alwaysinline")
                        || callee.instructions().len() <= ACCESSOR_SIZE)
            };
            let mut calls =
                feeding_calls(self.sites_in(function).filter(|&site| !is_complete(site)));
            calls.retain(|&call| !self.is_site(call) && call.callee().is_some_and(is_accessor));
            if calls.into_iter().filter(|call| call.inline()).count() == 0 {
                break;
            }
            inlined = true;
        }
        if was_unoptimised {
            function.add_flag("optnone");
        }
        Ok(inlined)
    }
}

fn is_inlinable(function: Value) -> bool {
    let may_be_replaced =
        matches!(function.linkage(), Linkage::LLVMWeakAnyLinkage | Linkage::LLVMLinkOnceAnyLinkage);
    !function.is_declaration()
        && !crate::device::is_kernel(function)
        && !may_be_replaced
        && !names::is_enzyme_function(&function.name())
}

/// A call of another unit's helper is taken to be complete once it names a function or a marker.
fn is_complete(site: Value) -> bool {
    match Request::at(site) {
        Some(request) => request.is_complete(),
        None => site
            .arguments()
            .into_iter()
            .any(|argument| is_code(argument) || marker(argument).is_some()),
    }
}

/// The arguments that could be a function, a marker or a width.
fn candidates(site: Value) -> impl Iterator<Item = Value> {
    let could_matter = |ty: Type| ty.is_pointer() || ty.integer_bits().is_some();
    site.arguments().into_iter().filter(move |argument| could_matter(argument.ty()))
}

/// Everything that `roots` are computed from, through memory on the stack too.
fn sources(roots: impl Iterator<Item = Value>) -> IndexSet<Value> {
    let mut found: IndexSet<Value> = roots.collect();
    let mut stack_addresses = FxHashSet::default();
    let mut next = 0;
    while let Some(&value) = found.get_index(next) {
        next += 1;
        if value.is_instruction() {
            found.extend(value.operands().into_iter().filter(|operand| !operand.is_constant()));
        }
        let mut addresses = if value.is(Opcode::LLVMAlloca) { vec![value] } else { Vec::new() };
        while let Some(address) = addresses.pop() {
            for user in address.users().into_iter().filter(|&user| stack_addresses.insert(user)) {
                if user.is(Opcode::LLVMGetElementPtr) {
                    addresses.push(user);
                } else if user.is(Opcode::LLVMStore) || user.is_call() {
                    found.insert(user);
                }
            }
        }
    }
    found
}

fn feeding_calls(sites: impl Iterator<Item = Value>) -> Vec<Value> {
    sources(sites.flat_map(candidates)).into_iter().filter(|value| value.is_call()).collect()
}

/// Whether a site is incomplete, and its function's parameters may hold what it lacks.
fn needs_callers(site: Value) -> bool {
    let lacking: Vec<_> = match Request::at(site) {
        _ if is_complete(site) => return false,
        Some(request) if request.function().is_none() => {
            site.arguments().into_iter().skip(request.function_index()).take(1).collect()
        }
        _ => candidates(site).collect(),
    };
    site.function().name() != "main"
        && sources(lacking.into_iter()).iter().any(|value| value.is_parameter())
}
