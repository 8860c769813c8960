//! Runs Enzyme, innermost requests first, trying again where that cannot change a result.

mod attempt;
mod diagnosis;
mod nesting;

use crate::chain::Chains;
use crate::llvm::{Module, Value};
use crate::prepare::{self, openmp};
use crate::problem::{Problem, Refusal};
use crate::slice::Slice;
use crate::{names, runtime};
use attempt::{Attempt, Finding, Outcome, Remedy};
use enzyme_process::Limits;
use enzyme_toolchain::Toolchain;
use std::path::PathBuf;
use std::time::Instant;

pub struct Settings {
    pub toolchain: Toolchain,
    pub scratch: PathBuf,
    pub limits: Limits,
    pub post_passes: Option<String>,
    pub verify_post_passes: bool,
    pub save_temps: Option<PathBuf>,
}

/// Replaces every request in the slice with its derivative. Says what that took.
pub fn differentiate(slice: &mut Slice, settings: &Settings) -> Result<Vec<String>, Refusal> {
    let mut engine = Engine { settings, started: Instant::now(), notes: Vec::new(), handler: None };
    let mut is_nested = false;
    loop {
        let postponed = nesting::postpone_outer_requests(slice.module)?;
        is_nested |= postponed;
        let may_stay_parallel = !is_nested
            && openmp::has_regions(slice.module)
            && openmp::can_stay_parallel(slice.module);
        let saved = may_stay_parallel.then(|| (slice.module.write(), engine.notes.len()));
        match (engine.run_level(slice, may_stay_parallel), saved) {
            (Err(refusal), Some((bitcode, notes))) => {
                slice.module = Module::read(&bitcode)?;
                engine.notes.truncate(notes);
                engine.notes.extend(
                    refusal.0.first().map(|problem| {
                        format!("could not keep OpenMP parallel: {}", problem.message)
                    }),
                );
                engine.run_level(slice, false)?;
            }
            (outcome, _) => outcome?,
        }
        if !postponed {
            break;
        }
        nesting::resume(slice.module);
        prepare::optimise(slice)?;
    }
    if let Some(handler) = engine.handler {
        prepare::stop_on_exception(slice.module, &handler);
        engine
            .notes
            .push(format!("stops if an exception is thrown, because of the handler in {handler}"));
    }
    Ok(engine.notes)
}

struct Engine<'a> {
    settings: &'a Settings,
    started: Instant,
    notes: Vec<String>,
    handler: Option<String>,
}

impl Engine<'_> {
    fn run_level(&mut self, slice: &mut Slice, is_parallel: bool) -> Result<(), Refusal> {
        let mut prepared = prepare::before_enzyme(slice, self.settings, is_parallel)?;
        if prepared.needs_one_thread {
            return Err(Problem::new("the region uses memory that outlives the request").into());
        }
        self.notes.append(&mut prepared.notes);
        self.handler = self.handler.take().or(prepared.handler.take());
        let chains = Chains::of(slice.module);
        let instructions = attempt::number_instructions(slice.module);
        let mut findings: Vec<_> = prepared
            .obstacles
            .drain(..)
            .map(|(at, problem)| Finding::at(at, problem, &chains))
            .collect();
        let mut attempt = Attempt::first(&prepared);
        let mut stopped = Vec::new();
        loop {
            let limits = Limits {
                time: self
                    .settings
                    .limits
                    .time
                    .map(|limit| limit.saturating_sub(self.started.elapsed())),
                ..self.settings.limits
            };
            let Outcome { bitcode, findings: found } =
                attempt.run(slice, &prepared, limits, self.settings)?;
            if let Some(next) = attempt.improved(found.iter().map(|finding| finding.remedy)) {
                attempt = next;
                continue;
            }
            findings.extend(found);
            if let (Some(bitcode), []) = (bitcode, &findings[..]) {
                slice.module = Module::read(&bitcode)?;
                self.notes.extend(attempt.notes());
                return Ok(());
            }
            self.defer_to_run_time(
                std::mem::take(&mut findings),
                slice,
                &instructions,
                &mut stopped,
            )?;
        }
    }

    /// A problem behind a call through a pointer matters only if that call is made, so the program
    /// stops there. Any other problem, or one behind every possible target, ends the link.
    fn defer_to_run_time(
        &mut self,
        findings: Vec<Finding>,
        slice: &Slice,
        instructions: &[Value],
        stopped: &mut Vec<Finding>,
    ) -> Result<(), Refusal> {
        let is_behind = |finding: &Finding, target: &String| {
            finding.problem.chain.iter().any(|frame| frame.symbol == *target)
                || finding.callee.as_ref() == Some(target)
        };
        let is_blocked = |target: &String| {
            findings.iter().chain(&*stopped).any(|finding| is_behind(finding, target))
        };
        let is_avoidable = |finding: &Finding| {
            let is_new = finding.instruction.is_some()
                && stopped.iter().all(|earlier| earlier.instruction != finding.instruction);
            is_new
                && slice.guards.iter().any(|targets| {
                    targets.iter().any(|target| is_behind(finding, target))
                        && !targets.iter().all(is_blocked)
                })
        };
        let certain = findings
            .iter()
            .filter(|finding| finding.remedy != Remedy::RuntimeActivity && !is_avoidable(finding));
        Refusal::unless_empty(certain.map(|finding| finding.problem.clone()).collect())?;
        if findings.is_empty() {
            return Err(Problem::new("Enzyme gave no derivative and no reason").into());
        }
        for finding in findings {
            if let Some(index) = finding.instruction.filter(|_| {
                stopped.iter().all(|earlier| earlier.instruction != finding.instruction)
            }) {
                let frames = finding
                    .problem
                    .chain
                    .iter()
                    .skip_while(|frame| frame.symbol.starts_with(names::SITE_PREFIX));
                let path: Vec<_> = frames.map(|frame| format!("\n  in {frame}")).collect();
                runtime::stop_at(
                    instructions[index],
                    &format!("{}{}", finding.problem.message, path.concat()),
                );
                self.notes.push(format!("stops if it gets this far: {}", finding.problem.message));
                stopped.push(finding);
            }
        }
        Ok(())
    }
}
