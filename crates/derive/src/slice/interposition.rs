//! In a shared library, the dynamic loader may override a function that a derivative has copied.
//! The derivative would then be of the wrong function, so each site checks first.

use crate::llvm::{Builder, Module, Type, Value};
use crate::{names, runtime};
use indexmap::IndexSet;

pub fn check_at_run_time(module: Module, overridable: &IndexSet<String>) {
    if overridable.is_empty() {
        return;
    }
    let entries = overridable.iter().flat_map(|symbol| {
        let message = format!(
            "'{}' was overridden at load time, but a derivative in this shared library was made from the library's own",
            names::readable(symbol)
        );
        [module.declare(symbol, Type::void().function(&[])), module.add_string(&message)]
    });
    let entries: Vec<_> = entries.collect();
    let table = module.add_private(
        "enzyme.copied",
        Value::aggregate(Type::pointer().array(entries.len() as u64), &entries),
    );
    let checked = module.add_private("enzyme.checked", Value::integer(8, 0));
    for site in super::sites(module) {
        let count = Value::integer(64, overridable.len() as u64);
        runtime::call(
            &Builder::before(site.instructions()[0]),
            "check_not_overridden",
            Type::void(),
            &[table, count, checked],
        );
    }
}
