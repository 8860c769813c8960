//! What is known about Rust functions by their paths.

use crate::flow::externals::Kind;
use crate::names::unqualified;

/// Paths, after any `<`, of the functions that format, print, panic, wait or read a clock.
const OUTPUT: [&str; 10] = [
    "core::fmt::",
    "alloc::fmt::",
    "core::panicking::",
    "log::__private_api::",
    "std::io::",
    "std::panicking::",
    "std::time::",
    "std::sys::thread_local::destructors::",
    "std::sys::sync::mutex::",
    "std::sys::sync::rwlock::",
];

/// These only gather what is to be formatted. Inlined, they show which numbers get there.
const GATHERING: [&str; 3] =
    ["core::fmt::rt::Argument", "core::fmt::Arguments::new", "core::fmt::Arguments>::new"];

/// Work that is given to another thread would run there without its derivative.
const THREADING: [&str; 6] = [
    "rayon_core::",
    "std::thread::scoped::",
    "std::thread::lifecycle::",
    "std::sync::mpmc::",
    "std::sync::mpsc::",
    "crossbeam_channel::",
];

/// These serve every type, so an analysis can tell their callers' memory apart only once they
/// are inlined.
const TYPE_ERASED: [&str; 3] = ["alloc::raw_vec::", "alloc::alloc::", "core::ptr::swap"];

const ALLOCATOR: &str = "7___rustc";
pub const ALLOCATE: &str = "12___rust_alloc";
pub const ALLOCATE_ZEROED: &str = "19___rust_alloc_zeroed";
pub const REALLOCATE: &str = "14___rust_realloc";
pub const DEALLOCATE: &str = "14___rust_dealloc";

pub fn is_rust(symbol: &str) -> bool {
    let symbol = unqualified(symbol);
    let has_hash = symbol.rsplit_once("17h").is_some_and(|(_, hash)| hash.get(16..17) == Some("E"));
    (symbol.starts_with("_R") || (symbol.starts_with("_ZN") && has_hash))
        && rustc_demangle::try_demangle(symbol).is_ok()
}

pub fn path(symbol: &str) -> Option<String> {
    is_rust(symbol).then(|| format!("{:#}", rustc_demangle::demangle(unqualified(symbol))))
}

pub fn is_in(symbol: &str, modules: &[&str]) -> bool {
    path(symbol).is_some_and(|path| {
        modules.iter().any(|module| path.trim_start_matches('<').starts_with(module))
    })
}

pub fn makes_request(symbol: &str) -> bool {
    symbol.contains("enzyme_autodiff") && is_in(symbol, &["enzyme_autodiff::request::request"])
}

/// Whether a function is only the way from a request to the user's code.
pub fn is_plumbing(symbol: &str) -> bool {
    symbol.starts_with("enzyme.entry")
        || is_in(symbol, &["enzyme_autodiff::", "core::ops::function::"])
}

pub fn is_output(symbol: &str) -> bool {
    (is_in(symbol, &OUTPUT) && !is_in(symbol, &GATHERING))
        || path(symbol).is_some_and(|path| {
            path.starts_with('<') && path.ends_with(">::fmt") && path.contains(" as core::fmt::")
        })
}

/// The name in `blas.c` for a function whose own code is tuned beyond any use to a derivative.
pub fn ruled(symbol: &str) -> Option<&'static str> {
    match symbol.contains("matrixmultiply").then(|| path(symbol))??.as_str() {
        "matrixmultiply::gemm::sgemm" => Some("sstrided"),
        "matrixmultiply::gemm::dgemm" => Some("dstrided"),
        _ => None,
    }
}

pub fn uses_threads(symbol: &str) -> bool {
    is_in(symbol, &THREADING)
}

pub fn is_type_erased(symbol: &str) -> bool {
    is_in(symbol, &TYPE_ERASED)
}

/// Whether a call is only there for the linker, or to catch undefined behaviour in a debug build.
pub fn is_dispensable(symbol: &str) -> bool {
    symbol.contains("___rust_no_alloc_shim_is_unstable")
        || (symbol.contains("precondition_check") && is_in(symbol, &["core::", "alloc::"]))
}

pub fn memory_kind(symbol: &str) -> Option<Kind> {
    match symbol.strip_prefix("_R")?.split_once(ALLOCATOR)?.1 {
        ALLOCATE | ALLOCATE_ZEROED | REALLOCATE => Some(Kind::Allocates),
        DEALLOCATE => Some(Kind::Frees),
        _ => None,
    }
}

/// The symbol of another of the allocator's functions. They all name rustc's version.
pub fn sibling(allocator: &str, function: &str) -> String {
    format!("{}{ALLOCATOR}{function}", allocator.split_once(ALLOCATOR).unwrap_or_default().0)
}
