//! Turns Enzyme's reports, which are about IR, into problems that are about the user's program.

use super::Settings;
use super::finding::{Finding, Remedy};
use crate::chain::Chains;
use crate::llvm::enzyme::{Kind, Report};
use crate::llvm::{Module, Value};
use crate::prepare::activity::HARMLESS_MIX;
use crate::prepare::{bytes, requests::without_bitcode};
use crate::problem::Problem;
use crate::{Program, names};
use anyhow::Result;
use std::path::Path;

const ENZYMES_PREFIXES: [&str; 7] =
    ["preprocess_", "fakeaugmented_", "augmented_", "fwddiffe", "diffe", "nofree_", "batch_"];

/// The function that Enzyme made one of its own from.
pub fn source_name(mut symbol: &str) -> String {
    while let Some(rest) = ENZYMES_PREFIXES.iter().find_map(|prefix| symbol.strip_prefix(prefix)) {
        symbol = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    }
    names::readable(symbol)
}

/// The words of a message, without the IR that Enzyme puts into it.
fn without_ir(message: &str) -> String {
    let message = message.rsplit_once("Enzyme: ").map_or(message, |(_, own)| own);
    let mut lines = message.lines().filter(|line| {
        line.starts_with(char::is_alphabetic)
            && !["define ", "declare "].iter().any(|word| line.starts_with(word))
    });
    let line = lines.next().unwrap_or("an internal error");
    line.split(['%', '@'])
        .next()
        .unwrap_or(line)
        .split("  ")
        .next()
        .unwrap_or(line)
        .trim_end_matches([' ', ':', ',', '-'])
        .to_owned()
}

fn no_derivative(report: &Report, program: &dyn Program) -> Problem {
    let rule =
        "register a custom rule for the function that holds it, or mark that function inactive";
    let callee = report
        .culprit
        .filter(|culprit| culprit.is_function())
        .or(report.at.and_then(Value::callee));
    match callee.filter(|callee| callee.is_declaration()).map(Value::name) {
        Some(name) if name.starts_with("llvm.va_") => Problem::new("cannot differentiate through variadic arguments").help(rule),
        Some(name) if name.starts_with("llvm.") => Problem::new(format!("Enzyme has no derivative for the built-in operation '{name}'")).help(rule),
        Some(name) if name.starts_with(enzyme_runtime::SYMBOL_PREFIX) => {
            Problem::new("cannot nest derivatives here, because the inner one uses realloc or memory that outlives it")
                .help("let the innermost function allocate once, and take its workspace as an enzyme_dup argument")
        }
        Some(name) => without_bitcode(&name, program),
        None if let Some(opcode) = report.at.and_then(Value::opcode) => {
            Problem::new(format!("Enzyme has no derivative for this operation ({})", format!("{opcode:?}").trim_start_matches("LLVM"))).help(rule)
        }
        None => Problem::new(format!("Enzyme has no derivative here: {}", without_ir(&report.message))).help(rule),
    }
}

pub fn explain(report: &Report, chains: &Chains, program: &dyn Program) -> Option<Finding> {
    let (problem, remedy) = match report.kind {
        Kind::MixedActivity
            if report
                .at
                .is_some_and(|at| at.is_instruction() && at.metadata(HARMLESS_MIX).is_some()) =>
        {
            return None;
        }
        // A constant that names no memory, such as the pointer of an empty `Vec`, is never followed.
        Kind::MixedActivity
            if report.culprit.is_some_and(|culprit| {
                culprit.is_constant() && culprit.mentioned_globals().is_empty()
            }) =>
        {
            return None;
        }
        Kind::MixedActivity => (
            Problem::new("a pointer may be to constant or to active data"),
            Remedy::RuntimeActivity,
        ),
        // This follows the report of a conflict, and says the same.
        Kind::Diagnostic if report.message.contains("Illegal updateAnalysis") => return None,
        // Integer arithmetic needs no derivative once it is known to be that.
        Kind::NoDerivative if report.at.is_some_and(|at| !at.is_call()) => {
            (no_derivative(report, program), Remedy::MoreTypes)
        }
        Kind::NoDerivative => (no_derivative(report, program), Remedy::None),
        Kind::Diagnostic if report.message.contains("deduce type") => {
            (bytes::untyped(), Remedy::MoreTypes)
        }
        Kind::NoType => (bytes::untyped(), Remedy::MoreTypes),
        Kind::ConflictingTypes => (
            Problem::new(
                "the same memory is used as a floating-point number and as something else",
            )
            .help("give each type its own variable, or register a custom rule for this function"),
            Remedy::LocalTypes,
        ),
        Kind::NoShadow | Kind::Internal | Kind::Diagnostic => (
            Problem::new(format!(
                "Enzyme cannot differentiate this: {}",
                without_ir(&report.message)
            )),
            if report.kind == Kind::Internal { Remedy::Any } else { Remedy::None },
        ),
    };
    Some(
        match [report.at, report.culprit].into_iter().flatten().find(|value| value.is_instruction())
        {
            Some(instruction) => Finding { remedy, ..Finding::at(instruction, problem, chains) },
            None => Finding::nowhere(problem, remedy),
        },
    )
}

/// Leaves the module as Enzyme gets it, and a script that runs Enzyme on it.
pub fn save_reproducer(
    module: Module,
    options: &[String],
    directory: &Path,
    settings: &Settings,
) -> Result<()> {
    let name = crate::slice::label(module);
    fs_err::write(directory.join(format!("{name}.prepared.ll")), module.to_string())?;
    let (opt, engine) = (settings.toolchain.llvm.tool("opt"), settings.toolchain.engine());
    let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).map(String::from);
    let script = format!(
        "cd \"$(dirname \"$0\")\"\n{} -load-pass-plugin={} -passes=enzyme {} -S {name}.prepared.ll -o {name}.reproduced.ll\n",
        quoted(&opt)?,
        quoted(&engine)?,
        options.join(" ")
    );
    Ok(fs_err::write(directory.join(format!("{name}.sh")), script)?)
}

/// Keeps Enzyme's own words beside the reproducer.
pub fn save_report(report: &Report, module: Module, directory: &Path) {
    let log = directory.join(format!("{}.log", crate::slice::label(module)));
    let file = std::fs::File::options().create(true).append(true).open(log);
    // The report itself is on its way to the user, and matters more.
    let _ = file.and_then(|mut file| {
        std::io::Write::write_all(
            &mut file,
            format!("{:?}: {}\n", report.kind, report.message).as_bytes(),
        )
    });
}
