//! Child processes that behave as a build tool's should: signals reach them, their exit status
//! becomes ours, and their crashes and hangs become values.

mod last_words;
mod pool;
mod raw;
mod signals;
mod users;
mod worker;

pub use last_words::set_last_words;
pub use pool::Pool;
pub use raw::{die_with_parent, inheritable};
pub use signals::{catch_interrupts, exit_like, interrupted, run, run_reading};
pub use users::{PrivateFiles, is_open_to_others};
pub use worker::{Failure, Limits, Worker, abandon, isolate};

use anyhow::{Context, Result, ensure};
use std::process::{Command, Stdio};

/// Runs a command to its end. If it fails, the error quotes the end of what it printed.
pub fn check(command: &mut Command) -> Result<()> {
    let name = command.get_program().display().to_string();
    let output =
        command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {name}"))?;
    let printed = [output.stdout, output.stderr].concat();
    ensure!(output.status.success(), "{name} failed ({}):\n{}", output.status, tail(&printed));
    Ok(())
}

/// The last lines of a tool's output, where its errors are.
pub fn tail(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(30)..].join("\n")
}
