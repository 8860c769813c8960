//! Runs a closure in a forked copy of this process, which must have one thread.
//!
//! The copy sees everything that was parsed and loaded so far, at no cost, and cannot damage it.

use crate::last_words::{self, PAST_LIMIT};
use crate::raw::{exit_now, fork};
use crate::signals::{interrupted, release_interrupts};
use anyhow::{Result, bail};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, dup2_stderr, dup2_stdout};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::fs::File;
use std::io::{PipeReader, Read, Seek, Write};
use std::marker::PhantomData;
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

const POLL_MILLISECONDS: u8 = 50;
/// LLVM and Enzyme recurse deeply on large functions.
const STACK_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub time: Option<Duration>,
    pub memory_bytes: Option<u64>,
}

/// Why a worker gave no result.
#[derive(Debug, Serialize, Deserialize)]
pub enum Failure {
    Crashed { status: String, output: String, last_words: String },
    OutOfTime { last_words: String },
    OutOfMemory { last_words: String },
}

pub struct Worker<T> {
    pid: Option<Pid>,
    results: PipeReader,
    received: Vec<u8>,
    output: File,
    last_words: File,
    started: Instant,
    limits: Limits,
    result: PhantomData<T>,
}

impl Failure {
    /// What the worker said of itself as it ended. See [`crate::set_last_words`].
    pub fn last_words(&self) -> &str {
        let (Self::Crashed { last_words, .. }
        | Self::OutOfTime { last_words }
        | Self::OutOfMemory { last_words }) = self;
        last_words
    }
}

/// Ends this worker with no result.
pub fn abandon() -> ! {
    exit_now(1)
}

/// Runs `job` in a worker and waits for it.
pub fn isolate<T>(limits: Limits, job: impl FnOnce() -> T) -> Result<Result<T, Failure>>
where
    T: Serialize + DeserializeOwned,
{
    let mut worker = Worker::start(limits, job)?;
    loop {
        let ready = wait_for_any([&worker].into_iter())?[0];
        if let Some(outcome) = worker.advance(ready)? {
            return Ok(outcome);
        }
    }
}

/// Waits briefly, and says which workers have something to read.
pub(crate) fn wait_for_any<'a, T: 'a>(
    workers: impl Iterator<Item = &'a Worker<T>>,
) -> Result<Vec<bool>> {
    let mut watched: Vec<_> =
        workers.map(|worker| PollFd::new(worker.results.as_fd(), PollFlags::POLLIN)).collect();
    // It fails only if a signal arrives.
    _ = poll(&mut watched, POLL_MILLISECONDS);
    if interrupted() {
        bail!("interrupted");
    }
    Ok(watched.iter().map(|entry| entry.any() != Some(false)).collect())
}

impl<T: Serialize + DeserializeOwned> Worker<T> {
    pub(crate) fn start(limits: Limits, job: impl FnOnce() -> T) -> Result<Self> {
        let (results, mut sender) = std::io::pipe()?;
        let (output, last_words) = (tempfile::tempfile()?, tempfile::tempfile()?);
        match fork()? {
            ForkResult::Child => {
                let sent = catch_unwind(AssertUnwindSafe(|| -> Result<()> {
                    become_worker(&output, last_words)?;
                    Ok(sender.write_all(&postcard::to_stdvec(&job())?)?)
                }));
                // Closing first lets the parent go on while the kernel frees our memory.
                drop(sender);
                exit_now(i32::from(!matches!(sent, Ok(Ok(())))))
            }
            ForkResult::Parent { child } => Ok(Self {
                pid: Some(child),
                results,
                received: Vec::new(),
                output,
                last_words,
                started: Instant::now(),
                limits,
                result: PhantomData,
            }),
        }
    }

    /// Reads what has arrived and enforces the limits. Gives the outcome once there is one.
    pub(crate) fn advance(&mut self, readable: bool) -> Result<Option<Result<T, Failure>>> {
        if readable {
            self.results.read_to_end(&mut self.received)?;
            return Ok(Some(match postcard::from_bytes(&self.received) {
                Ok(value) => Ok(value),
                Err(_) => Err(self.crash()?),
            }));
        }
        if self.limits.time.is_some_and(|limit| self.started.elapsed() > limit) {
            return Ok(Some(Err(Failure::OutOfTime { last_words: self.last_words() })));
        }
        if self.limits.memory_bytes.is_some_and(|limit| self.resident_bytes() > limit) {
            return Ok(Some(Err(Failure::OutOfMemory { last_words: self.last_words() })));
        }
        Ok(None)
    }

    fn crash(&mut self) -> Result<Failure> {
        let status = match self.end(None) {
            Some(WaitStatus::Signaled(_, signal, _)) => signal.to_string(),
            Some(WaitStatus::Exited(_, code)) => format!("exit status {code}"),
            _ => "unknown status".into(),
        };
        let mut output = Vec::new();
        self.output.rewind()?;
        self.output.read_to_end(&mut output)?;
        Ok(Failure::Crashed { status, output: crate::tail(&output), last_words: self.last_words() })
    }

    fn last_words(&mut self) -> String {
        self.end(Some(PAST_LIMIT));
        std::io::read_to_string(&self.last_words).unwrap_or_default()
    }

    fn resident_bytes(&self) -> u64 {
        let kilobytes = || -> Option<u64> {
            let status = fs_err::read_to_string(format!("/proc/{}/status", self.pid?)).ok()?;
            status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()
        };
        kilobytes().unwrap_or(0) * 1024
    }
}

impl<T> Worker<T> {
    /// Waits for it, after sending any signal.
    fn end(&mut self, signal: Option<Signal>) -> Option<WaitStatus> {
        let pid = self.pid.take()?;
        _ = kill(pid, signal);
        waitpid(pid, None).ok()
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        self.end(Some(Signal::SIGKILL));
    }
}

fn become_worker(output: &File, last_words: File) -> nix::Result<()> {
    release_interrupts();
    last_words::send_to(last_words);
    set_pdeathsig(Signal::SIGKILL)?;
    dup2_stdout(output)?;
    dup2_stderr(output)?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    let (present, most) = getrlimit(Resource::RLIMIT_STACK)?;
    setrlimit(Resource::RLIMIT_STACK, present.max(STACK_BYTES.min(most)), most)
}
