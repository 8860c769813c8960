//! Enzyme keeps each block of the heap, and a shadow for it, until the reverse sweep. A temporary
//! that is used again in place of a new one has one shadow, which stays in the processor's cache.

use crate::cfg::{Cycle, Guard, cycles, is_irreducible, reachable, returning_blocks};
use crate::flow::externals::{self, Kind};
use crate::llvm::{Builder, Opcode, Place, Predicate, Type, Value};
use indexmap::IndexSet;

const LARGEST_ON_STACK: i64 = 512;

/// A block that is only read, written and freed, by the function that allocates it.
struct Temporary {
    call: Value,
    /// The instructions that give an address in it.
    pointers: IndexSet<Value>,
    frees: IndexSet<Value>,
}

fn kind(call: Value) -> Option<Kind> {
    externals::memory_kind(&call.callee()?.name())
}

impl Temporary {
    fn all(function: Value) -> impl Iterator<Item = Self> {
        function
            .calls()
            .into_iter()
            .filter(|&call| super::heap::is_plain_allocation(call))
            .filter_map(Self::of)
    }

    fn of(call: Value) -> Option<Self> {
        let (mut pointers, mut frees, mut next) = (IndexSet::from([call]), IndexSet::new(), 0);
        while let Some(&pointer) = pointers.get_index(next) {
            next += 1;
            for user in pointer.users() {
                let is_borrowed = |(index, argument)| {
                    let captures =
                        |of: Value| of.attribute(Place::Parameter(index), crate::llvm::captures());
                    argument != pointer
                        || user.callee().and_then(captures).is_some_and(|how| how.number() == 0)
                };
                match user.opcode()? {
                    Opcode::LLVMGetElementPtr | Opcode::LLVMPHI | Opcode::LLVMSelect => {
                        _ = pointers.insert(user)
                    }
                    // Inlined containers subtract their own pointers.
                    Opcode::LLVMPtrToInt
                        if user.users().iter().all(|user| is_difference(*user)) => {}
                    Opcode::LLVMLoad | Opcode::LLVMICmp => {}
                    Opcode::LLVMStore if user.operand(0) != pointer => {}
                    Opcode::LLVMCall if kind(user) == Some(Kind::Frees) => _ = frees.insert(user),
                    Opcode::LLVMCall
                        if (user.has_flag("nofree") || user.callee()?.has_flag("nofree"))
                            && user.arguments().into_iter().enumerate().all(is_borrowed) => {}
                    _ => return None,
                }
            }
        }
        // A pointer that may also be to another block is freed with that block too.
        let is_own =
            |value: Value| !value.ty().is_pointer() || value.is_null() || pointers.contains(&value);
        pointers
            .iter()
            .skip(1)
            .all(|pointer| pointer.operands().into_iter().all(is_own))
            .then_some(())?;
        Some(Self { call, pointers, frees })
    }

    /// Whether no address in the block is kept from one iteration to the next.
    fn ends_with_iteration(&self, cycle: &Cycle) -> bool {
        self.pointers
            .iter()
            .all(|pointer| !(pointer.is(Opcode::LLVMPHI) && pointer.block() == cycle.header))
    }

    fn replace_with(self, block: Value) {
        let builder = Builder::before(self.call);
        if super::heap::is_zeroed(self.call) {
            builder.fill_with_zeros(block, super::heap::allocated_bytes(&builder, self.call));
        }
        self.frees.into_iter().for_each(Value::erase);
        self.call.replace_and_erase(block);
    }
}

fn is_difference(value: Value) -> bool {
    value.is(Opcode::LLVMSub) && value.operands().iter().all(|side| side.is(Opcode::LLVMPtrToInt))
}

/// A container works out its size for `delete` from its pointers, which hides what they are for.
pub fn drop_sizes(function: Value) {
    for call in function.calls().into_iter().filter(|&call| super::heap::is_plain_allocation(call))
    {
        let mut pointers = IndexSet::from([call]);
        let mut next = 0;
        while let Some(&pointer) = pointers.get_index(next) {
            next += 1;
            for user in pointer.users() {
                if user.is(Opcode::LLVMPHI) {
                    pointers.insert(user);
                } else if let Some(name @ ("_ZdlPvm" | "_ZdaPvm")) =
                    user.callee().map(Value::name).as_deref()
                {
                    Builder::before(user).call_named(
                        name.trim_end_matches('m'),
                        Type::void(),
                        &[pointer],
                    );
                    user.erase();
                }
            }
        }
    }
}

/// If this only chooses whether to free a block, the value that it has for a block that exists.
fn guards_free(test: Value, frees: &IndexSet<Value>) -> Option<bool> {
    let exists = test.predicate() == Predicate::LLVMIntNE;
    let only_frees = |branch: &Value| {
        let sides = branch.block().successors();
        branch.is(Opcode::LLVMBr) && {
            let (taken, skipped) = (sides[usize::from(!exists)], sides[usize::from(exists)]);
            matches!(taken.instructions()[..], [free, _] if frees.contains(&free))
                && taken.successors() == [skipped]
                && skipped.instructions().iter().all(|phi| {
                    let from = |block| {
                        phi.incoming()
                            .into_iter()
                            .find(|&(_, from)| from == block)
                            .map(|(value, _)| value)
                    };
                    !phi.is(Opcode::LLVMPHI) || from(taken) == from(branch.block())
                })
        }
    };
    (matches!(test.predicate(), Predicate::LLVMIntEQ | Predicate::LLVMIntNE)
        && test.users().iter().all(only_frees))
    .then_some(exists)
}

/// An empty container has a null pointer. With an empty block in its place, every address in the
/// container is plainly from one allocation.
fn allocate_always(temporary: &Temporary) -> Option<()> {
    let Temporary { call, pointers, frees } = temporary;
    let guard = Guard::of(call.block())?;
    let after = reachable(call.block(), Some(guard.branch.block()));
    let mut nulls = Vec::new();
    for &pointer in pointers.iter().filter(|pointer| {
        pointer.operands().iter().any(|operand| operand.ty().is_pointer() && operand.is_null())
    }) {
        pointer.is(Opcode::LLVMPHI).then_some(())?;
        for (index, (_, from)) in
            pointer.incoming().into_iter().enumerate().filter(|(_, (value, _))| value.is_null())
        {
            // Then the pointer is null just when there was no allocation.
            (from == guard.branch.block()
                || from != call.block()
                    && !after.contains(&from)
                    && from.predecessors() == [guard.branch.block()])
            .then_some(())?;
            nulls.push((pointer, index));
        }
    }
    let tests = pointers
        .iter()
        .flat_map(|pointer| pointer.users())
        .filter(|user| user.is(Opcode::LLVMICmp));
    let tests = tests.filter(|test| test.operands().iter().any(|side| !pointers.contains(side)));
    let tests: Vec<_> = tests
        .map(|test| Some((test, guards_free(test, frees).filter(|_| test.operand(1).is_null())?)))
        .collect::<Option<_>>()?;
    let before: Vec<_> =
        call.block().instructions().into_iter().take_while(|step| step != call).collect();
    let is_movable = |step: &Value| {
        matches!(
            step.opcode(),
            Some(
                Opcode::LLVMShl
                    | Opcode::LLVMMul
                    | Opcode::LLVMZExt
                    | Opcode::LLVMSExt
                    | Opcode::LLVMAnd
            )
        )
    };
    (!nulls.is_empty() && !super::heap::is_zeroed(*call) && before.iter().all(is_movable))
        .then_some(())?;

    before.into_iter().for_each(|step| step.move_before(guard.branch));
    let builder = Builder::before(guard.branch);
    let block = super::heap::allocate(&builder, guard.apply(&builder, call.operand(0)));
    nulls.into_iter().for_each(|(phi, index)| phi.set_operand(index, block));
    tests
        .into_iter()
        .for_each(|(test, value)| test.replace_and_erase(Value::integer(1, value.into())));
    for &free in frees {
        Builder::before(free).call_named("free", Type::void(), &[free.operand(0)]);
        free.erase();
    }
    call.replace_and_erase(block);
    Some(())
}

pub fn remove_empty_cases(function: Value) {
    Temporary::all(function).for_each(|temporary| _ = allocate_always(&temporary));
}

pub fn put_on_stack(function: Value) {
    let cycles = cycles(function);
    let may_recur = !function.callers().is_empty()
        && function
            .calls()
            .iter()
            .any(|call| call.callee().is_some_and(|callee| !callee.is_declaration()));
    if may_recur || is_irreducible(&cycles) {
        return;
    }
    for temporary in Temporary::all(function)
        .filter(|temporary| temporary.call.arguments().into_iter().all(Value::is_constant))
    {
        let bytes = super::heap::allocated_bytes(&Builder::before(temporary.call), temporary.call)
            .as_integer();
        let mut around = cycles.iter().filter(|cycle| cycle.defines(temporary.call));
        if let Some(bytes @ 1..=LARGEST_ON_STACK) = bytes
            && around.all(|cycle| temporary.ends_with_iteration(cycle))
        {
            temporary
                .replace_with(function.add_block_on_stack(Type::integer(8).array(bytes as u64)));
        }
    }
}

/// Allocates before a loop what each of its iterations would.
pub fn hoist(function: Value) {
    let (mut cycles, returning) = (cycles(function), returning_blocks(function));
    if is_irreducible(&cycles) {
        return;
    }
    cycles.sort_by_key(|cycle| cycle.body.len());
    for cycle in cycles {
        let Some((preheader, exits)) = cycle.preheader().zip(cycle.own_sequels()) else { continue };
        for temporary in Temporary::all(function).filter(|temporary| cycle.defines(temporary.call))
        {
            let call = temporary.call;
            let is_within = temporary
                .pointers
                .iter()
                .flat_map(|pointer| pointer.users())
                .all(|user| cycle.defines(user) || temporary.frees.contains(&user));
            let is_fixed = call.arguments().into_iter().all(|argument| !cycle.defines(argument));
            let Some(guards) = (is_within && is_fixed && temporary.ends_with_iteration(&cycle))
                .then(|| cycle.guards(call.block(), &returning))
                .flatten()
            else {
                continue;
            };
            let builder = Builder::before(preheader.terminator());
            let bytes = guards
                .into_iter()
                .fold(super::heap::allocated_bytes(&builder, call), |bytes, guard| {
                    guard.apply(&builder, bytes)
                });
            let block = super::heap::allocate(&builder, bytes);
            temporary.replace_with(block);
            for exit in exits.iter().filter(|exit| returning.contains(exit)) {
                Builder::before(exit.terminator()).call_named("free", Type::void(), &[block]);
            }
        }
    }
}
