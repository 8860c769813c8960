//! Runs workers side by side, within the build's job limit.

use crate::worker::{Failure, Limits, Worker, wait_for_any};
use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};

pub struct Pool {
    jobserver: Option<jobserver::Client>,
}

impl Pool {
    /// Call this before opening any file: a stale `MAKEFLAGS` could name its descriptor.
    pub fn from_environment() -> Self {
        Self { jobserver: crate::raw::jobserver() }
    }

    /// Applies `job` to each item in a worker of its own, and gives the outcomes in order.
    /// `waiting` is called several times a second with an item that is still running.
    pub fn map<I, T: Serialize + DeserializeOwned>(
        &self,
        items: &[I],
        limits: Limits,
        job: impl Fn(&I) -> T,
        mut waiting: impl FnMut(&I),
    ) -> Result<Vec<Result<T, Failure>>> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut outcomes: Vec<_> = items.iter().map(|_| None).collect();
        let mut running: Vec<(usize, Worker<T>)> = Vec::new();
        let mut tokens = Vec::new();
        let mut next = 0;
        while next < items.len() || !running.is_empty() {
            while next < items.len() && running.len() < cores {
                // The first worker runs on the token that the build gave this process.
                if let Some(jobserver) = self.jobserver.as_ref().filter(|_| !running.is_empty()) {
                    let Ok(Some(token)) = jobserver.try_acquire() else { break };
                    tokens.push(token);
                }
                running.push((next, Worker::start(limits, || job(&items[next]))?));
                next += 1;
            }
            let readable = wait_for_any(running.iter().map(|(_, worker)| worker))?;
            for ((index, worker), readable) in running.iter_mut().zip(readable) {
                outcomes[*index] = worker.advance(readable)?;
            }
            running.retain(|(index, _)| outcomes[*index].is_none());
            tokens.truncate(running.len().saturating_sub(1));
            if let Some((index, _)) = running.first() {
                waiting(&items[*index]);
            }
        }
        Ok(outcomes.into_iter().flatten().collect())
    }
}
