//! Shapes of loop for which Enzyme silently reads the wrong value from its tape.

use super::activity::mark_inactive;
use super::trip_counts;
use crate::cfg::{Dominators, cycles, hopeful_blocks, innermost, is_irreducible};
use crate::llvm::{
    Attribute, Block, Builder, HIDDEN_MEMORY, Module, Opcode, Place, Predicate, Type, Value,
};
use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

/// A call that keeps LLVM from threading jumps past a loop's new entry.
const KEEP_BLOCK: &str = "enzyme.keep_block";
/// `(number) -> 0`, in a way that no analysis sees.
const ZERO: &str = "enzyme.zero";

pub const ON_TAPE: &str = "enzyme_mustcache";
/// Starts the name of `(integer) -> the same`, which Enzyme cannot repeat and so has to store.
const STORED: &str = "enzyme.stored.";

pub fn make_safe(module: Module) -> Result<()> {
    for function in module.defined_functions() {
        if function.has_flag("enzyme_inactive") {
            continue;
        }
        if is_irreducible(&cycles(function)) {
            give_one_entry(function)?;
        }
        super::depth::cut_chains(function);
        super::nests::make_safe(function)?;
        let mut cycles = cycles(function);
        hide_running_values(function);
        let (dominators, hopeful) = (Dominators::of(function), hopeful_blocks(function, &cycles));
        cycles.iter().for_each(|cycle| trip_counts::make_safe(cycle, &dominators, &hopeful));
        tell_loads_apart(function, &innermost(&mut cycles));
    }
    Ok(())
}

/// Enzyme promises LLVM that a tape and its address stay the same. That is false while the tape
/// grows, and LLVM's unroller crashes on such a load whose store is outside the loop.
pub fn withdraw_promises(module: Module) {
    module.instructions().into_iter().for_each(|step| step.remove_metadata("invariant.group"));
}

pub fn remove_scaffolding(module: Module) {
    module.instructions().into_iter().for_each(|value| value.remove_metadata(ON_TAPE));
    module.calls_of(KEEP_BLOCK).for_each(Value::erase);
    module.calls_of(ZERO).for_each(|call| call.replace_and_erase(Value::zero(call.ty())));
    for stored in module.functions().into_iter().filter(|f| f.name().starts_with(STORED)) {
        stored.callers().into_iter().for_each(|call| call.replace_and_erase(call.operand(0)));
    }
}

/// Enzyme takes a cycle with two entries for straight code, and keeps only the values of its last
/// pass. `goto` makes such cycles, and so does jump threading.
fn give_one_entry(function: Value) -> Result<()> {
    // `fix-irreducible` miscompiles a branch that leads to both entries.
    function.run_passes("lower-switch,break-crit-edges")?;
    let old: FxHashSet<_> = function.blocks().into_iter().collect();
    function.run_passes("fix-irreducible")?;
    for entry in function.blocks().into_iter().filter(|block| !old.contains(block)) {
        keep_block(&Builder::before(entry.terminator()));
    }
    Ok(())
}

pub fn keep_block(builder: &Builder) -> Value {
    let keep = builder.module().declare(KEEP_BLOCK, Type::void().function(&[]));
    keep.add_flag("noduplicate");
    let call = builder.call(keep, &[]);
    mark_inactive(call);
    call
}

/// Enzyme has short cuts for a running choice and a running quotient, which assume that only the
/// last value is used.
fn hide_running_values(function: Value) {
    for step in function
        .instructions()
        .into_iter()
        .filter(|step| step.is(Opcode::LLVMSelect) || step.is(Opcode::LLVMFDiv))
    {
        let is_running = |phi: &Value| {
            phi.is(Opcode::LLVMPHI)
                && phi.ty().scalar().is_float()
                && phi.operands().contains(&step)
        };
        for phi in step.operands().into_iter().filter(is_running) {
            step.replace_operand(phi, Builder::before(step).freeze(phi));
            // A byte, where Enzyme would keep the number that it was compared with.
            if step.is(Opcode::LLVMSelect) && step.operand(0).is_instruction() {
                keep_on_tape(step.operand(0));
            }
        }
    }
}

/// Has the reverse sweep take a value from the tape, if it needs it, and not work it out again.
pub fn keep_on_tape(value: Value) {
    value.set_metadata(ON_TAPE, &[]);
}

pub fn stored(builder: &Builder, integer: Value) -> Value {
    let name = format!("{STORED}{}", integer.ty().integer_bits().unwrap_or_default());
    let call = builder.call_named(&name, integer.ty(), &[integer]);
    call.called_value()
        .add_attribute(Place::Function, Attribute::with_number("memory", HIDDEN_MEMORY));
    mark_inactive(call);
    call
}

/// Where two loops read one array in the same steps, Enzyme gives the second the first one's tape,
/// but indexes it with the first one's counter. Each later loop gets an offset of its own.
fn tell_loads_apart(function: Value, innermost: &FxHashMap<Block, usize>) {
    let (mut first_reader, mut zeros) = (FxHashMap::default(), FxHashMap::default());
    for load in function.instructions().into_iter().filter(|load| load.is(Opcode::LLVMLoad)) {
        let address = load.operand(0);
        let may_step = address.is_instruction() && innermost.contains_key(&address.block());
        let Some(&number) = innermost.get(&load.block()).filter(|_| may_step) else { continue };
        if *first_reader.entry(array_of(address)).or_insert(number) != number {
            let zero = *zeros.entry(number).or_insert_with(|| hidden_zero(function, number));
            load.set_operand(0, Builder::before(load).element(Type::integer(8), address, zero));
        }
    }
}

/// The pointer that an address steps from.
fn array_of(address: Value) -> Value {
    let (mut pending, mut seen) = (vec![address], FxHashSet::default());
    while let Some(pointer) = pending.pop() {
        match pointer.opcode() {
            _ if !seen.insert(pointer) => {}
            Some(Opcode::LLVMGetElementPtr) => pending.push(pointer.operand(0)),
            Some(Opcode::LLVMPHI) => pending.extend(pointer.operands()),
            _ => return pointer,
        }
    }
    address
}

/// A condition that is false, in a way that no analysis sees.
pub fn never(before: Value) -> Value {
    let zero = hidden_zero(before.function(), 0);
    Builder::before(before).compare(Predicate::LLVMIntNE, zero, Value::zero(zero.ty()))
}

pub fn hidden_zero(function: Value, number: usize) -> Value {
    let word = Type::integer(64);
    let zero = function.module().declare(ZERO, word.function(&[word]));
    zero.add_attribute(Place::Function, Attribute::with_number("memory", 0));
    zero.add_attribute(Place::Result, Attribute::with_text("enzyme_type", "{[-1]:Integer}"));
    ["nounwind", "willreturn", "speculatable"].into_iter().for_each(|flag| zero.add_flag(flag));
    let entry = Builder::at_start(function);
    let call = entry.call(zero, &[Value::integer(64, number as u64)]);
    mark_inactive(call);
    call
}
