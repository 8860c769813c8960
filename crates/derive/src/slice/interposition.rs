//! The dynamic loader may override a function that a derivative has copied, or load another build of
//! its library. The derivative would then be of the wrong function, so each site checks first.

use super::Slice;
use crate::llvm::{Builder, Linkage, Predicate, Type, Value, word};
use crate::{Stamp, UnitId, names, runtime};
use indexmap::IndexSet;

pub fn check_at_run_time(slice: &Slice) {
    let module = slice.module;
    let library_of =
        |unit: &UnitId| unit.is_in_library().then(|| slice.program.library_of(unit))?;
    let address = |stamp: &Stamp| {
        let symbol = module.declare(&stamp.symbol, Type::integer(8));
        symbol.set_linkage(Linkage::LLVMExternalWeakLinkage);
        symbol
    };
    let starts: Vec<_> = super::sites(module).into_iter().map(|site| site.first_step()).collect();
    for stamp in slice.used.keys().filter_map(library_of).collect::<IndexSet<_>>() {
        let message = format!(
            "{} has changed since a derivative was made from its code; link this program again",
            stamp.library
        );
        for &start in &starts {
            let is_gone = Builder::before(start).compare(
                Predicate::LLVMIntEQ,
                address(&stamp),
                Value::zero(Type::pointer()),
            );
            runtime::stop_if(is_gone, start, &message);
        }
    }
    if slice.overridable.is_empty() {
        return;
    }
    let checked = module.add_private("enzyme.checked", Value::integer(8, 0));
    let entries = slice.overridable.iter().flat_map(|(symbol, unit)| {
        let message = format!(
            "'{}' was overridden at load time, but a derivative was made from its library's own",
            names::readable(symbol)
        );
        let home = library_of(unit).map_or(checked, |stamp| address(&stamp));
        [module.declare(symbol, Type::void().function(&[])), home, module.add_string(&message)]
    });
    let entries: Vec<_> = entries.collect();
    let table = module.add_private(
        "enzyme.copied",
        Value::aggregate(Type::pointer().array(entries.len() as u64), &entries),
    );
    let count = word(slice.overridable.len() as u64);
    for start in starts {
        runtime::call(
            &Builder::before(start),
            "check_not_overridden",
            Type::void(),
            &[table, count, checked],
        );
    }
}
