//! In reverse mode Enzyme drops every `free`, and frees whatever was allocated when the sweep is
//! over. That is right only for memory that does not outlive the request. We manage the rest.

use super::activity::{mark_active, mark_inactive};
use super::adoption::adopt;
use super::shadow_rules::{self, ALLOCATE, FREE, RELEASE};
use crate::flow::externals::{self, Kind, TRANSFER};
use crate::flow::{Flow, Functions, ObjectId, Owner};
use crate::llvm::{Attribute, Builder, Module, Opcode, Place, Type, Value};
use crate::rust::names::ALLOCATE_ZEROED;
use crate::{runtime, rust};
use rustc_hash::FxHashSet;

/// Leaves only allocators that return the block, and that the analysis can follow.
pub fn simplify_allocators(module: Module) {
    let pointer = Type::pointer();
    let calls = |name| module.calls_of(name).map(Value::without_landing_pad).collect::<Vec<_>>();
    for call in calls("realloc") {
        let (builder, old, bytes) = (Builder::before(call), call.operand(0), call.operand(1));
        let new = builder.call_named("malloc", pointer, &[bytes]);
        runtime::call(&builder, "transfer", Type::void(), &[new, old, bytes]);
        builder.call_named("free", Type::void(), &[old]);
        call.replace_and_erase(new);
    }
    for call in calls("posix_memalign") {
        let builder = Builder::before(call);
        let block = builder.call_named("memalign", pointer, &call.arguments()[1..]);
        builder.store(block, call.operand(0));
        let failed =
            builder.compare(crate::llvm::Predicate::LLVMIntEQ, block, Value::zero(pointer));
        call.replace_and_erase(builder.select(
            failed,
            Value::integer(32, ENOMEM),
            Value::integer(32, 0),
        ));
    }
}

const ENOMEM: u64 = 12;
const ALIGNING: [&str; 2] = ["aligned_alloc", "memalign"];

/// What `malloc` guarantees.
const MALLOC_ALIGNMENT: i64 = 16;
/// Marks an allocation that `realloc` may get.
pub const MAY_GROW: &str = "enzyme-may-grow";

fn is_rusts(call: Value) -> bool {
    rust::names::memory_kind(&call.called_value().name()).is_some()
}

/// Whether `malloc` or `calloc` could do what this call does.
pub fn is_plain_allocation(call: Value) -> bool {
    let Some(callee) = call.callee().filter(|callee| !callee.has_flag("enzyme_allocator")) else {
        return false;
    };
    let is_aligned = callee.name().contains("align")
        || is_rusts(call)
            && call.operand(1).as_integer().is_none_or(|bytes| bytes > MALLOC_ALIGNMENT);
    externals::memory_kind(&callee.name()) == Some(Kind::Allocates)
        && !is_aligned
        && !callee.name().ends_with("realloc")
}

pub fn is_zeroed(allocation: Value) -> bool {
    let name = allocation.called_value().name();
    name == "calloc" || name.ends_with(ALLOCATE_ZEROED)
}

pub fn allocate(builder: &Builder, bytes: Value) -> Value {
    let block = builder.call_named("malloc", Type::pointer(), &[bytes]);
    block.add_attribute(Place::Result, Attribute::flag("noalias"));
    block
}

pub fn usable_bytes(builder: &Builder, block: Value) -> Value {
    let call = builder.call_named("malloc_usable_size", Type::integer(64), &[block]);
    mark_inactive(call);
    call
}

pub fn allocated_bytes(builder: &Builder, call: Value) -> Value {
    match call.called_value().name().as_str() {
        "calloc" => builder.arithmetic(Opcode::LLVMMul, call.operand(0), call.operand(1)),
        name => call.operand(ALIGNING.contains(&name).into()),
    }
}

pub fn freed_bytes(builder: &Builder, call: Value) -> Value {
    if is_rusts(call) { call.operand(1) } else { usable_bytes(builder, call.operand(0)) }
}

enum Allocation {
    Constant,
    /// The shadow comes from the same allocator, and the caller may get it.
    Shadowed,
    /// A shadow that no caller gets would never be freed, so it goes in a window.
    Adopted,
}

enum Free {
    AtOnce,
    Later { with_shadow: bool },
}

/// The allocations and frees that we take over.
#[derive(Default)]
pub struct Plan {
    allocations: Vec<(Value, Allocation)>,
    frees: Vec<(Value, Free)>,
    growing: FxHashSet<Value>,
    /// The calls for blocks that no other code sees. They become C's, which Enzyme knows best.
    private: Vec<Value>,
}

impl Plan {
    pub fn of(flow: &Flow, functions: &Functions, is_reverse: bool, is_pooled: bool) -> Self {
        let of_kind = |kind| {
            flow.instructions().into_iter().filter(move |&call| {
                flow.kind(call) == Some(kind) && !call.called_value().has_flag("enzyme_allocator")
            })
        };
        let is_native = |call: &Value| functions.inert.contains(&call.function());
        let (allocations, frees): (Vec<_>, Vec<_>) =
            (of_kind(Kind::Allocates).collect(), of_kind(Kind::Frees).collect());
        let (handed_over, kept) = (flow.handed_to_caller(), flow.kept_elsewhere());

        let mut managed: FxHashSet<ObjectId> = handed_over.union(&kept).copied().collect();
        // Enzyme leaks, or frees twice, a block without derivatives that passes between functions.
        let is_unfit = |call: &&Value| {
            !(flow.matters(**call) || super::blas::is_copy(**call)) || !is_plain_allocation(**call)
        };
        managed.extend(allocations.iter().filter(is_unfit).filter_map(|&call| flow.object(call)));
        managed.extend(
            allocations.iter().filter(|call| is_native(call)).filter_map(|&call| flow.object(call)),
        );
        managed.extend(
            frees
                .iter()
                .filter(|call| is_native(call))
                .flat_map(|call| flow.targets(call.operand(0))),
        );
        // `realloc` copies the slack at a block's end too, so that has to be zero in the shadow.
        let is_transfer = |call: &Value| call.is_call_of(TRANSFER);
        let transfers = flow.instructions().into_iter().filter(is_transfer);
        let growing: FxHashSet<_> =
            transfers.flat_map(|call| flow.targets(call.operand(1))).collect();
        managed.extend(&growing);
        let must_manage = |free: &Value, managed: &FxHashSet<ObjectId>| {
            flow.targets(free.operand(0))
                .into_iter()
                .any(|object| flow.owner(object) != Owner::Local || managed.contains(&object))
        };
        // One `free` cannot treat two blocks differently.
        loop {
            let freed: Vec<_> = frees
                .iter()
                .filter(|free| must_manage(free, &managed))
                .flat_map(|free| flow.targets(free.operand(0)))
                .collect();
            if freed.into_iter().filter(|&object| managed.insert(object)).count() == 0 {
                break;
            }
        }

        let allocation = |call: Value| {
            let object =
                flow.object(call).filter(|object| managed.contains(object) && !is_native(&call))?;
            Some(match object {
                _ if !flow.needs_shadow(object) => (call, Allocation::Constant),
                _ if kept.contains(&object) && !handed_over.contains(&object) => {
                    (call, Allocation::Adopted)
                }
                _ => (call, Allocation::Shadowed),
            })
        };
        let free = |call: Value| {
            // The user may still have to read a gradient from the shadow of a block that C code frees.
            let is_callers = flow
                .targets(call.operand(0))
                .into_iter()
                .any(|object| flow.owner(object) == Owner::Duplicated);
            let with_shadow = !(is_reverse && is_callers && call.called_value().name() == "free");
            (
                call,
                if flow.matters(call.operand(0)) {
                    Free::Later { with_shadow }
                } else {
                    Free::AtOnce
                },
            )
        };
        let is_private = |call: &Value| match flow.object(*call) {
            Some(object) => !managed.contains(&object),
            None => !must_manage(call, &managed),
        };
        let all = allocations.iter().chain(&frees).copied();
        Self {
            private: all
                .filter(|call| {
                    (is_rusts(*call) || is_pooled) && !is_native(call) && is_private(call)
                })
                .collect(),
            growing: growing.into_iter().filter_map(|object| flow.origin(object)).collect(),
            allocations: allocations.into_iter().filter_map(allocation).collect(),
            frees: frees
                .into_iter()
                .filter(|call| !is_native(call) && must_manage(call, &managed))
                .map(free)
                .collect(),
        }
    }

    /// For when no block has a shadow.
    pub fn without_shadows(instructions: &[Value], flow: &Flow) -> Self {
        let of_kind =
            |kind| instructions.iter().copied().filter(move |&call| flow.kind(call) == Some(kind));
        Self {
            allocations: of_kind(Kind::Allocates)
                .map(|call| (call, Allocation::Constant))
                .collect(),
            frees: of_kind(Kind::Frees).map(|call| (call, Free::AtOnce)).collect(),
            ..Self::default()
        }
    }

    /// Says whether there was anything to take over.
    pub fn carry_out(self) -> bool {
        for &call in &self.private {
            let builder = Builder::before(call);
            let replacement = if call.ty().is_void() {
                builder.call_named("free", Type::void(), &[call.operand(0)])
            } else if is_zeroed(call) {
                let block = builder.call_named(
                    "calloc",
                    call.ty(),
                    &[allocated_bytes(&builder, call), Value::integer(64, 1)],
                );
                block.add_attribute(Place::Result, Attribute::flag("noalias"));
                block
            } else {
                allocate(&builder, call.operand(0))
            };
            crate::pool::claim(replacement);
            call.replace_and_erase(replacement);
        }
        for &(call, ref free) in &self.frees {
            let (builder, mut arguments) = allocator_arguments(call);
            if let Free::Later { with_shadow } = *free {
                arguments.push(Value::integer(64, with_shadow.into()));
            }
            shadow_rules::call(
                &builder,
                if matches!(free, Free::AtOnce) { FREE } else { RELEASE },
                Type::void(),
                &arguments,
            );
            call.erase();
        }
        for &(call, ref allocation) in &self.allocations {
            let (builder, mut arguments) = allocator_arguments(call);
            arguments.push(allocated_bytes(&builder, call));
            let block = shadow_rules::call(&builder, ALLOCATE, Type::pointer(), &arguments);
            if self.growing.contains(&call) {
                block.add_flag(MAY_GROW);
            }
            if matches!(allocation, Allocation::Shadowed) {
                mark_active(block)
            } else {
                mark_inactive(block)
            }
            call.replace_and_erase(if matches!(allocation, Allocation::Adopted) {
                adopt(&builder, block)
            } else {
                block
            });
        }
        self.frees.len() + self.allocations.len() > 0
    }
}

/// The function, then three words of arguments.
fn allocator_arguments(call: Value) -> (Builder, Vec<Value>) {
    let (builder, word) = (Builder::before(call), Type::integer(64));
    let mut arguments = vec![call.called_value()];
    for (index, argument) in call.arguments().into_iter().enumerate() {
        arguments.push(if index > 0 && argument.ty().is_pointer() {
            builder.cast(Opcode::LLVMPtrToInt, argument, word)
        } else {
            argument
        });
    }
    arguments.resize(4, Value::zero(word));
    (builder, arguments)
}
