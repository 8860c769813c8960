//! Interrupts are put off until temporary files are gone, then repeated.

use crate::raw::set_handler;
use anyhow::{Context, Result};
use nix::sys::signal::{SigHandler, Signal, kill, raise};
use nix::unistd::Pid;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

const INTERRUPTS: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];

static CAUGHT: AtomicI32 = AtomicI32::new(0);
static FOREGROUND_CHILD: AtomicI32 = AtomicI32::new(0);

extern "C" fn remember_and_forward(signal: i32) {
    CAUGHT.store(signal, SeqCst);
    let child = FOREGROUND_CHILD.load(SeqCst);
    if child != 0 {
        _ = kill(Pid::from_raw(child), Signal::try_from(signal).ok());
    }
}

fn handle_interrupts(handler: SigHandler) {
    for signal in INTERRUPTS {
        // A signal that the caller ignores, as nohup does, stays ignored.
        if matches!(set_handler(signal, handler), Some(SigHandler::SigIgn)) {
            set_handler(signal, SigHandler::SigIgn);
        }
    }
}

pub(crate) fn die_by(signal: i32) {
    if let Ok(signal) = Signal::try_from(signal) {
        set_handler(signal, SigHandler::SigDfl);
        _ = raise(signal);
    }
}

/// From here on an interrupt ends the children, and this process only in [`exit_like`].
pub fn catch_interrupts() {
    handle_interrupts(SigHandler::Handler(remember_and_forward));
}

pub(crate) fn release_interrupts() {
    handle_interrupts(SigHandler::SigDfl);
}

pub fn interrupted() -> bool {
    CAUGHT.load(SeqCst) != 0
}

/// Runs a command on our own terminal, forwarding interrupts to it.
pub fn run(command: &mut Command) -> Result<ExitStatus> {
    wait(start(command)?)
}

/// The same, but `read` gets each line that it prints.
pub fn run_reading(mut command: Command, mut read: impl FnMut(&[u8])) -> Result<ExitStatus> {
    let (reader, writer) = std::io::pipe()?;
    let child = start(command.stdout(writer.try_clone()?).stderr(writer))?;
    drop(command);
    BufReader::new(reader).split(b'\n').map_while(Result::ok).for_each(|line| read(&line));
    wait(child)
}

fn start(command: &mut Command) -> Result<Child> {
    catch_interrupts();
    let child = command
        .spawn()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    FOREGROUND_CHILD.store(child.id().cast_signed(), SeqCst);
    if interrupted() {
        remember_and_forward(CAUGHT.load(SeqCst));
    }
    Ok(child)
}

fn wait(mut child: Child) -> Result<ExitStatus> {
    let status = child.wait();
    FOREGROUND_CHILD.store(0, SeqCst);
    Ok(status?)
}

/// Ends a command's `main`: by the interrupt that it got, as its child ended, or with its error.
pub fn exit_like(command: &str, result: Result<ExitStatus>) -> ExitCode {
    let interrupt = interrupted().then(|| CAUGHT.load(SeqCst));
    if let Some(signal) = interrupt.or(result.as_ref().ok().and_then(ExitStatus::signal)) {
        die_by(signal);
    }
    match result {
        Ok(status) => ExitCode::from(status.code().map_or(1, |code| code as u8)),
        Err(error) => {
            eprintln!("{command}: error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
