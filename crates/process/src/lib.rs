//! Child processes that behave as a build tool's should: signals reach them, their exit status
//! becomes ours, and their crashes and hangs become values.
#![allow(unsafe_code, reason = "fork, signals and descriptors are libc calls")]

mod pool;
mod signals;
mod users;
mod worker;

pub use pool::Pool;
pub use signals::{catch_interrupts, exit_like, interrupted, run, run_reading};
pub use users::{PrivateFiles, is_open_to_others};
pub use worker::{Failure, Limits, Worker, abandon, isolate, set_last_words};

use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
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

/// Duplicates `file` to the first free descriptor from `lowest` up, which children inherit.
pub fn inheritable(file: &File, lowest: RawFd) -> std::io::Result<File> {
    // SAFETY: F_DUPFD returns a new descriptor that nothing else owns.
    unsafe {
        match libc::fcntl(file.as_raw_fd(), libc::F_DUPFD, lowest) {
            -1 => Err(std::io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}

/// Makes the command's process end when this one does, even if this one is killed.
pub fn die_with_parent(command: &mut Command) -> &mut Command {
    use std::os::unix::process::CommandExt;
    // SAFETY: prctl is async-signal-safe.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
            Ok(())
        })
    }
}
