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
use std::sync::Mutex;
use std::time::{Duration, Instant};

const POLL_MILLISECONDS: i32 = 50;
const ACTIVITY_BYTES: usize = 1024;
/// LLVM and Enzyme recurse deeply on large functions.
const STACK_BYTES: libc::rlim_t = 1 << 30;

/// Where this process, if it is a worker, says what it is doing.
static ACTIVITY: Mutex<Option<File>> = Mutex::new(None);

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub time: Option<Duration>,
    pub memory_bytes: Option<u64>,
}

/// Why a worker gave no result. `activity` is the last thing it passed to [`set_activity`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Failure {
    Crashed { status: String, output: String, activity: String },
    OutOfTime { activity: String },
    OutOfMemory { activity: String },
}

pub struct Worker<T> {
    pid: Option<libc::pid_t>,
    results: PipeReader,
    received: Vec<u8>,
    output: File,
    activity: File,
    started: Instant,
    limits: Limits,
    result: PhantomData<T>,
}

/// Records what this worker is doing, for the message if it never finishes.
pub fn set_activity(text: &str) {
    if let Ok(Some(file)) = ACTIVITY.lock().as_deref() {
        let mut record = text.as_bytes().to_vec();
        record.resize(ACTIVITY_BYTES, 0);
        // The record only improves a message, so losing it is harmless.
        let _ = file.write_all_at(&record, 0);
    }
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
        let (output, activity) = (tempfile::tempfile()?, tempfile::tempfile()?);
        // SAFETY: callers have one thread, so the child inherits no held lock.
        match unsafe { libc::fork() } {
            -1 => Err(std::io::Error::last_os_error().into()),
            0 => {
                become_worker(&output, activity);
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
                activity,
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
            return Ok(Some(Err(Failure::OutOfTime { activity: self.activity() })));
        }
        if self.limits.memory_bytes.is_some_and(|limit| self.resident_bytes() > limit) {
            return Ok(Some(Err(Failure::OutOfMemory { activity: self.activity() })));
        }
        Ok(None)
    }

    fn crash(&mut self) -> Result<Failure> {
        let status = self.reap().to_string();
        let mut output = Vec::new();
        self.output.rewind()?;
        self.output.read_to_end(&mut output)?;
        Ok(Failure::Crashed { status, output: crate::tail(&output), activity: self.activity() })
    }

    fn activity(&self) -> String {
        let mut record = [0; ACTIVITY_BYTES];
        let length = self.activity.read_at(&mut record, 0).unwrap_or(0);
        String::from_utf8_lossy(&record[..length]).trim_end_matches('\0').to_owned()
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

fn become_worker(output: &File, activity: File) {
    release_interrupts();
    if let Ok(mut slot) = ACTIVITY.lock() {
        *slot = Some(activity);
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
