//! What the steps of one link share: the toolchain, the cache, and the workers.

use crate::cache::{self, Cache};
use crate::options::Options;
use crate::program::UnitEntry;
use anyhow::{Context, Result, anyhow};
use enzyme_derive::{Problem, Refusal, Settings, Unit};
use enzyme_process::{Failure, Limits, Pool};
use enzyme_toolchain::{Llvm, Toolchain};
use indicatif::ProgressBar;
use serde::{Serialize, de::DeserializeOwned};
use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// Enough units for a worker to be worth starting.
const UNITS_PER_WORKER: usize = 32;
const QUIET_PERIOD: Duration = Duration::from_secs(3);

pub struct Session<'a> {
    pub toolchain: Toolchain,
    pub options: &'a Options,
    pub settings: Settings,
    pub cache: Cache,
    pool: Pool,
    scratch: TempDir,
    is_loaded: Cell<bool>,
    started: Instant,
}

/// Changes whenever this program or the toolchain does.
pub fn tools_digest(toolchain: &Toolchain) -> Result<blake3::Hash> {
    let version = cache::version(&std::env::current_exe()?.with_file_name(crate::COMMAND))?;
    Ok(cache::digest(&(toolchain.glue().into_os_string(), toolchain.description()?, version)))
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.cache.trim();
    }
}

impl<'a> Session<'a> {
    pub fn start(llvm: &Llvm, options: &'a Options, pool: Pool) -> Result<Self> {
        let toolchain = Toolchain::installed(llvm).context("this program asks for derivatives")?;
        enzyme_process::catch_interrupts();
        let scratch = tempfile::Builder::new().prefix("enzyme-").tempdir()?;
        if let Some(directory) = &options.save_temps {
            fs_err::create_dir_all(directory)?;
        }
        Ok(Self {
            cache: Cache::open(tools_digest(&toolchain)?, options.cache_size),
            settings: Settings {
                toolchain: toolchain.clone(),
                scratch: scratch.path().to_owned(),
                limits: Limits {
                    time: Some(options.time_limit),
                    memory_bytes: Some(options.memory_limit),
                },
                post_passes: options.post_passes.clone(),
                verify_post_passes: options.verify_post_passes,
                save_temps: options.save_temps.clone(),
            },
            toolchain,
            options,
            pool,
            scratch,
            is_loaded: Cell::new(false),
            started: Instant::now(),
        })
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Runs `scan` on each unit, or finds its result in the cache, where `doing` names it.
    pub fn for_each_unit<T: Serialize + DeserializeOwned>(
        &self,
        units: &[&UnitEntry],
        doing: &str,
        scan: fn(Unit) -> Result<T>,
    ) -> Result<Vec<T>> {
        let key = |unit: &UnitEntry| cache::digest(&(doing, unit.digest()));
        let mut found: Vec<Option<T>> =
            units.iter().map(|unit| self.cache.get(key(unit))).collect();
        let missed: Vec<_> = (0..units.len()).filter(|&index| found[index].is_none()).collect();
        let batches: Vec<_> = missed.chunks(UNITS_PER_WORKER).collect();
        let scan = |&index: &usize| {
            scan(units[index].unit()).inspect(|result| self.cache.put(key(units[index]), result))
        };
        let outcomes = self.in_workers(
            &batches,
            |_| doing.into(),
            |batch| Ok(batch.iter().map(scan).collect::<Result<Vec<_>>>()?),
        )?;
        for (batch, outcome) in batches.into_iter().zip(outcomes) {
            let scanned = outcome.map_err(|mut refusal| anyhow!(refusal.0.remove(0).message))?;
            batch.iter().zip(scanned).for_each(|(&index, result)| found[index] = Some(result));
        }
        Ok(found.into_iter().flatten().collect())
    }

    pub fn in_one_worker<T: Serialize + DeserializeOwned>(
        &self,
        doing: &str,
        job: impl Fn() -> Result<T, Refusal>,
    ) -> Result<T> {
        let outcome = self.in_workers(&[()], |()| doing.into(), |()| job())?.remove(0);
        outcome.map_err(|refusal| crate::report::failure(&refusal.0))
    }

    /// Runs `job` on each item, in workers that have LLVM. `describe` says what a job is doing.
    pub fn in_workers<I, T: Serialize + DeserializeOwned>(
        &self,
        items: &[I],
        describe: impl Fn(&I) -> String,
        job: impl Fn(&I) -> Result<T, Refusal>,
    ) -> Result<Vec<Result<T, Refusal>>> {
        if !items.is_empty() && !self.is_loaded.replace(true) {
            enzyme_derive::load(&self.toolchain)?;
        }
        // The engine enforces the user's limit itself, where it can say more. This is for the rest.
        let limits = Limits {
            time: self.options.time_limit.checked_mul(2).map(|time| time + QUIET_PERIOD),
            ..self.settings.limits
        };
        let mut spinner = None;
        let outcomes = self.pool.map(items, limits, job, |item| {
            if self.started.elapsed() > QUIET_PERIOD {
                let message =
                    format!("{} ({} s)", describe(item), self.started.elapsed().as_secs());
                spinner.get_or_insert_with(ProgressBar::new_spinner).set_message(message);
            }
        });
        spinner.inspect(ProgressBar::finish_and_clear);
        let explain = |item, failure: Failure| {
            Refusal::from(Problem::of_failure(&failure, &describe(item), &self.settings))
        };
        Ok(items
            .iter()
            .zip(outcomes?)
            .map(|(item, outcome)| outcome.unwrap_or_else(|failure| Err(explain(item, failure))))
            .collect())
    }
}
