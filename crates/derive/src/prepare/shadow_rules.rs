//! Operations whose effect on shadow memory we state ourselves.

use super::activity::{mark_active, mark_inactive};
use super::globals::inactive_variable;
use crate::flow::externals::{self, Kind, TRANSFER};
use crate::llvm::shadow_calls::{self, HAS_REVERSE_SWEEP, ShadowCall};
use crate::llvm::{Attribute, Builder, Module, Place, Type, Value};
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

/// LLVM's encoding of `memory(argmem: readwrite, inaccessiblemem: readwrite)`.
const ARGUMENTS_AND_HIDDEN: u64 = 0b1111;

pub fn call(
    builder: &Builder,
    module: Module,
    name: &str,
    result: Type,
    arguments: &[Value],
) -> Value {
    let types: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
    let function = module.declare(name, result.function(&types));
    function.add_attribute(
        Place::Function,
        Attribute::with_number("memory", if name == ADOPT { 0 } else { ARGUMENTS_AND_HIDDEN }),
    );
    function.add_flag("nofree");
    if name == ALLOCATE {
        function.add_attribute(Place::Result, Attribute::flag("noalias"));
    }
    if result.is_pointer() {
        function
            .add_attribute(Place::Result, Attribute::with_text("enzyme_type", "{[-1]:Pointer}"));
    }
    let call = builder.call(function, arguments);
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

fn call_support(
    builder: &Builder,
    module: Module,
    name: &str,
    result: Type,
    arguments: &[Value],
) -> Value {
    let arguments = [&[state(module)], arguments].concat();
    let types: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
    builder.call(runtime::function(module, name, result, &types), &arguments)
}

fn call_allocator(builder: &Builder, arguments: &[Value], result: Type) -> Value {
    let types: Vec<_> = arguments[1..4].iter().map(|argument| argument.ty()).collect();
    builder.call_as(result.function(&types), arguments[0], &arguments[1..4])
}

fn shadow_side(call: &ShadowCall) -> Option<Value> {
    let ShadowCall { builder, original, arguments, shadows, .. } = call;
    let callee = original.called_value();
    let (module, number) = (callee.module(), |value: usize| Value::integer(64, value as u64));
    Some(match callee.name().as_str() {
        ADOPT => call_support(
            builder,
            module,
            "adopt_shadow",
            Type::pointer(),
            &[number(call.lane), arguments[0], shadows[0]],
        ),
        _ if original.has_flag("enzyme_inactive") => return None,
        ALLOCATE => {
            let shadow = call_allocator(builder, arguments, Type::pointer());
            let may_grow =
                module.global(TRANSFER).is_some() && arguments[0].name().ends_with("alloc");
            let bytes = if may_grow {
                let signature = Type::integer(64).function(&[Type::pointer()]);
                builder.call(module.declare("malloc_usable_size", signature), &[shadow])
            } else {
                arguments[4]
            };
            builder.fill_with_zeros(shadow, bytes);
            shadow
        }
        RELEASE if arguments[4].as_integer() == Some(0) => return None,
        RELEASE => call_support(
            builder,
            module,
            "release_shadow",
            Type::void(),
            &[&arguments[..4], &shadows[1..2]].concat(),
        ),
        TRANSFER => {
            let sweep = number(call.is_reverse_sweep.into());
            call_support(
                builder,
                module,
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
    [ADOPT, ALLOCATE, RELEASE, MIRROR, MIRROR_ZEROS, REFLECT, TRANSFER].contains(&name.as_str())
        || (function.is_declaration() && externals::kind(function) == Kind::Relinks)
}

/// Whether the module needs the run-time support's state, which one thread owns.
pub fn needs_state(module: Module) -> bool {
    [ADOPT, RELEASE, TRANSFER]
        .iter()
        .filter_map(|name| module.global(name))
        .flat_map(Value::callers)
        .any(|call| !call.has_flag("enzyme_inactive"))
}

/// Hands the rules to Enzyme, and has each request open and close the state.
pub fn install(module: Module, requests: &[Request]) {
    // The rule's reverse sweep would ask for arguments that Enzyme does not keep.
    for call in module.global(TRANSFER).into_iter().flat_map(Value::callers) {
        if call.has_flag("enzyme_inactive") {
            call.set_callee(super::disguise::of(call.called_value()));
        }
    }
    for function in module.functions().into_iter().filter(|&function| has_shadow_side(function)) {
        shadow_calls::register(&function.name(), shadow_side);
        function.add_flag("nofree");
        if function.name() == TRANSFER {
            function.add_flag(HAS_REVERSE_SWEEP);
        }
    }
    module.global(FREE).into_iter().flat_map(Value::callers).for_each(mark_inactive);
    for request in requests
        .iter()
        .filter(|_| needs_state(module))
        .filter(|request| request.mode != Mode::TapeSize)
    {
        let opens = !matches!(request.mode, Mode::SplitReverse | Mode::SplitForward);
        call_support(
            &Builder::before(request.call),
            module,
            "begin",
            Type::void(),
            &[Value::integer(64, opens.into())],
        );
        if request.mode != Mode::Augment {
            call_support(&Builder::after(request.call), module, "end", Type::void(), &[]);
        }
    }
}

/// Turns the primal side of each operation into ordinary code.
pub fn lower(module: Module) {
    module.global(REFLECT).into_iter().flat_map(Value::callers).for_each(Value::erase);
    for name in [ADOPT, ALLOCATE, FREE, RELEASE, MIRROR, MIRROR_ZEROS] {
        for call in module.global(name).into_iter().flat_map(Value::callers) {
            let (builder, arguments) = (Builder::before(call), call.arguments());
            call.replace_and_erase(match name {
                ADOPT => arguments[0],
                ALLOCATE | FREE => call_allocator(&builder, &arguments, call.ty()),
                RELEASE => call_support(&builder, module, "release", Type::void(), &arguments[..4]),
                MIRROR_ZEROS => builder.fill_with_zeros(arguments[0], arguments[2]),
                _ => builder.move_memory(arguments[0], arguments[1], arguments[2]),
            });
        }
    }
    // The next level of a nested request has a state of its own.
    if let Some(state) = module.global(STATE) {
        state.set_name("enzyme.inner.state");
    }
}
