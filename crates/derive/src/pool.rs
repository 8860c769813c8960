//! Takes tapes and private temporaries from the run-time support's pool, in place of `malloc`.
//!
//! The pool is of one thread, and ends its blocks' lives with the outermost request.

use crate::flow::{Flow, externals::POSTPONED};
use crate::llvm::{
    Attribute, Builder, Linkage, Module, Opcode, Place, Predicate, Type, Value, word,
};
use crate::names::Mode;
use crate::request::Request;
use crate::runtime;
use enzyme_runtime::pool_layout::{self as layout, GRAIN, HEADER, LARGEST_SMALL};
use rustc_hash::FxHashSet;

/// Marks a call of the C library's allocator for a block that other code may see.
const FOREIGN: &str = "enzyme-foreign";
const PRIVATE: &str = "enzyme-private";
const EXEMPT: &str = "enzyme-exempt";
const POOL: &str = "enzyme.rt.pool";
const ALLOCATE: &str = "enzyme.pool.malloc";
const ALLOCATE_ZEROED: &str = "enzyme.pool.calloc";
const FREE: &str = "enzyme.pool.free";
/// Enzyme calls this in each iteration of a loop with an unknown trip count.
const GROW: &str = "__enzyme_exponentialallocation";
/// Iterations that such a loop's first block has room for.
const FIRST_CAPACITY: u64 = 4;

/// LLVM's encodings of `allockind`.
const IS_UNINITIALISED: u64 = 0b1001;
const IS_ZEROED: u64 = 0b1_0001;
const FREES: u64 = 0b100;
/// Of `allocsize(0)`.
const SIZE_IS_FIRST: u64 = 0xFFFF_FFFF;

fn library_calls(module: Module) -> impl Iterator<Item = Value> {
    ["malloc", "calloc", "realloc", "free"].into_iter().flat_map(move |name| module.calls_of(name))
}

/// For a block that lives within the request, and that no other code sees.
pub fn claim(call: Value) {
    call.add_flag(PRIVATE);
}

/// Just before Enzyme runs, which adds calls for its own blocks.
pub fn mark_the_rest(module: Module) {
    for call in library_calls(module) {
        let is_private = call.has_flag(PRIVATE);
        [PRIVATE, FOREIGN, EXEMPT].into_iter().for_each(|flag| call.remove_flag(flag));
        if !is_private {
            call.add_flag(FOREIGN);
        }
    }
}

pub fn has_outer_requests(module: Module) -> bool {
    module
        .functions()
        .iter()
        .any(|function| function.name().starts_with(POSTPONED) && !function.users().is_empty())
}

/// Whether every block that Enzyme or the flow analysis takes for private really is.
pub fn can_serve(module: Module, flow: &Flow) -> bool {
    let (followed, functions) = (flow.functions().collect::<FxHashSet<_>>(), module.functions());
    let is_called_from_outside = |function: &Value| {
        function.callers().iter().any(|call| !followed.contains(&call.function()))
    };
    !Request::all(module).iter().any(|request| {
        matches!(
            request.mode,
            Mode::Augment | Mode::SplitReverse | Mode::SplitForward | Mode::Other
        )
    }) && !has_outer_requests(module)
        && !functions.iter().any(|function| function.has_flag("enzyme_allocator"))
        && !followed.iter().any(is_called_from_outside)
}

/// For a call that we add to a derivative.
pub fn exempt(call: Value) {
    call.add_flag(EXEMPT);
}

/// All the derivatives in a program or a library share it.
fn pool(module: Module) -> Value {
    let pool = module.declare(POOL, Type::integer(64).array(layout::WORDS));
    pool.make_thread_local();
    pool.hide();
    pool
}

pub fn is_used(module: Module) -> bool {
    module.global(ALLOCATE).is_some()
}

pub fn call(builder: &Builder, name: &str, result: Type, arguments: &[Value]) -> Value {
    let call =
        runtime::call(builder, name, result, &[&[pool(builder.module())], arguments].concat());
    call.called_value().add_flag("nounwind");
    call
}

/// Declares them as allocators, so that LLVM optimises them as it does `malloc` and `free`.
fn declare(module: Module) -> [Value; 3] {
    let allocator = Type::pointer().function(&[Type::integer(64)]);
    let deallocator = Type::void().function(&[Type::pointer()]);
    [
        (ALLOCATE, allocator, IS_UNINITIALISED),
        (ALLOCATE_ZEROED, allocator, IS_ZEROED),
        (FREE, deallocator, FREES),
    ]
    .map(|(name, ty, kind)| {
        let function = module.declare(name, ty);
        let add = |attribute| function.add_attribute(Place::Function, attribute);
        ["nounwind", "willreturn"].into_iter().for_each(|flag| function.add_flag(flag));
        add(Attribute::with_number("allockind", kind));
        add(Attribute::with_text("alloc-family", ALLOCATE));
        if name == FREE {
            add(Attribute::with_number("memory", crate::llvm::ARGUMENTS_AND_HIDDEN));
            function.add_attribute(Place::Parameter(0), Attribute::flag("allocptr"));
            function.add_attribute(
                Place::Parameter(0),
                Attribute::with_number(crate::llvm::captures(), 0),
            );
        } else {
            add(Attribute::with_number("memory", crate::llvm::HIDDEN_MEMORY));
            add(Attribute::with_number("allocsize", SIZE_IS_FIRST));
            let results = [Attribute::flag("noalias"), Attribute::with_number("align", GRAIN)];
            results
                .into_iter()
                .for_each(|attribute| function.add_attribute(Place::Result, attribute));
        }
        if name == ALLOCATE {
            add(Attribute::with_text("alloc-variant-zeroed", ALLOCATE_ZEROED));
        }
        function
    })
}

/// After Enzyme has run for the last time.
pub fn take_over(module: Module) {
    module
        .global(GROW)
        .filter(|function| function.users().is_empty())
        .into_iter()
        .for_each(Value::erase);
    let calls: Vec<_> = library_calls(module)
        .filter(|call| !call.has_flag(FOREIGN) && !call.has_flag(EXEMPT))
        .collect();
    // Enzyme would free such a block as it does its own.
    let is_differentiated = |call: Value| {
        call.has_flag(FOREIGN)
            && ["diffe", "augmented_"].iter().any(|part| call.function().name().contains(part))
    };
    if calls.is_empty() || library_calls(module).any(is_differentiated) {
        return;
    }
    let [allocate, allocate_zeroed, free] = declare(module);
    for call in calls.into_iter().map(Value::without_landing_pad) {
        let (builder, first) = (Builder::before(call), call.operand(0));
        call.replace_and_erase(match call.called_value().name().as_str() {
            "malloc" => builder.call(allocate, &[first]),
            "calloc" => builder.call(
                allocate_zeroed,
                &[builder.arithmetic(Opcode::LLVMMul, first, call.operand(1))],
            ),
            "realloc" => self::call(&builder, "double_in_pool", Type::pointer(), &call.arguments()),
            _ => builder.call(free, &[first]),
        });
    }
    for site in crate::slice::sites(module) {
        call(&Builder::at_start(site), "enter_pool", Type::void(), &[]);
        for end in site.returns() {
            call(&Builder::before(end), "leave_pool", Type::void(), &[]);
        }
    }
}

fn begin_body(function: Value) -> Builder {
    function.drop_definition();
    function.set_linkage(Linkage::LLVMInternalLinkage);
    function.add_flag("alwaysinline");
    Builder::at_end(function.add_block())
}

/// Enzyme takes this in place of its own, which starts smaller and has a slower test. It is
/// `(tape, iterations with this one, bytes for each) -> tape`. Outside the pool it avoids `realloc`,
/// which a device lacks, and which can be differentiated only once.
pub fn supply_growth(module: Module, is_pooled: bool) {
    use Opcode::*;
    let (pointer, size) = (Type::pointer(), Type::integer(64));
    let function = module.declare(GROW, pointer.function(&[pointer, size, size]));
    let (builder, [tape, count, bytes]) =
        (begin_body(function), [0, 1, 2].map(|index| function.parameters()[index]));
    function.add_flag("nounwind");
    let full = builder.arithmetic(LLVMSub, count, word(1));
    let lesser_bits = builder.arithmetic(
        LLVMOr,
        builder.arithmetic(LLVMSub, full, word(1)),
        word(FIRST_CAPACITY - 1),
    );
    builder.give_if(
        builder.compare(
            Predicate::LLVMIntNE,
            builder.arithmetic(LLVMAnd, full, lesser_bits),
            word(0),
        ),
        || tape,
    );
    builder.give_if(builder.compare(Predicate::LLVMIntEQ, full, word(0)), || {
        builder.call_named(
            "malloc",
            pointer,
            &[builder.arithmetic(LLVMMul, bytes, word(FIRST_CAPACITY))],
        )
    });
    let doubled = builder.arithmetic(LLVMMul, bytes, builder.arithmetic(LLVMAdd, full, full));
    if is_pooled {
        return builder.ret(builder.call_named("realloc", pointer, &[tape, doubled]));
    }
    let grown = builder.call_named("malloc", pointer, &[doubled]);
    builder.copy_memory(grown, tape, builder.arithmetic(LLVMMul, bytes, full));
    builder.call_named("free", Type::void(), &[tape]);
    builder.ret(grown);
}

/// After optimising. Says whether there is anything to inline. These are the quick ways of
/// `Pool::allocate`, which explains them.
pub fn define(module: Module) -> bool {
    use Opcode::*;
    let (pointer, byte) = (Type::pointer(), Type::integer(8));
    let header =
        |builder: &Builder, block| builder.element(byte, block, word(HEADER.wrapping_neg()));
    let bodies = [ALLOCATE, ALLOCATE_ZEROED, FREE]
        .map(|name| module.global(name).filter(|function| !function.callers().is_empty()));
    for function in bodies.into_iter().flatten() {
        ["allockind", "allocsize", "memory", "alloc-family"]
            .into_iter()
            .for_each(|flag| function.remove_flag(flag));
        function.callers().into_iter().for_each(|call| call.remove_flag("memory"));
        let (builder, argument) = (begin_body(function), function.parameters()[0]);
        let is_null = |value| builder.compare(Predicate::LLVMIntEQ, value, Value::zero(pointer));
        if function.name() == FREE {
            function.remove_attribute(Place::Parameter(0), crate::llvm::captures());
            // Enzyme tells LLVM that a tape is never null, so a plain test would be dropped.
            let address = builder.cast(LLVMPtrToInt, argument, Type::integer(64));
            builder.only_if(builder.compare(Predicate::LLVMIntUGT, address, word(GRAIN)), || {
                let list = builder.load(pointer, header(&builder, argument));
                builder.store(builder.load(pointer, list), argument);
                builder.store(argument, list);
            });
            builder.ret_zero(Type::void());
            continue;
        }
        let is_zeroed = function.name() == ALLOCATE_ZEROED;
        let finished = |block| {
            if is_zeroed {
                builder.fill_with_zeros(block, argument);
            }
            block
        };
        builder.only_if(
            builder.compare(Predicate::LLVMIntULE, argument, word(LARGEST_SMALL)),
            || {
                let class = builder.arithmetic(
                    LLVMUDiv,
                    builder.arithmetic(LLVMAdd, argument, word(HEADER + GRAIN - 1)),
                    word(GRAIN),
                );
                let field = |index| builder.element(pointer, pool(module), index);
                let list = field(builder.arithmetic(LLVMAdd, class, word(layout::LISTS)));
                let reused = builder.load(pointer, list);
                builder.give_if(builder.invert(is_null(reused)), || {
                    builder.store(builder.load(pointer, reused), list);
                    finished(reused)
                });
                let (top, end) = (field(word(layout::TOP)), field(word(layout::END)));
                let block = builder.load(pointer, top);
                let next =
                    builder.element(byte, block, builder.arithmetic(LLVMMul, class, word(GRAIN)));
                builder.give_if(
                    builder.compare(Predicate::LLVMIntULE, next, builder.load(pointer, end)),
                    || {
                        builder.store(next, top);
                        builder.store(list, header(&builder, block));
                        finished(block)
                    },
                );
            },
        );
        builder.ret(call(
            &builder,
            "allocate_in_pool",
            pointer,
            &[argument, word(is_zeroed.into())],
        ));
    }
    bodies.iter().any(Option::is_some)
}
