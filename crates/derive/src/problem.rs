//! Why a request was refused, or what is doubtful about it.

use crate::Settings;
use enzyme_process::Failure;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Write};

/// One function on the way from a request to a problem.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    pub symbol: String,
    /// Where this function calls the next, or where the problem is.
    pub position: Option<String>,
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "'{}'", crate::names::readable(&self.symbol))?;
        self.position.as_ref().map_or(Ok(()), |position| write!(f, " at {position}"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub message: String,
    /// Outermost first.
    pub chain: Vec<Frame>,
    pub help: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    /// A worker gave no result while `doing` something.
    pub fn of_failure(failure: &Failure, doing: &str, settings: &Settings) -> Self {
        let simplify = "or register a custom rule for that function, or move set-up code out of it";
        match failure {
            Failure::Crashed { status, output, .. } => {
                let help = match &settings.save_temps {
                    Some(directory) => format!("a reproducer is in {}; the last output was:\n{output}", directory.display()),
                    None => "link again with --enzyme-save-temps=DIR to get a reproducer for a bug report".into(),
                };
                Self::new(format!("the engine crashed ({status}) while {doing}")).help(help)
            }
            Failure::OutOfTime { .. } => {
                let seconds = settings.limits.time.unwrap_or_default().as_secs_f64();
                Self::new(format!("the time limit of {seconds} s ran out while {doing}"))
                    .help(format!("raise it with --enzyme-time-limit=SECONDS, {simplify}"))
            }
            Failure::OutOfMemory { .. } => {
                let mebibytes = settings.limits.memory_bytes.unwrap_or_default() >> 20;
                Self::new(format!("the memory limit of {mebibytes} MiB was passed while {doing}"))
                    .help(format!("raise it with --enzyme-memory-limit=SIZE, {simplify}"))
            }
        }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn within(self, chain: Vec<Frame>) -> Self {
        Self { chain, ..self }
    }

    /// The frames that tell a user something: not those inside Rust's own libraries, bar the last.
    fn frames(&self) -> Vec<&Frame> {
        let is_internal = |frame: &Frame| {
            frame.position.as_ref().is_some_and(|position| {
                ["/rustc/", "/rust/"].iter().any(|root| position.starts_with(root))
            })
        };
        let mut frames: Vec<_> = self
            .chain
            .iter()
            .filter(|frame| !crate::rust::names::is_plumbing(&frame.symbol))
            .collect();
        let last = frames.pop();
        frames.retain(|frame| !is_internal(frame));
        frames.extend(last);
        frames
    }

    /// Cargo gives the files of a workspace, and of nothing else, relative paths.
    fn place(&self) -> Option<&str> {
        let frames = self.frames();
        let is_foreign = |frame: &&&Frame| {
            crate::names::is_rust(&frame.symbol)
                && frame.position.as_ref().is_some_and(|position| position.starts_with('/'))
        };
        frames
            .iter()
            .rev()
            .filter(|frame| !is_foreign(frame))
            .find_map(|frame| frame.position.as_deref())
    }

    pub fn summary(&self) -> String {
        self.frames()
            .last()
            .map_or(self.message.clone(), |frame| format!("{} in {frame}", self.message))
    }

    /// The problem as a compiler would print it. `command` stands where no position is known.
    pub fn render(&self, command: &str, severity: &str) -> String {
        let mut text =
            format!("{}: {severity}: {}\n", self.place().unwrap_or(command), self.message);
        for (index, frame) in self.frames().into_iter().enumerate() {
            let verb = if index == 0 { "requested in" } else { "which reaches" };
            let _ = writeln!(text, "  {verb} {frame}");
        }
        if let Some(help) = &self.help {
            let _ = writeln!(text, "  help: {help}");
        }
        text
    }
}

/// Every problem that one step found.
#[derive(Debug, Serialize, Deserialize)]
pub struct Refusal(pub Vec<Problem>);

impl Refusal {
    pub fn unless_empty(problems: Vec<Problem>) -> Result<(), Self> {
        if problems.is_empty() { Ok(()) } else { Err(Self(problems)) }
    }
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Problem::new(format!("{error:#}")).into()
    }
}
