//! A function's tape holds those of its callees by value, so its type grows exponentially with the
//! depth of calls. The tape of a call in a loop is on the heap, so a call gets a loop that runs once.

use super::loops::hidden_zero;
use crate::cfg::{cycles, innermost};
use crate::llvm::{Builder, Module, Opcode, Predicate, Type, Value, word};
use rustc_hash::FxHashMap;

/// The instructions, below a callee's own, whose tapes may come along with its tape.
const MOST_CARRIED: usize = 2000;

fn put_in_loop(call: Value) {
    let (before, zero) = (call.block(), hidden_zero(call.function(), 0));
    let body = call.split_block();
    let after = body.instructions()[1].split_block();
    let (counter, end) = (Builder::before(call).phi(Type::integer(64)), body.terminator());
    let builder = Builder::before(end);
    counter.add_incoming(word(0), before);
    counter.add_incoming(builder.arithmetic(Opcode::LLVMAdd, counter, word(1)), body);
    builder.branch_if(builder.compare(Predicate::LLVMIntEQ, counter, zero), after, body);
    end.erase();
}

/// The instructions of other functions whose tapes are part of this one's. Recursion uses the heap.
fn carried(function: Value, known: &mut FxHashMap<Value, usize>) -> usize {
    if let Some(&total) = known.get(&function) {
        return total;
    }
    known.insert(function, 0);
    let (looped, mut total) = (innermost(&mut cycles(function)), 0);
    for call in function
        .calls()
        .into_iter()
        .filter(|call| call.is(Opcode::LLVMCall) && !call.has_flag("enzyme_inactive"))
    {
        let is_differentiated =
            |callee: &Value| !callee.is_declaration() && !callee.has_flag("enzyme_inactive");
        let Some(callee) = call.callee().filter(is_differentiated) else { continue };
        match carried(callee, known) {
            _ if looped.contains_key(&call.block()) => {}
            below if below > MOST_CARRIED => put_in_loop(call),
            below => total += below + callee.instructions().len(),
        }
    }
    known.insert(function, total);
    total
}

pub fn limit_tapes(module: Module) {
    let mut known = FxHashMap::default();
    module.defined_functions().into_iter().for_each(|function| _ = carried(function, &mut known));
}
