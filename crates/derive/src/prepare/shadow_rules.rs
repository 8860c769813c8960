//! Operations whose effect on shadow memory we state ourselves.

use super::activity::{mark_active, mark_inactive};
use super::globals::inactive_variable;
use super::windows::planes::{self, FORGET, MOVE, MOVE_BACK, WINDOW};
use crate::flow::externals::{self, Kind, TRANSFER};
use crate::llvm::shadow_calls::{self, HAS_REVERSE_SWEEP, ShadowCall};
use crate::llvm::{ARGUMENTS_AND_HIDDEN, Attribute, Builder, Module, Place, Type, Value, word};
use crate::names::Mode;
use crate::request::Request;
use crate::runtime;

/// `(pointer) -> pointer`
pub const ADOPT: &str = "enzyme.adopt";
/// `(allocator, its three arguments, bytes) -> pointer`. Enzyme will not free the result.
pub const ALLOCATE: &str = "enzyme.allocate";
/// `(deallocator, its three arguments)`, at once.
pub const FREE: &str = "enzyme.free";
/// `(deallocator, its three arguments, whether to free the shadow too)`, when the request ends.
pub const RELEASE: &str = "enzyme.release";
/// `(to, from, bytes)`: moves bytes that hold no floating-point number, in the shadow too.
pub const MIRROR: &str = "enzyme.mirror";
/// The same with zeros, and the source ignored.
pub const MIRROR_ZEROS: &str = "enzyme.mirror_zeros";
/// `(address, bytes)`: copies the primal to its shadow.
pub const REFLECT: &str = "enzyme.reflect";

const STATE: &str = "enzyme.state";
const FINISHED_STATE: &str = "enzyme.finished.state";

pub fn call(builder: &Builder, name: &str, result: Type, arguments: &[Value]) -> Value {
    let call = builder.call_named(name, result, arguments);
    let function = call.called_value();
    function.add_attribute(
        Place::Function,
        Attribute::with_number(
            "memory",
            if [ADOPT, WINDOW].contains(&name) { 0 } else { ARGUMENTS_AND_HIDDEN },
        ),
    );
    function.add_flag("nofree");
    if name == ALLOCATE {
        function.add_attribute(Place::Result, Attribute::flag("noalias"));
    }
    if result.is_pointer() {
        function
            .add_attribute(Place::Result, Attribute::with_text("enzyme_type", "{[-1]:Pointer}"));
    }
    if name == ADOPT {
        mark_active(call);
    }
    call
}

fn state(module: Module) -> Value {
    let state =
        inactive_variable(module, STATE, Type::integer(64).array(enzyme_runtime::STATE_BYTES / 8));
    state.make_thread_local();
    state
}

/// The state of each level that has been differentiated.
pub fn states(module: Module) -> Vec<Value> {
    module
        .variables()
        .into_iter()
        .filter(|variable| variable.name().starts_with(FINISHED_STATE))
        .collect()
}

pub fn call_support(builder: &Builder, name: &str, result: Type, arguments: &[Value]) -> Value {
    runtime::call(builder, name, result, &[&[state(builder.module())], arguments].concat())
}

fn call_allocator(builder: &Builder, arguments: &[Value], result: Type) -> Value {
    // LLVM 19 crashes on a call of an allocator with more arguments than it declares.
    let declared = super::addresses::function_behind(arguments[0]);
    let taken = &arguments[1..=declared.map_or(3, |function| function.parameters().len().min(3))];
    let types: Vec<_> = taken.iter().map(|argument| argument.ty()).collect();
    builder.call_as(result.function(&types), arguments[0], taken)
}

fn shadow_side(call: &ShadowCall) -> Option<Value> {
    let ShadowCall { builder, original, arguments, shadows, .. } = call;
    let callee = original.called_value();
    let number = |value: usize| word(value as u64);
    Some(match callee.name().as_str() {
        WINDOW | MOVE | MOVE_BACK | FORGET => return planes::shadow_side(call),
        ADOPT => call_support(
            builder,
            "adopt_shadow",
            Type::pointer(),
            &[number(call.lane), arguments[0], shadows[0]],
        ),
        _ if original.has_flag("enzyme_inactive") => return None,
        ALLOCATE => {
            let shadow = call_allocator(builder, arguments, Type::pointer());
            crate::pool::exempt(shadow);
            let may_grow = original.has_flag(super::heap::MAY_GROW);
            let bytes =
                if may_grow { super::heap::usable_bytes(builder, shadow) } else { arguments[4] };
            builder.fill_with_zeros(shadow, bytes);
            shadow
        }
        RELEASE if arguments[4].as_integer() == Some(0) => return None,
        RELEASE => call_support(
            builder,
            "release_shadow",
            Type::void(),
            &[&arguments[..4], &shadows[1..2]].concat(),
        ),
        TRANSFER => {
            let sweep = number(call.is_reverse_sweep.into());
            call_support(
                builder,
                "transfer_shadow",
                Type::void(),
                &[sweep, arguments[1], arguments[2], shadows[0], shadows[1]],
            )
        }
        // Without a shadow, the destination is the primal, and this repeats what that does.
        MIRROR => {
            let is_own =
                builder.compare(crate::llvm::Predicate::LLVMIntEQ, shadows[0], arguments[0]);
            builder.move_memory(
                shadows[0],
                shadows[1],
                builder.select(is_own, number(0), arguments[2]),
            )
        }
        MIRROR_ZEROS => builder.fill_with_zeros(shadows[0], arguments[2]),
        REFLECT if shadows[0] == arguments[0] => return None,
        REFLECT => builder.move_memory(shadows[0], arguments[0], arguments[1]),
        _ => builder.call(callee, shadows),
    })
}

fn has_shadow_side(function: Value) -> bool {
    let name = function.name();
    [
        ADOPT,
        ALLOCATE,
        RELEASE,
        MIRROR,
        MIRROR_ZEROS,
        REFLECT,
        TRANSFER,
        WINDOW,
        MOVE,
        MOVE_BACK,
        FORGET,
    ]
    .contains(&name.as_str())
        || (function.is_declaration() && externals::kind(function) == Kind::Relinks)
}

/// Whether the module needs the run-time support's state, which one thread owns.
pub fn needs_state(module: Module) -> bool {
    [ADOPT, RELEASE, TRANSFER, WINDOW]
        .iter()
        .flat_map(|name| module.calls_of(name))
        .any(|call| !call.has_flag("enzyme_inactive"))
}

/// Hands the rules to Enzyme, and has each request open and close the state.
pub fn install(module: Module, requests: &[Request]) {
    // The rule's reverse sweep would ask for arguments that Enzyme does not keep.
    for call in module.calls_of(TRANSFER) {
        if call.has_flag("enzyme_inactive") {
            call.set_callee(super::disguise::of(call.called_value()));
        }
    }
    for function in module.functions().into_iter().filter(|&function| has_shadow_side(function)) {
        shadow_calls::register(&function.name(), shadow_side);
        function.add_flag("nofree");
        if [TRANSFER, MOVE, MOVE_BACK].contains(&function.name().as_str()) {
            function.add_flag(HAS_REVERSE_SWEEP);
        }
    }
    module.calls_of(FREE).for_each(mark_inactive);
    for request in requests
        .iter()
        .filter(|_| needs_state(module))
        .filter(|request| request.mode != Mode::TapeSize)
    {
        let opens = !matches!(request.mode, Mode::SplitReverse | Mode::SplitForward);
        call_support(&Builder::before(request.call), "begin", Type::void(), &[word(opens.into())]);
        if request.mode != Mode::Augment {
            call_support(&Builder::after(request.call), "end", Type::void(), &[]);
        }
    }
}

/// Turns the primal side of each operation into ordinary code.
pub fn lower(module: Module) {
    planes::lower(module);
    module.calls_of(REFLECT).for_each(Value::erase);
    for name in [ADOPT, ALLOCATE, FREE, RELEASE, MIRROR, MIRROR_ZEROS] {
        for call in module.calls_of(name) {
            let (builder, arguments) = (Builder::before(call), call.arguments());
            call.replace_and_erase(match name {
                ADOPT => arguments[0],
                ALLOCATE | FREE => call_allocator(&builder, &arguments, call.ty()),
                RELEASE => call_support(&builder, "release", Type::void(), &arguments[..4]),
                MIRROR_ZEROS => builder.fill_with_zeros(arguments[0], arguments[2]),
                _ => builder.move_memory(arguments[0], arguments[1], arguments[2]),
            });
        }
    }
    // The next level of a nested request has a state of its own.
    if let Some(state) = module.global(STATE) {
        state.set_name(FINISHED_STATE);
    }
}
