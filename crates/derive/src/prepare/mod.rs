//! Rewrites a slice into IR that Enzyme handles correctly. Each module has one reason.

pub mod activity;
mod addresses;
mod adoption;
mod aliases;
mod blas;
mod boxing;
pub mod bytes;
mod choices;
mod depth;
pub mod disguise;
pub mod dispatch;
mod failures;
mod finiteness;
mod flatten;
mod globals;
mod heap;
mod joins;
mod leaks;
mod library;
mod loops;
mod maths;
mod nests;
mod numerics;
pub mod openmp;
mod outputs;
mod overwritten;
mod plain;
mod quotients;
pub mod requests;
mod round_trips;
mod rustc;
mod separation;
mod shadow_rules;
mod shortcuts;
mod simd;
mod snapshots;
mod strings;
mod temporaries;
mod trip_counts;
mod unchanging;
mod variants;
pub mod windows;

pub use failures::guard_sites;
pub use flatten::is_worthwhile as is_worth_flattening;
pub use heap::{allocated_bytes, is_zeroed};
pub use maths::make_pure;
pub use plain::{new_functions, new_typed_functions, suit_any_processor};
pub use rustc::refuse_threads;
pub use trip_counts::hide_trip_counts;

use crate::chain::Chains;
use crate::flow::Flow;
use crate::llvm::{Machine, Module, Value};
use crate::names::Mode;
use crate::problem::{Problem, Refusal};
use crate::request::Request;
use crate::signature::Signature;
use crate::slice::Slice;
use crate::{Settings, pool, types};
use anyhow::Result;

/// Loops stay rolled and scalar until Enzyme has run.
const SIMPLIFY: &str = "thinlto-pre-link<O2>,\
    function(float2int,lower-constant-intrinsics,loop(loop-rotate,loop-deletion),gvn,sroa<preserve-cfg>,simplifycfg),globaldce";
const TIDY: &str = "function(sroa<preserve-cfg>,instsimplify,simplifycfg),globaldce";

/// Prepares the functions that have just been copied in, while they have the front end's form.
pub fn on_arrival(module: Module, machine: Machine) -> Result<(), Refusal> {
    crate::rust::lower_requests(module)?;
    rustc::on_arrival(module);
    crate::fortran::on_arrival(module);
    plain::remove_profiling(module);
    simd::make_portable(module);
    openmp::keep_bounds_fixed(module);
    crate::request::hints::remove_function_shadows(module);
    choices::note_class_sizes(module);
    types::tags::add_missing(module);
    types::copies::expand(module);
    plain::make_optimisable(module, machine)?;
    strings::set_apart(module);
    Ok(())
}

pub fn optimise(slice: &Slice) -> Result<()> {
    slice.machine.simplify(slice.module, SIMPLIFY)
}

/// The ways of preparing a slice. Each gives the same derivative, or none.
#[derive(Clone, Copy, PartialEq)]
pub enum Strategy {
    /// Keeps OpenMP regions parallel.
    Parallel,
    /// Inlines and unrolls first.
    Flat,
    Serial,
    /// Needs no types, but is slower.
    Windows,
}

/// What [`before_enzyme`] found, and what [`after_enzyme`] needs to know.
#[derive(Default)]
pub struct Prepared {
    /// Instructions that have no derivative.
    pub obstacles: Vec<(Value, Problem)>,
    /// Whether zero times an infinite slope has to be zero. Any product can overflow and then go unused.
    pub needs_strong_zero: bool,
    /// Whether OpenMP regions were kept parallel, but cannot be.
    pub needs_one_thread: bool,
    /// Where there is an exception handler that a derivative cannot run.
    pub handler: Option<String>,
    /// Whether numbers are stored as integers, or passed to a parallel region. Only Enzyme's analysis
    /// of memory can type those.
    pub needs_memory_types: bool,
    is_pooled: bool,
    takes_snapshots: bool,
    pub notes: Vec<String>,
}

/// The last steps before Enzyme runs, on the requests that are in sight.
pub fn before_enzyme(
    slice: &Slice,
    settings: &Settings,
    strategy: Strategy,
) -> Result<Prepared, Refusal> {
    let (is_parallel, is_device) =
        (strategy == Strategy::Parallel, crate::device::is_device(slice.module));
    let (module, mut prepared) = (slice.module, Prepared::default());
    let tidy = if strategy == Strategy::Flat {
        format!("{TIDY},function(loop-simplify)")
    } else {
        TIDY.into()
    };
    let requests = || Request::all(module);
    requests().into_iter().for_each(|request| _ = request.call.without_landing_pad());
    if is_parallel {
        openmp::keep_parallel(module, &requests());
    } else if openmp::has_regions(module) {
        openmp::serialise(module)?;
        prepared.notes.push("ran OpenMP regions on one thread".into());
        optimise(slice)?;
    }
    if strategy == Strategy::Flat {
        prepared.handler = flatten::apply(slice)?;
    }
    crate::fortran::decide_overlaps(module, None);
    if simd::make_portable(module) {
        slice.machine.simplify(module, "function(instcombine<no-verify-fixpoint>)")?;
    }
    let mut ruled = blas::substitute(module, &settings.toolchain.blas())?;
    ruled.extend(library::substitute(module, &settings.toolchain.rules())?);
    prepared.note("used our own rule for", ruled);
    if requests().iter().any(|request| request.mode == Mode::Forward) {
        quotients::avoid_squares(module);
    }
    heap::simplify_allocators(module);
    globals::use_thread_locals_directly(module);
    globals::copy_constants(module);
    slice.machine.simplify(module, &tidy)?;
    crate::llvm::enzyme::run(module, "preserve-nvvm", |_| ())?;

    aliases::forget_scopes(module);
    rustc::keep_arguments_apart(&requests());
    if !crate::rust::is_in(module) {
        types::tags::restore_integers(module);
    }
    let flow = Flow::of(module, &requests());
    let (inert, differentiated): (Vec<_>, Vec<_>) = {
        let inert = flow.summarise_functions().inert;
        flow.functions().partition(|function| inert.contains(function))
    };
    prepared.handler =
        prepared.handler.or(failures::find_handler(&differentiated, &flow).map(dispatch::place));
    prepared.note(
        "ran without differentiating",
        inert.iter().map(|function| crate::names::readable(&function.name())),
    );
    let has_handlers = differentiated.iter().copied().any(failures::has_handlers);
    let flow = if has_handlers || flow.is_untyped() {
        for function in differentiated {
            failures::remove_handlers(function);
            rustc::leak_before_panics(function);
        }
        slice.machine.simplify(module, &tidy)?;
        Flow::of(module, &requests())
    } else {
        flow
    };
    // A sanitizer has to see each block, and a parallel region's threads pass theirs to each other.
    prepared.is_pooled = !is_parallel
        && !is_device
        && slice.instrumentation.is_none()
        && pool::can_serve(module, &flow);
    prepared.takes_snapshots = strategy == Strategy::Flat
        && !is_device
        && requests().iter().all(|request| request.mode == Mode::Reverse);
    prepared.needs_strong_zero = !numerics::is_finite_only(&flow);
    if prepared.needs_strong_zero {
        numerics::mark_steps(&flow, finiteness::Finite::of(&flow, &requests()).as_ref());
    }
    let integers = variants::plan(&flow, &flow.summarise_functions());
    if flow.is_untyped() {
        apply_to_rust(&flow, slice, &requests(), strategy, &mut prepared)?;
    } else {
        apply(&flow, slice, &requests(), &mut prepared);
    }

    variants::hide_arguments(integers);
    prepared.needs_memory_types |= is_parallel;
    prepared.needs_one_thread = is_parallel && shadow_rules::needs_state(module);
    shadow_rules::install(module, &requests());
    failures::keep_checks(module);
    addresses::hide(module);
    if requests().iter().any(|request| request.mode != Mode::Forward) {
        boxing::limit_tapes(module);
    }
    loops::make_safe(module)?;
    types::tags::label_values(module);
    pool::mark_the_rest(module);
    if prepared.is_pooled || is_device || pool::has_outer_requests(module) {
        pool::supply_growth(module, prepared.is_pooled);
    }
    module.verify("preparation")?;
    Ok(prepared)
}

fn apply_to_rust(
    flow: &Flow,
    slice: &Slice,
    requests: &[Request],
    strategy: Strategy,
    prepared: &mut Prepared,
) -> Result<(), Refusal> {
    let (functions, chains) = (flow.summarise_functions(), Chains::of(slice.module));
    let placed = |problems: Vec<(Value, Problem)>| {
        Refusal::unless_empty(
            problems.into_iter().map(|(at, problem)| problem.within(chains.to(at))).collect(),
        )
    };
    placed(separation::bit_tricks(flow, &functions))?;
    if strategy == Strategy::Windows {
        if requests.iter().all(|request| request.mode == Mode::Forward) {
            activity::insist_on_tangents(flow);
        }
        unchanging::mark(flow, requests, &[]);
        overwritten::keep_loads(flow, &functions);
        prepared.obstacles = windows::apply(flow, &functions, slice, requests);
        slice.machine.simplify(slice.module, "function(early-cse,loop-mssa(licm))")?;
        prepared.notes.push("kept derivatives in windows".into());
        return Ok(());
    }
    let has_other_way = requests.iter().all(windows::can_serve);
    if let Err(at) = separation::type_accesses(flow, &functions, requests, has_other_way) {
        return placed(vec![(at, bytes::untyped())]);
    }
    slice.machine.simplify(slice.module, "function(adce)")?;
    apply(&Flow::of(slice.module, requests), slice, requests, prepared);
    if has_other_way { placed(std::mem::take(&mut prepared.obstacles)) } else { Ok(()) }
}

/// The steps that need the flow analysis. Those that replace instructions come last.
fn apply(flow: &Flow, slice: &Slice, requests: &[Request], prepared: &mut Prepared) {
    let (module, functions) = (slice.module, flow.summarise_functions());
    let width = |request: &Request| {
        Some(request.arguments(&Signature::of(request.function()?)).ok()?.width)
    };
    let width = requests.iter().filter_map(width).max().unwrap_or(1);
    let is_reverse = requests.iter().any(|request| request.mode != Mode::Forward);

    prepared.obstacles = activity::annotate(module, flow, &functions, slice.program);
    if !is_reverse {
        activity::insist_on_tangents(flow);
    }
    let delayed =
        outputs::sole_root(requests).map_or(Vec::new(), |root| outputs::last_stores(root, flow));
    outputs::delay(&delayed);
    unchanging::mark(flow, requests, &delayed);
    if is_reverse {
        blas::keep_copies(flow)
    } else {
        blas::forget_copies(module)
    }
    overwritten::keep_loads(flow, &functions);
    let differentiated = flow
        .functions()
        .filter(|function| prepared.takes_snapshots && !functions.inert.contains(function));
    let snapshots: Vec<_> =
        differentiated.flat_map(|function| snapshots::plan(flow, function)).collect();
    let copies = bytes::plan(flow, &functions);
    prepared.needs_memory_types = bytes::needs_memory_types(flow, &copies);
    let heap = heap::Plan::of(flow, &functions, is_reverse, prepared.is_pooled);
    let adoptions = adoption::Plan::of(flow, requests);

    let aliases = aliases::plan(flow, &functions, requests);

    snapshots.into_iter().for_each(snapshots::Snapshot::take);
    let shadowed = globals::give_shadows(module, flow, requests, width);
    prepared.note("gave a shadow to", shadowed);
    if adoptions.carry_out() {
        prepared.notes.push("gave shadows at run time to memory that has none".into());
    }
    if heap.carry_out() {
        prepared.notes.push("managed the allocations that outlive the request".into());
    }
    prepared.obstacles.extend(bytes::carry_out(copies, module));
    aliases::carry_out(aliases);
}

pub fn after_enzyme(module: Module, prepared: &Prepared) {
    if prepared.is_pooled {
        pool::take_over(module);
    }
    shadow_rules::lower(module);
    outputs::store_at_end(module);
    library::remove_scaffolding(module);
    loops::remove_scaffolding(module);
    loops::withdraw_promises(module);
    addresses::reveal(module);
    dispatch::call_natively(module);
    disguise::take_off(module);
    activity::forget(module);
    unchanging::forget(module);
    blas::forget_copies(module);
    globals::forget(module);
    failures::allow_failure(module);
    maths::ignore_errno(module);
    numerics::strengthen_rules(module);
    if prepared.needs_strong_zero {
        numerics::respect_infinities(module);
    }
}

impl Prepared {
    fn note(&mut self, what: &str, names: impl IntoIterator<Item = String>) {
        self.notes.extend(names.into_iter().map(|name| format!("{what} '{name}'")));
    }
}
