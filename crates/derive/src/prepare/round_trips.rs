//! Numbers that leave as text or as bytes, and may come back without their derivatives.
//!
//! Either half alone is only output or input. Nothing tells which reader gets what a writer wrote, so a
//! request that has both is refused.

use super::strings;
use crate::flow::Flow;
use crate::llvm::{Opcode, Value};
use crate::problem::Problem;
use crate::{names, rust};

/// A name that ends in `*` is a prefix.
const BINARY_WRITERS: &str =
    "fwrite fwrite_unlocked write pwrite _ZNSo5writeEPKcl _FortranAioOutputDescriptor";
const BINARY_READERS: &str = "fread fread_unlocked __fread_chk read __read_chk pread pread64 _ZNSi4readEPcl \
    _FortranAioBeginUnformattedInput";
const PRINTERS: &str = "sprintf snprintf asprintf fprintf dprintf vsprintf vsnprintf vasprintf vfprintf \
    __sprintf_chk __snprintf_chk __fprintf_chk __vsnprintf_chk gcvt strfromd strfromf \
    _ZNSolsEd _ZNSolsEf _ZNSolsEe _ZNSo9_M_insertI* _ZSt8to_chars* _FortranAioOutput*";
const PARSERS: &str = "strtod strtof strtold atof sscanf fscanf __isoc99_sscanf __isoc99_fscanf __isoc23_sscanf \
    __isoc23_fscanf _ZNSirsERd _ZNSirsERf _ZNSirsERe _ZNSi10_M_extractId* _ZNSi10_M_extractIf* _ZNSi10_M_extractIe* \
    _ZSt10from_chars* _FortranAioInputReal* _FortranAioInputComplex* _FortranAioInputDescriptor";
const RUST_PRINTERS: [&str; 9] = [
    "alloc::fmt::format",
    "alloc::string::String as core::fmt::Write",
    "core::fmt::write",
    "core::fmt::Write::",
    "core::fmt::float::",
    "f32 as core::fmt::",
    "f64 as core::fmt::",
    "std::io::Write::",
    "std::io::default_write_fmt",
];
const RUST_PARSERS: [&str; 2] = ["core::num::dec2flt::", "core::num::float_parse::"];

const CONSOLES: [&str; 5] = ["stdout", "stderr", "_ZSt4cout", "_ZSt4cerr", "_ZSt4clog"];
const CONSOLE_UNITS: [i64; 2] = [0, 6];

fn is_call_among(symbols: &str, call: Value) -> bool {
    let Some(name) = call.callee().map(Value::name) else { return false };
    symbols.split_whitespace().any(|symbol| match symbol.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => name == symbol,
    })
}

fn is_rust_call_among(modules: &[&str], call: Value) -> bool {
    call.callee().is_some_and(|callee| rust::names::is_in(&callee.name(), modules))
}

/// Whether a stream, or the start of a Fortran statement, is for the standard output or error.
fn is_console(stream: Value) -> bool {
    let unit_at = |index| stream.operand(index).as_integer();
    let is_console_unit = |index| unit_at(index).is_some_and(|unit| CONSOLE_UNITS.contains(&unit));
    if stream.is_global() {
        CONSOLES.contains(&stream.name().as_str())
    } else if stream.is_call_of("_FortranAioBeginExternalListOutput") {
        is_console_unit(0)
    } else if stream.is_call_of("_FortranAioBeginExternalFormattedOutput") {
        is_console_unit(3)
    } else {
        // Each `<<` returns the stream that it was given.
        (stream.is(Opcode::LLVMLoad) || stream.is_call()) && is_console(stream.operand(0))
    }
}

fn prints(call: Value) -> bool {
    (is_call_among(PRINTERS, call) || is_rust_call_among(&RUST_PRINTERS, call))
        && !is_console(call.operand(0))
}

fn parses(call: Value) -> bool {
    is_call_among(PARSERS, call) || is_rust_call_among(&RUST_PARSERS, call)
}

fn problem(subject: String, medium: &str) -> Problem {
    Problem::new(format!(
        "{subject} writes a number with a derivative to {medium}, which may be read back without it"
    ))
    .help("keep it as a number, or move the reading or the writing out of the request")
}

/// Gives each instruction by which a number leaves.
pub fn find(flow: &Flow) -> Vec<(Value, Problem)> {
    let steps = flow.instructions();
    let reads_bytes = steps.iter().any(|&step| is_call_among(BINARY_READERS, step));
    let reads_text = steps.iter().copied().any(parses);
    let mut problems = Vec::new();
    for &call in &steps {
        let medium = if reads_bytes && is_call_among(BINARY_WRITERS, call) {
            "a file"
        } else if reads_text && prints(call) {
            "text"
        } else {
            continue;
        };
        let callee = call.called_value();
        if flow.is_given_derivative(call) && !callee.has_flag("enzyme_inactive") {
            problems
                .push((call, problem(format!("'{}'", names::readable(&callee.name())), medium)));
        }
    }
    let packing = strings::carrying_numbers(flow, &steps);
    problems.extend(packing.map(|step| (step, problem("the code".into(), "a std::string"))));
    problems
}
