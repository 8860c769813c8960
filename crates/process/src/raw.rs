//! The calls for putting LLVM in a process of its own that have no safe form.
#![allow(unsafe_code, reason = "fork, signal handlers and inherited descriptors")]

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::unistd::ForkResult;
use std::fs::File;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

pub(crate) fn fork() -> nix::Result<ForkResult> {
    // SAFETY: our commands have one thread when they fork, so the child inherits no held lock.
    unsafe { nix::unistd::fork() }
}

/// Ends a worker without the destructors, which belong to its parent.
pub(crate) fn exit_now(code: i32) -> ! {
    // SAFETY: _exit has no preconditions.
    unsafe { nix::libc::_exit(code) }
}

/// Gives the handler that was there before.
pub(crate) fn set_handler(which: Signal, handler: SigHandler) -> Option<SigHandler> {
    // SAFETY: our handlers either touch only atomics, or end the process whatever happens in them.
    unsafe { signal(which, handler) }.ok()
}

pub(crate) fn jobserver() -> Option<jobserver::Client> {
    // SAFETY: the descriptors are checked to be pipes, and we have opened none yet.
    unsafe { jobserver::Client::from_env_ext(true) }.client.ok()
}

/// Duplicates `file` to the first free descriptor from `lowest` up, which children inherit.
pub fn inheritable(file: &File, lowest: RawFd) -> std::io::Result<File> {
    let descriptor = fcntl(file, FcntlArg::F_DUPFD(lowest))?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(descriptor) })
}

/// Makes the command's process end when this one does, even if this one is killed.
pub fn die_with_parent(command: &mut Command) -> &mut Command {
    // SAFETY: prctl is async-signal-safe.
    unsafe { command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGTERM)?)) }
}
