//! What is known about functions by their names.

use crate::llvm::Value;
use crate::{names, rust};

/// `realloc`'s copy, which moves shadows whatever their type.
pub const TRANSFER: &str = "enzyme.rt.transfer";

/// What an inner derivative calls in the run-time support.
pub const ADOPT_SHADOW: &str = "enzyme.rt.adopt_shadow";
pub const MOVE_ADJOINTS: &str = "enzyme.rt.move_adjoints";
pub const END: &str = "enzyme.rt.end";

/// Starts the name of a request or a hint that is for an outer derivative.
pub const POSTPONED: &str = "enzyme.postponed.";
/// Starts the name of a function that is only to be called.
pub const DISGUISED: &str = "enzyme.disguised.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Allocates,
    Frees,
    /// Carries no derivative whatever it is given, as output does.
    Sink,
    /// Relinks the nodes of a standard container, and can do the same to their shadows.
    Relinks,
    Other,
}

const SINKS: &str = "abort exit _exit _Exit quick_exit atexit raise perror \
    printf fprintf dprintf sprintf snprintf asprintf vprintf vfprintf vdprintf vsprintf vsnprintf vasprintf \
    wprintf fwprintf swprintf vfwprintf vswprintf syslog vsyslog warn warnx err errx error \
    puts fputs putc fputc putchar fwrite write pwrite fflush fclose fopen gcvt strfromd strfromf \
    strlen strnlen strcmp strncmp strcpy strncpy strcat strncat strchr strrchr strstr memcmp bcmp memchr \
    strtol strtoul strtoll strtoull strtod strtof atoi atol atof getenv malloc_usable_size \
    time clock clock_gettime gettimeofday nanosleep rand_r erand48 \
    lrint lrintf lrintl llrint llrintf llrintl lround lroundf lroundl llround llroundf llroundl \
    ilogb ilogbf ilogbl logb logbf logbl isnan isinf finite isnanf isinff finitef";

const SINK_PREFIXES: &str = "__assert __cxa_guard_ __cxa_atexit __cxa_thread_atexit __cxa_throw __ubsan_ __asan_ __sanitizer_ \
    __isnan __isinf __finite __fpclassify __signbit __isoc23_strto pthread_mutex_ pthread_rwlock_ pthread_spin_ omp_ \
    __kmpc_global_thread_num __kmpc_for_static_ __kmpc_barrier __kmpc_critical __kmpc_end_critical enzyme.rt.stop";

/// Demangled, without the namespace.
const STANDARD_SINKS: &str = "basic_string< string:: basic_ostream< ostream:: basic_ostringstream< basic_stringstream< basic_ofstream< \
    basic_stringbuf< basic_filebuf< basic_streambuf< basic_ios< ios_base:: locale:: ctype< chrono:: to_chars( \
    __ostream_insert< operator<< endl< flush< __throw_ __glibcxx_assert_fail _Hash_bytes __detail::_Prime_rehash_policy \
    allocator<char>::allocator( allocator<char>::~allocator( random_device:: type_info:: mutex::";

const RELINKING: [&str; 3] = [
    "_ZNSt8__detail15_List_node_base",
    "_ZSt28_Rb_tree_rebalance_for_erase",
    "_ZSt29_Rb_tree_insert_and_rebalance",
];

/// Enzyme must see these as what they are, even in a program that defines its own.
pub fn memory_kind(name: &str) -> Option<Kind> {
    let is_operator = |operators: &[&str]| {
        let mut rests = operators.iter().filter_map(|operator| name.strip_prefix(operator));
        rests.any(|rest| {
            rest.is_empty() || rest.starts_with("St11align") || rest.starts_with("RKSt9nothrow")
        })
    };
    if ["malloc", "calloc", "realloc", "aligned_alloc", "memalign", "posix_memalign"]
        .contains(&name)
        || is_operator(&["_Znwm", "_Znam"])
    {
        Some(Kind::Allocates)
    } else if name.starts_with("_R") {
        rust::names::memory_kind(name)
    } else {
        (name == "free" || is_operator(&["_ZdlPvm", "_ZdaPvm", "_ZdlPv", "_ZdaPv"]))
            .then_some(Kind::Frees)
    }
}

fn is_standard_sink(symbol: &str) -> bool {
    // A template's name comes after its result type.
    let name = names::without_result_type(symbol);
    let Some(name) = name.strip_prefix("std::") else { return false };
    let name = name.strip_prefix("__cxx11::").or(name.strip_prefix("__1::")).unwrap_or(name);
    STANDARD_SINKS.split_whitespace().any(|sink| name.starts_with(sink))
}

/// Takes a declaration.
pub fn kind(function: Value) -> Kind {
    let name = function.name();
    let plain = name.strip_prefix("__").and_then(|name| name.strip_suffix("_chk")).unwrap_or(&name);
    let plain = plain.strip_suffix("_unlocked").unwrap_or(plain);
    let is_sink = SINKS.split_whitespace().any(|sink| sink == plain)
        || SINK_PREFIXES.split_whitespace().any(|prefix| name.starts_with(prefix));
    match memory_kind(&name) {
        Some(kind) => kind,
        None if RELINKING.iter().any(|prefix| name.starts_with(prefix)) => Kind::Relinks,
        None if is_sink
            || name.starts_with(DISGUISED)
            || name.starts_with(POSTPONED)
            || crate::fortran::names::is_sink(&name)
            || rust::names::is_output(&name)
            || is_standard_sink(&name) =>
        {
            Kind::Sink
        }
        None => Kind::Other,
    }
}

/// Whether a call takes two addresses and a number of bytes to move between them.
pub fn moves_bytes(call: Value) -> bool {
    crate::types::copies::is_copy(call)
        || call
            .callee()
            .is_some_and(|callee| [TRANSFER, MOVE_ADJOINTS].contains(&callee.name().as_str()))
}

/// Whether an intrinsic may read or write numbers through its pointers.
pub fn is_vector_access(name: &str) -> bool {
    name.starts_with("llvm.masked.") || name.starts_with("llvm.x86.")
}

pub fn is_setjmp(call: Value) -> bool {
    call.callee()
        .is_some_and(|callee| callee.has_flag("returns_twice") && callee.name().ends_with("setjmp"))
}

/// Whether the user has given a function's derivative.
pub fn has_rule(function: Value) -> bool {
    ["enzyme_augment", "enzyme_derivative"].iter().any(|kind| function.metadata(kind).is_some())
}
