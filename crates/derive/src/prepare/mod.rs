//! Rewrites a slice into IR that Enzyme handles correctly. Each module has one reason.

mod addresses;
pub mod dispatch;
mod globals;
mod plain;
pub mod requests;

use crate::llvm::{Machine, Module};
use crate::problem::Refusal;
use crate::request::Request;
use crate::slice::Slice;
use anyhow::Result;

/// Loops stay rolled and scalar until Enzyme has run.
const SIMPLIFY: &str = "thinlto-pre-link<O2>,\
    function(float2int,lower-constant-intrinsics,loop(loop-rotate,loop-deletion),gvn,sroa<preserve-cfg>,simplifycfg),globaldce";

/// Prepares a unit's share of the slice, while it still has the front end's form.
pub fn on_arrival(module: Module, machine: Machine) -> Result<()> {
    plain::make_optimisable(module, machine)?;
    dispatch::note_class_sizes(module);
    Ok(())
}

pub fn optimise(slice: &mut Slice) -> Result<()> {
    slice.machine.simplify(slice.module, SIMPLIFY)
}

/// The last steps before Enzyme runs on `requests`.
pub fn before_enzyme(slice: &mut Slice, requests: &[Request]) -> Result<(), Refusal> {
    let module = slice.module;
    globals::prepare(module, requests);
    addresses::hide(module);
    Ok(module.verify("preparation")?)
}

pub fn after_enzyme(module: Module) {
    addresses::reveal(module);
}
