//! The symbol names that mean something to Enzyme, and the ones that we make up.

use crate::UnitId;
pub use crate::rust::names::{ALLOCATE as RUST_ALLOCATOR_SUFFIX, is_rust};

/// What every name below starts with, after any mangling.
pub const ENZYME_PREFIX: &str = "__enzyme_";
pub const MARKER_PREFIX: &str = "enzyme_";

pub(crate) const SITE_PREFIX: &str = "enzyme.site.";
pub(crate) const COPY_SUFFIX: &str = ".copy";
const UNIT_SEPARATOR: &str = ".in.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Reverse,
    Forward,
    /// The forward sweep of split mode.
    Augment,
    SplitReverse,
    SplitForward,
    TapeSize,
    Batch,
    /// A request of `enzyme-autodiff`, which becomes one of the first two in the slice.
    Rust,
    /// A request whose arguments we leave to Enzyme.
    Other,
}

const REQUESTS: [(&str, Mode); 14] = [
    ("__enzyme_rust1", Mode::Rust),
    ("__enzyme_autodiff", Mode::Reverse),
    ("__enzyme_fwddiff", Mode::Forward),
    ("__enzyme_error_estimate", Mode::Forward),
    ("__enzyme_augmentfwd", Mode::Augment),
    ("__enzyme_reverse", Mode::SplitReverse),
    ("__enzyme_fwdsplit", Mode::SplitForward),
    ("__enzyme_augmentsize", Mode::TapeSize),
    ("__enzyme_batch", Mode::Batch),
    ("__enzyme_truncate_mem_func", Mode::Other),
    ("__enzyme_truncate_op_func", Mode::Other),
    ("__enzyme_likelihood", Mode::Other),
    ("__enzyme_trace", Mode::Other),
    ("__enzyme_condition", Mode::Other),
];

/// Calls that only guide Enzyme, which removes them.
const HINTS: [&str; 13] = [
    "__enzyme_virtualreverse",
    "__enzyme_float",
    "__enzyme_double",
    "__enzyme_integer",
    "__enzyme_pointer",
    "__enzyme_iter",
    "__enzyme_ignore_derivatives",
    "__enzyme_call_inactive",
    "__enzyme_todense",
    "__enzyme_sample",
    "__enzyme_observe",
    "__enzyme_truncate_mem_value",
    "__enzyme_expand_mem_value",
];

/// Variables that tell Enzyme about the function or variable that they start with.
pub const REGISTRATIONS: [&str; 10] = [
    "__enzyme_register_gradient",
    "__enzyme_register_derivative",
    "__enzyme_register_splitderivative",
    "__enzyme_inactivefn",
    "__enzyme_inactive_global",
    "__enzyme_nofree",
    "__enzyme_function_like",
    "__enzyme_allocation_like",
    "__enzyme_shouldrecompute",
    "__enzyme_sparse_accumulate",
];

const MARKERS: &str = "active_rand_var active_return allocated buffer byref const const_return dup \
    dup_return duplikelihood dupnoneed dupnoneedv duptrace dupv interface interleave likelihood \
    nofree noret not_overwritten observations out primal_return runtime_activity scalar \
    strong_zero tape trace vector width";

pub(crate) fn request_mode(symbol: &str) -> Option<Mode> {
    REQUESTS.iter().find(|(name, _)| symbol.contains(name)).map(|&(_, mode)| mode)
}

pub(crate) fn is_hint(symbol: &str) -> bool {
    HINTS.iter().any(|name| symbol.contains(name))
}

/// Whether only Enzyme can supply this function.
pub fn is_enzyme_function(symbol: &str) -> bool {
    symbol.contains(ENZYME_PREFIX) && (request_mode(symbol).is_some() || is_hint(symbol))
}

pub fn registration_kind(symbol: &str) -> Option<&'static str> {
    REGISTRATIONS.into_iter().find(|kind| symbol.contains(kind))
}

/// The marker that a variable is, such as `dup`, whatever its linkage, namespace or scope.
pub fn marker(symbol: &str) -> Option<&'static str> {
    if !symbol.contains(MARKER_PREFIX) {
        return None;
    }
    let name = readable(symbol);
    let identifier = name.rsplit([':', '.']).find(|part| part.parse::<u32>().is_err())?;
    let kind = identifier.strip_prefix(MARKER_PREFIX)?;
    MARKERS.split(' ').find(|&marker| marker == kind)
}

/// The program-wide name of a symbol that is local to a unit.
pub fn qualified(local: &str, unit: &UnitId) -> String {
    format!("{local}{UNIT_SEPARATOR}{}", unit.0)
}

/// The inverse of [`qualified`].
pub fn split_qualified(symbol: &str) -> Option<(&str, UnitId)> {
    let (local, unit) = symbol.rsplit_once(UNIT_SEPARATOR)?;
    Some((local, UnitId(unit.to_owned())))
}

/// The symbol that a function of the slice is a copy of.
pub(crate) fn original(symbol: &str) -> &str {
    symbol.rsplit_once(COPY_SUFFIX).map_or(symbol, |(original, _)| original)
}

/// The symbol as its own unit has it.
pub fn unqualified(symbol: &str) -> &str {
    let symbol = original(symbol);
    split_qualified(symbol).map_or(symbol, |(local, _)| local)
}

/// A symbol as the user wrote it.
pub fn readable(symbol: &str) -> String {
    let symbol = unqualified(symbol);
    if let Some(path) =
        crate::rust::names::path(symbol).or_else(|| crate::fortran::names::readable(symbol))
    {
        return path;
    }
    let demangled = || cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok();
    symbol.starts_with("_Z").then(demangled).flatten().unwrap_or_else(|| symbol.to_owned())
}

/// The advice for a file that has this symbol, but no bitcode.
pub fn how_to_compile(symbol: &str) -> &'static str {
    if is_rust(symbol) || request_mode(symbol) == Some(Mode::Rust) {
        "build that crate with `cargo enzyme`, and link it statically"
    } else if symbol.starts_with("_Q") || symbol.ends_with('_') {
        "compile that file with enzyme-fc"
    } else {
        "compile that file with enzyme-cc or enzyme-c++"
    }
}

/// A C++ function's name, starting with its scope.
pub(crate) fn without_result_type(symbol: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    let demangled = || cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(&options).ok();
    symbol.starts_with("_Z").then(demangled).flatten().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_are_found_however_they_are_declared() {
        for symbol in [
            "enzyme_dup",
            "_ZL10enzyme_dup",
            "_ZN12_GLOBAL__N_110enzyme_dupE",
            "_ZN2ad10enzyme_dupE",
            "_ZZ4mainE10enzyme_dup",
            "main.enzyme_dup",
            "main.enzyme_dup.2",
            "enzyme_dup.in.main_c_0",
        ] {
            assert_eq!(marker(symbol), Some("dup"), "{symbol}");
        }
        for symbol in ["enzyme_concentration", "my_enzyme_dup", "enzyme_dup.count"] {
            assert_eq!(marker(symbol), None, "{symbol}");
        }
    }
}
