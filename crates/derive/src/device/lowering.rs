//! What a device's derivatives may not contain.

use super::memory;
use crate::chain::Chains;
use crate::llvm::{Builder, Module, Type, Value};
use crate::names::{self, Mode};
use crate::request::Request;
use crate::{Problem, Refusal, Settings, Slice, finish};

/// Parts of the names of functions through which threads work together.
const COOPERATION: [&str; 8] = [
    "barrier",
    "nvvm.bar",
    "nvvm.shfl",
    "nvvm.redux",
    "work_group_",
    "sub_group_",
    "async_work",
    "atom",
];
const OPTIMISE: &str = "always-inline,default<O2>";

/// The reverse sweep would have to meet at the same points, in the other order.
pub fn refuse_cooperation(module: Module) -> Result<(), Problem> {
    let name = |call: Value| Some(call.callee().filter(|callee| callee.is_declaration())?.name());
    let cooperates = |call: &Value| {
        name(*call).is_some_and(|name| COOPERATION.iter().any(|part| name.contains(part)))
    };
    let is_reverse = Request::all(module).iter().any(|request| request.mode != Mode::Forward);
    let Some(call) = module.instructions().into_iter().find(cooperates).filter(|_| is_reverse)
    else {
        return Ok(());
    };
    let problem = Problem::new(format!(
        "cannot differentiate '{}' in reverse mode, since it has threads work together",
        names::readable(&call.called_value().name())
    ));
    Err(problem
        .within(Chains::of(module).to(call))
        .help("ask for the derivative of each part between such calls, or use forward mode"))
}

fn needs_host(global: Value, is_cuda: bool) -> Option<Problem> {
    let name = global.name();
    let (what, help) = match name.as_str() {
        _ if global.users().is_empty() => return None,
        "malloc" | "calloc" | "realloc" if !is_cuda => (
            "a tape whose size is not a small constant, and OpenCL has no heap",
            "give each loop a constant number of iterations, or use forward mode",
        ),
        "enzyme.rt.stop" => {
            ("a check at run time, and OpenCL cannot stop a kernel", "call each function directly")
        }
        _ if name.starts_with(enzyme_runtime::SYMBOL_PREFIX) || global.is_thread_local() => (
            "a shadow for memory that came without one, which a device cannot make",
            "keep derivatives in local variables, and in arguments that are enzyme_dup",
        ),
        _ => return None,
    };
    Some(Problem::new(format!("this derivative needs {what}")).help(help))
}

/// OpenCL has no trap. There, this is only for a helper that no code in the module calls.
pub fn trap_in_place_of_stops(module: Module, is_cuda: bool) {
    for stop in module.calls_of("enzyme.rt.stop") {
        if is_cuda {
            Builder::before(stop).call_named("llvm.trap", Type::void(), &[]);
        }
        stop.erase();
    }
}

pub fn finish(slice: &Slice, is_cuda: bool, settings: &Settings) -> Result<(), Refusal> {
    let module = slice.module;
    finish::keep_only_sites(module);
    // Each of these stands before a trap, for Enzyme's sake.
    module.calls_of("abort").for_each(Value::erase);
    if is_cuda {
        trap_in_place_of_stops(module, is_cuda);
    }
    for function in module.defined_functions() {
        function.remove_flag("noinline");
        function.add_flag("alwaysinline");
    }
    slice.machine.simplify(module, &format!("strip,{OPTIMISE}"))?;
    memory::make_tapes_private(module, is_cuda);
    slice.machine.simplify(module, OPTIMISE)?;
    Refusal::unless_empty(
        module.globals().into_iter().filter_map(|global| needs_host(global, is_cuda)).collect(),
    )?;
    memory::use_plain_heap(module);
    memory::mark_atomics(module);
    Ok(finish::conclude(slice, settings)?)
}
