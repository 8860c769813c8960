//! Enzyme differentiates statically scheduled OpenMP loops in parallel, in reverse mode. Any other region runs on
//! one thread inside a derivative.

use crate::llvm::{Attribute, Builder, Module, Place, Type, Value, captures};
use crate::problem::Problem;
use crate::request::Request;

const FORK: &str = "__kmpc_fork_call";
const SHARE: &str = "__kmpc_for_static_init";
const THREAD_COUNT: &str = "__kmpc_push_num_threads";
const KEPT_PARALLEL: [&str; 8] = [
    FORK,
    THREAD_COUNT,
    "__kmpc_for_static_",
    "__kmpc_global_thread_num",
    "__kmpc_barrier",
    "__kmpc_reduce",
    "__kmpc_end_reduce",
    "omp_get_",
];

/// What `__kmpc_reduce` answers when the caller is to combine its share.
const COMBINE_ALONE: u64 = 1;
const COMBINE_ATOMICALLY: u64 = 2;

fn calls(module: Module, prefix: &str) -> Vec<Value> {
    let functions =
        module.functions().into_iter().filter(|function| function.name().starts_with(prefix));
    functions.flat_map(Value::callers).map(Value::without_landing_pad).collect()
}

/// The run-time library writes a thread's bounds, and keeps no pointer to them. Unless LLVM knows
/// that, it reads the upper one again after each call in the loop, as if the loop's length could change.
pub fn keep_bounds_fixed(module: Module) {
    let starts =
        module.functions().into_iter().filter(|function| function.name().starts_with(SHARE));
    for start in starts {
        for index in 3..7 {
            start.add_attribute(Place::Parameter(index), Attribute::with_number(captures(), 0));
        }
    }
}

pub fn has_regions(module: Module) -> bool {
    !calls(module, FORK).is_empty()
}

/// The number of threads that every region asks for: none, or one constant.
fn common_thread_count(module: Module) -> Option<Option<Value>> {
    let counts: Vec<_> =
        calls(module, THREAD_COUNT).into_iter().map(|call| call.operand(2)).collect();
    let is_common = counts.len() == calls(module, FORK).len()
        && counts.iter().all(|count| count.is_constant() && *count == counts[0]);
    (counts.is_empty() || is_common).then(|| counts.first().copied())
}

pub fn can_stay_parallel(module: Module) -> bool {
    let mut used = [calls(module, "__kmpc_"), calls(module, "omp_")]
        .concat()
        .into_iter()
        .map(|call| call.called_value().name());
    let is_reverse =
        Request::all(module).iter().all(|request| request.mode != crate::names::Mode::Forward);
    is_reverse
        && used.all(|name| KEPT_PARALLEL.iter().any(|prefix| name.starts_with(prefix)))
        && common_thread_count(module).is_some()
}

pub fn keep_parallel(module: Module, requests: &[Request]) {
    let (int, count) = (Type::integer(32), common_thread_count(module).flatten());
    // Enzyme sizes its tapes, and runs the reverse sweep, with the default number of threads.
    for (request, count) in requests.iter().filter_map(|request| Some((request, count?))) {
        let set = module.declare("omp_set_num_threads", Type::void().function(&[int]));
        let before = Builder::before(request.call);
        let default = before.call(module.declare("omp_get_max_threads", int.function(&[])), &[]);
        before.call(set, &[count]);
        Builder::after(request.call).call(set, &[default]);
    }
    calls(module, THREAD_COUNT).into_iter().for_each(Value::erase);
    for call in calls(module, "__kmpc_end_reduce")
        .into_iter()
        .filter(|call| !call.called_value().name().ends_with("nowait"))
    {
        let barrier =
            module.declare("__kmpc_barrier", Type::void().function(&[Type::pointer(), int]));
        Builder::before(call).call(barrier, &call.arguments()[..2]);
    }
    reduce_in_place(module, COMBINE_ATOMICALLY);
}

fn reduce_in_place(module: Module, answer: u64) {
    calls(module, "__kmpc_end_reduce").into_iter().for_each(Value::erase);
    calls(module, "__kmpc_reduce")
        .into_iter()
        .for_each(|call| call.replace_and_erase(Value::integer(32, answer)));
}

pub fn serialise(module: Module) -> Result<(), Problem> {
    let shares_work = [SHARE, "__kmpc_dispatch_init", "omp_get_num_threads"]
        .iter()
        .any(|name| !calls(module, name).is_empty());
    if let Some(&call) = calls(module, "omp_get_thread_num").first().filter(|_| !shares_work) {
        let problem = Problem::new(
            "cannot differentiate this OpenMP region in parallel, and it divides its work by thread number",
        );
        return Err(problem
            .help("divide the work with `omp for`, or by omp_get_num_threads()")
            .within(crate::chain::Chains::of(module).to(call)));
    }
    calls(module, THREAD_COUNT).into_iter().for_each(Value::erase);
    reduce_in_place(module, COMBINE_ALONE);
    let (int, pointer) = (Type::integer(32), Type::pointer());
    for fork in calls(module, FORK) {
        let (entry, builder, arguments) =
            (Builder::at_start(fork.function()), Builder::before(fork), fork.arguments());
        let runtime = |name| module.declare(name, Type::void().function(&[pointer, int]));
        let thread = builder.call(
            module.declare("__kmpc_global_thread_num", int.function(&[pointer])),
            &arguments[..1],
        );
        let numbers = [thread, Value::integer(32, 0)].map(|number| {
            let variable = entry.variable(int);
            builder.store(number, variable);
            variable
        });
        builder.call(runtime("__kmpc_serialized_parallel"), &[arguments[0], thread]);
        builder.call(arguments[2], &[&numbers, &arguments[3..]].concat());
        builder.call(runtime("__kmpc_end_serialized_parallel"), &[arguments[0], thread]);
        fork.erase();
    }
    let is_scheduling = |function: &Value| {
        function.name().starts_with("__kmpc_") && !function.name().contains("task")
    };
    module.functions().into_iter().filter(is_scheduling).for_each(super::disguise::put_on);
    Ok(())
}
