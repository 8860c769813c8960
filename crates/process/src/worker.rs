//! Runs a closure in a forked copy of this process, which must have one thread.
//!
//! The copy sees everything that was parsed and loaded so far, at no cost, and cannot damage it.

use crate::signals::{interrupted, release_interrupts};
use anyhow::{Result, bail};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::fs::File;
use std::io::{PipeReader, Read, Seek, Write};
use std::marker::PhantomData;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

const POLL_MILLISECONDS: i32 = 50;
const PAST_LIMIT: i32 = libc::SIGXCPU;
/// LLVM and Enzyme recurse deeply on large functions.
const STACK_BYTES: libc::rlim_t = 1 << 30;

static SPEAK: OnceLock<fn() -> String> = OnceLock::new();
/// Where this process, if it is a worker, leaves its last words.
static LAST_WORDS: Mutex<Option<File>> = Mutex::new(None);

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
    pid: Option<libc::pid_t>,
    results: PipeReader,
    received: Vec<u8>,
    output: File,
    last_words: File,
    started: Instant,
    limits: Limits,
    result: PhantomData<T>,
}

impl Failure {
    /// What the worker said of itself as it ended. See [`set_last_words`].
    pub fn last_words(&self) -> &str {
        let (Self::Crashed { last_words, .. }
        | Self::OutOfTime { last_words }
        | Self::OutOfMemory { last_words }) = self;
        last_words
    }
}

/// If this worker crashes or passes a limit, `speak` is called as it ends. That happens in a
/// signal handler, where it may fail, at the cost of a vaguer message.
pub fn set_last_words(speak: fn() -> String) {
    extern "C" fn on_signal(signal: i32) {
        // SAFETY: these calls are async-signal-safe. The alarm ends a `speak` that deadlocks.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::alarm(1);
            if let (Some(speak), Ok(Some(file))) = (SPEAK.get(), LAST_WORDS.lock().as_deref()) {
                let _ = file.write_all_at(speak().as_bytes(), 0);
            }
            libc::raise(signal);
        }
    }
    SPEAK.get_or_init(|| speak);
    for signal in [libc::SIGABRT, libc::SIGSEGV, libc::SIGILL, libc::SIGTRAP, PAST_LIMIT] {
        // SAFETY: the handler is as described above.
        unsafe { libc::signal(signal, on_signal as *const () as libc::sighandler_t) };
    }
}

/// Ends this worker with no result.
pub fn abandon() -> ! {
    // SAFETY: _exit skips the destructors, which belong to the parent.
    unsafe { libc::_exit(1) }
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
    let mut watched: Vec<_> = workers
        .map(|worker| libc::pollfd {
            fd: worker.results.as_raw_fd(),
            events: libc::POLLIN,
            revents: 0,
        })
        .collect();
    // SAFETY: the pointer and length describe `watched`.
    unsafe { libc::poll(watched.as_mut_ptr(), watched.len() as libc::nfds_t, POLL_MILLISECONDS) };
    if interrupted() {
        bail!("interrupted");
    }
    Ok(watched.iter().map(|entry| entry.revents != 0).collect())
}

impl<T: Serialize + DeserializeOwned> Worker<T> {
    pub(crate) fn start(limits: Limits, job: impl FnOnce() -> T) -> Result<Self> {
        let (results, mut sender) = std::io::pipe()?;
        let (output, last_words) = (tempfile::tempfile()?, tempfile::tempfile()?);
        // SAFETY: callers have one thread, so the child inherits no held lock.
        match unsafe { libc::fork() } {
            -1 => Err(std::io::Error::last_os_error().into()),
            0 => {
                become_worker(&output, last_words);
                let sent = catch_unwind(AssertUnwindSafe(|| -> Result<()> {
                    Ok(sender.write_all(&postcard::to_stdvec(&job())?)?)
                }));
                // Closing first lets the parent go on while the kernel frees our memory.
                drop(sender);
                // SAFETY: _exit skips the destructors, which belong to the parent.
                unsafe { libc::_exit(i32::from(!matches!(sent, Ok(Ok(()))))) }
            }
            pid => Ok(Self {
                pid: Some(pid),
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
        let status = self.reap().to_string();
        let mut output = Vec::new();
        self.output.rewind()?;
        self.output.read_to_end(&mut output)?;
        Ok(Failure::Crashed { status, output: crate::tail(&output), last_words: self.last_words() })
    }

    fn last_words(&mut self) -> String {
        if let Some(pid) = self.pid {
            // SAFETY: `pid` is our own child, not yet waited for.
            unsafe { libc::kill(pid, PAST_LIMIT) };
            self.reap();
        }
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
    fn reap(&mut self) -> ExitStatus {
        let mut status = 0;
        if let Some(pid) = self.pid.take() {
            // SAFETY: `pid` is our own child, not yet waited for.
            unsafe { libc::waitpid(pid, &raw mut status, 0) };
        }
        ExitStatus::from_raw(status)
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        if let Some(pid) = self.pid {
            // SAFETY: `pid` is our own child, not yet waited for.
            unsafe { libc::kill(pid, libc::SIGKILL) };
            self.reap();
        }
    }
}

fn become_worker(output: &File, last_words: File) {
    release_interrupts();
    if let Ok(mut slot) = LAST_WORDS.lock() {
        *slot = Some(last_words);
    }
    // SAFETY: plain system calls on descriptors and structures that outlive them.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        libc::dup2(output.as_raw_fd(), libc::STDOUT_FILENO);
        libc::dup2(output.as_raw_fd(), libc::STDERR_FILENO);
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        libc::setrlimit(libc::RLIMIT_CORE, &raw const limit);
        libc::getrlimit(libc::RLIMIT_STACK, &raw mut limit);
        limit.rlim_cur = limit.rlim_cur.max(STACK_BYTES.min(limit.rlim_max));
        libc::setrlimit(libc::RLIMIT_STACK, &raw const limit);
    }
}
