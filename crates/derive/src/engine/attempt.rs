//! One run of Enzyme, in a worker of its own, so that the next starts from the same module.

use super::finding::{self, Finding, Remedy};
use super::{Settings, diagnosis};
use crate::chain::Chains;
use crate::llvm::{Builder, Module, Type, Value, enzyme};
use crate::names::Mode;
use crate::prepare::{self, Prepared};
use crate::problem::Problem;
use crate::request::{Request, marker_argument};
use crate::signature::Signature;
use crate::slice::Slice;
use anyhow::Result;
use enzyme_process::{Failure, Limits};
use serde_bytes::ByteBuf;
use std::io::{Read, Seek, Write};

/// How much Enzyme's own type analysis may look at: the offset into an object, and the depth of
/// pointers. Its cost is exponential in these. Preparation has typed each access, so little is
/// usually enough, and too little is an error and never another result.
const TYPE_LIMITS: [(u32, u32); 4] = [(64, 1), (64, 2), (64, 4), (500, 6)];

const OPTIONS: [&str; 4] = [
    // Or a call whose only effect is to fail, as of a function that checks its arguments, is dropped.
    "-enzyme-detect-readthrow=0",
    // The default reuses a value that a later iteration has overwritten.
    "-enzyme-loop-invariant-cache=0",
    // Replaying the stores to a loop's local array loses parts of its gradient.
    "-enzyme-rematerialize=0",
    "-enzyme-type-warning=0",
];

pub struct Outcome {
    pub bitcode: Option<ByteBuf>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Attempt {
    strong_zero: bool,
    runtime_activity: bool,
    local_types: bool,
    counted_loops: bool,
    type_limits: usize,
}

impl Attempt {
    pub fn first(prepared: &Prepared) -> Self {
        Self {
            strong_zero: prepared.needs_strong_zero,
            runtime_activity: false,
            local_types: false,
            counted_loops: false,
            type_limits: prepared.needs_memory_types.into(),
        }
    }

    /// The next attempt, if one of `remedies` is still untried.
    pub fn improved(self, remedies: impl Iterator<Item = Remedy>) -> Option<Self> {
        let mut next = self;
        for remedy in remedies {
            match remedy {
                Remedy::RuntimeActivity => next.runtime_activity = true,
                Remedy::LocalTypes => next.local_types = true,
                Remedy::Any if !self.counted_loops => next.counted_loops = true,
                Remedy::MoreTypes | Remedy::Any => {
                    next.type_limits = (self.type_limits + 1).min(TYPE_LIMITS.len() - 1)
                }
                Remedy::None => {}
            }
        }
        (next != self).then_some(next)
    }

    pub fn notes(self) -> impl Iterator<Item = String> {
        [
            (
                self.runtime_activity,
                "checks activity at run time, since a pointer may be to constant or to active data",
            ),
            (self.strong_zero, "treats zero times an infinite slope as zero"),
            (self.counted_loops, "counts the iterations of each loop as it runs"),
            (self.type_limits > 0, "needed a deeper type analysis"),
        ]
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, note)| note.to_owned())
    }

    fn options(self) -> Vec<String> {
        let (offset, depth) = TYPE_LIMITS[self.type_limits];
        let own = [
            format!("-enzyme-max-type-offset={offset}"),
            format!("-enzyme-max-type-depth={depth}"),
            format!("-enzyme-strict-aliasing={}", !self.local_types),
        ];
        OPTIONS.into_iter().map(String::from).chain(own).collect()
    }

    fn add_markers(self, module: Module) {
        let wanted =
            [(self.strong_zero, "strong_zero"), (self.runtime_activity, "runtime_activity")];
        for request in Request::all(module)
            .into_iter()
            .filter(|request| !matches!(request.mode, Mode::Batch | Mode::Other))
        {
            let Some(Ok(parsed)) =
                request.function().map(|function| request.arguments(&Signature::of(function)))
            else {
                continue;
            };
            let (builder, mut arguments) =
                (Builder::before(request.call), request.numbered_arguments());
            let markers = wanted
                .iter()
                .filter(|(is_wanted, _)| *is_wanted)
                .map(|(_, name)| (marker_argument(&builder, module, name, Type::pointer()), None));
            arguments.splice(parsed.first..parsed.first, markers);
            request.with_arguments(&arguments);
        }
    }

    pub fn run(
        self,
        slice: &Slice,
        prepared: &Prepared,
        limits: Limits,
        settings: &Settings,
    ) -> Result<Outcome> {
        // Enzyme often exits or crashes after a report, so each is written down at once.
        let mut journal = tempfile::tempfile()?;
        let result = enzyme_process::isolate(limits, || {
            self.run_here(slice, prepared, settings, &journal)
                .map(ByteBuf::from)
                .map_err(|error| format!("{error:#}"))
        })?;
        let mut written = Vec::new();
        journal.rewind()?;
        journal.read_to_end(&mut written)?;
        let mut rest = written.as_slice();
        let mut findings: Vec<Finding> = std::iter::from_fn(|| {
            postcard::take_from_bytes(rest).ok().map(|(finding, after)| (rest = after, finding).1)
        })
        .collect();
        // Enzyme reports a callee with no derivative at the call, and again at the request.
        let is_placed =
            |finding: &Finding| finding.instruction.is_some() && finding.problem.chain.len() > 1;
        let placed: Vec<_> = findings
            .iter()
            .filter(|finding| is_placed(finding))
            .map(|finding| finding.problem.message.clone())
            .collect();
        findings.retain(|finding| is_placed(finding) || !placed.contains(&finding.problem.message));
        let failure = match result {
            Ok(Ok(bitcode)) => return Ok(Outcome { bitcode: Some(bitcode), findings }),
            Ok(Err(message)) => Finding::nowhere(Problem::new(message), Remedy::None),
            Err(failure) => {
                let function = failure.last_words();
                let doing = if function.is_empty() {
                    "differentiating".into()
                } else {
                    format!("differentiating '{}'", diagnosis::source_name(function))
                };
                let problem = Problem::of_failure(&failure, &doing, settings)
                    .within(Chains::of(slice.module).to_function(function));
                Finding::nowhere(
                    problem,
                    if matches!(failure, Failure::Crashed { .. }) {
                        Remedy::Any
                    } else {
                        Remedy::None
                    },
                )
            }
        };
        if findings.is_empty() {
            findings.push(failure);
        }
        Ok(Outcome { bitcode: None, findings })
    }

    fn run_here(
        self,
        slice: &Slice,
        prepared: &Prepared,
        settings: &Settings,
        mut journal: &std::fs::File,
    ) -> Result<Vec<u8>> {
        let module = slice.module;
        self.add_markers(module);
        if self.counted_loops {
            prepare::hide_trip_counts(module);
        }
        module.functions().into_iter().for_each(Value::remove_unreachable_blocks);
        if let Some(directory) = &settings.save_temps {
            diagnosis::save_reproducer(module, &self.options(), directory, settings)?;
        }
        enzyme::set_options(&self.options());
        enzyme::name_function_if_cut_short(module);
        let chains = Chains::of(module);
        enzyme::run(module, "enzyme", |report| {
            settings
                .save_temps
                .iter()
                .for_each(|directory| diagnosis::save_report(&report, module, directory));
            let Some(finding) = diagnosis::explain(&report, &chains, slice.program) else { return };
            if finding.remedy == Remedy::RuntimeActivity && self.runtime_activity {
                return;
            }
            let _ = postcard::to_stdvec(&finding).map(|bytes| journal.write_all(&bytes));
            if self.improved([finding.remedy].into_iter()).is_some() {
                enzyme_process::abandon();
            }
        })?;
        finding::forget_numbers(module);
        prepare::after_enzyme(module, prepared);
        module.verify("differentiation")?;
        Ok(module.write())
    }
}
