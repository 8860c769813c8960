//! Prints problems and warnings.

use crate::COMMAND;
use anyhow::{Result, anyhow};
use enzyme_derive::Problem;
use rustc_hash::FxHashSet;

/// Gives the number printed, which leaves out repeats.
pub fn print(problems: &[Problem], severity: &str) -> usize {
    let mut printed = FxHashSet::default();
    for text in problems.iter().map(|problem| problem.render(COMMAND, severity)) {
        if !printed.contains(&text) {
            eprint!("{text}");
            printed.insert(text);
        }
    }
    printed.len()
}

/// Ends the link if there are any problems.
pub fn refuse_if_any(problems: &[Problem]) -> Result<()> {
    if problems.is_empty() { Ok(()) } else { Err(failure(problems)) }
}

/// Prints the problems.
pub fn failure(problems: &[Problem]) -> anyhow::Error {
    let count = print(problems, "error");
    anyhow!(
        "{count} problem{} with derivatives; nothing was linked",
        if count == 1 { "" } else { "s" }
    )
}
