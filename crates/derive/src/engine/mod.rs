//! Runs Enzyme, innermost requests first, trying again where that cannot change a result.

mod attempt;
mod diagnosis;
mod finding;
mod nesting;

use crate::chain::Chains;
use crate::llvm::{Module, Value};
use crate::prepare::{self, Strategy, openmp, windows};
use crate::problem::{Problem, Refusal};
use crate::request::Request;
use crate::slice::Slice;
use crate::{names, runtime};
use attempt::{Attempt, Outcome};
use enzyme_process::Limits;
use enzyme_toolchain::Toolchain;
use finding::{Finding, Remedy};
use std::path::PathBuf;
use std::time::Instant;

/// A strategy that has another after it gets one part in this many of the time that is left.
const SHARE_OF_TIME: u32 = 10;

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
    crate::llvm::start_afresh([&mut slice.module].into_iter().chain(&mut slice.natives).collect())?;
    let mut engine = Engine { settings, started: Instant::now(), notes: Vec::new(), handler: None };
    let (mut is_nested, is_rust) = (false, crate::rust::is_in(slice.module));
    loop {
        let postponed = nesting::postpone_outer_requests(slice.module)?;
        is_nested |= postponed;
        let strategies = strategies(slice.module, is_nested);
        let saved = (strategies.len() > 1).then(|| slice.module.write());
        for (index, &strategy) in strategies.iter().enumerate() {
            let (notes, is_last) = (engine.notes.len(), index + 1 == strategies.len());
            match (engine.run_level(slice, strategy, is_last), &saved) {
                (Ok(()), _) => break,
                (Err(refusal), Some(bitcode)) if !is_last => {
                    slice.module = Module::read(bitcode)?;
                    engine.notes.truncate(notes);
                    let way = match strategies[index..] {
                        [Strategy::Parallel, ..] => "keep OpenMP parallel",
                        [_, Strategy::Windows, ..] => "use shadows",
                        _ => "inline and unroll first",
                    };
                    engine.notes.extend(
                        refusal
                            .0
                            .first()
                            .map(|problem| format!("could not {way}: {}", problem.summary())),
                    );
                }
                (Err(refusal), _) => return Err(refusal),
            }
        }
        if !postponed {
            break;
        }
        nesting::resume(slice.module);
        prepare::optimise(slice)?;
    }
    prepare::guard_sites(slice.module, engine.handler.as_deref(), is_rust);
    if let Some(handler) = engine.handler {
        engine
            .notes
            .push(format!("stops if an exception is thrown, because of the handler in {handler}"));
    }
    Ok(engine.notes)
}

/// The ways to try, fastest first.
fn strategies(module: Module, is_nested: bool) -> Vec<Strategy> {
    let may_stay_parallel =
        !is_nested && openmp::has_regions(module) && openmp::can_stay_parallel(module);
    let may_use_windows =
        Request::all(module).iter().all(windows::can_serve) && crate::rust::is_in(module);
    let may_flatten = prepare::is_worth_flattening(module);
    let ways = [
        (Strategy::Parallel, may_stay_parallel),
        (Strategy::Flat, may_flatten),
        (Strategy::Serial, !(may_flatten && may_use_windows)),
        (Strategy::Windows, may_use_windows),
    ];
    ways.into_iter().filter(|&(_, may)| may).map(|(strategy, _)| strategy).collect()
}

struct Engine<'a> {
    settings: &'a Settings,
    started: Instant,
    notes: Vec<String>,
    handler: Option<String>,
}

impl Engine<'_> {
    fn run_level(
        &mut self,
        slice: &mut Slice,
        strategy: Strategy,
        is_last: bool,
    ) -> Result<(), Refusal> {
        let mut prepared = prepare::before_enzyme(slice, self.settings, strategy)?;
        if prepared.needs_one_thread {
            return Err(Problem::new("the region uses memory that outlives the request").into());
        }
        self.notes.append(&mut prepared.notes);
        self.handler = self.handler.take().or(prepared.handler.take());
        let chains = Chains::of(slice.module);
        let instructions = finding::number_instructions(slice.module);
        let mut findings: Vec<_> = prepared
            .obstacles
            .drain(..)
            .map(|(at, problem)| Finding::at(at, problem, &chains))
            .collect();
        let mut attempt = Attempt::first(&prepared);
        let mut stopped = Vec::new();
        loop {
            let limits = Limits {
                time: self.settings.limits.time.map(|limit| {
                    limit.saturating_sub(self.started.elapsed())
                        / if is_last { 1 } else { SHARE_OF_TIME }
                }),
                ..self.settings.limits
            };
            let Outcome { bitcode, findings: found } =
                attempt.run(slice, &prepared, limits, self.settings)?;
            if let Some(next) = attempt.improved(found.iter().map(|finding| finding.remedy)) {
                attempt = next;
                continue;
            }
            findings.extend(found);
            if !is_last && strategy != Strategy::Parallel {
                Refusal::unless_empty(
                    findings.iter().map(|finding| finding.problem.clone()).collect(),
                )?;
            }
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
