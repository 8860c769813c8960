//! Reads a linker's command line. The line is never rebuilt from this, only added to.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Options whose value may be the next argument, without their dashes.
const TAKE_A_VALUE: &str = "A F G I L R T Map Tbss Tdata Ttext Ttext-segment audit auxiliary b \
    call-graph-ordering-file default-script defsym dependency-file depaudit dynamic-linker dynamic-list e \
    entry error-handling-script exclude-libs export-dynamic-symbol export-dynamic-symbol-list f filter fini \
    format h hash-style image-base init just-symbols l library library-path load-pass-plugin m mllvm o oformat \
    out-implib output plugin plugin-opt reproduce require-defined retain-symbols-file rpath rpath-link script \
    section-start soname symbol-ordering-file sysroot trace-symbol u undefined undefined-glob \
    unresolved-symbols version-script wrap y z";

/// The libraries that a compiler driver adds.
const RUNTIMES: [&str; 8] = ["stdc++", "c++", "m", "gcc", "gcc_s", "gcc_eh", "pthread", "c"];

/// What the options before an input say about it.
#[derive(Clone, Copy, Debug, Default)]
pub struct State {
    pub whole_archive: bool,
    pub static_only: bool,
    /// Between `--start-lib` and `--end-lib`, objects are loaded like archive members.
    pub lazy: bool,
    pub group: Option<usize>,
}

#[derive(Debug)]
pub enum Name {
    Path(PathBuf),
    Library(OsString),
}

#[derive(Debug)]
pub struct Operand {
    pub name: Name,
    pub state: State,
    pub arguments: Range<usize>,
}

#[derive(Debug, Default)]
pub struct Line {
    pub arguments: Vec<OsString>,
    pub operands: Vec<Operand>,
    pub search_path: Vec<PathBuf>,
    /// The values of `-rpath` and `-rpath-link`.
    pub run_paths: Vec<OsString>,
    pub sysroot: PathBuf,
    pub output: PathBuf,
    pub is_relocatable: bool,
    pub is_shared: bool,
    pub has_version_script: bool,
    pub binds_functions_locally: bool,
    pub undefined: Vec<String>,
    pub wrapped: Vec<String>,
    /// Each `--defsym`: a symbol and its expression.
    pub defined: Vec<(String, String)>,
}

/// Splits an option into its name and any joined value.
fn split_option(argument: &[u8]) -> Option<(&[u8], Option<&[u8]>)> {
    let body = argument.strip_prefix(b"--").or(argument.strip_prefix(b"-"))?;
    let mut parts = body.splitn(2, |&byte| byte == b'=');
    let (name, value) = (parts.next()?, parts.next());
    let is_joined = !argument.starts_with(b"--")
        && body.len() > 1
        && b"lLuoT".contains(&body[0])
        && !takes_value(name);
    Some(if is_joined { (&body[..1], Some(&body[1..])) } else { (name, value) })
}

fn takes_value(name: &[u8]) -> bool {
    TAKE_A_VALUE.split(' ').any(|known| known.as_bytes() == name)
}

pub fn as_needed(libraries: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let start = ["--push-state", "--as-needed"].map(OsString::from);
    start.into_iter().chain(libraries).chain(["--pop-state".into()]).collect()
}

impl Operand {
    fn is_start_file(&self) -> bool {
        matches!(&self.name, Name::Path(path) if path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"crt")))
    }
}

impl Line {
    pub fn parse(arguments: Vec<OsString>) -> Self {
        let mut line = Self { output: "a.out".into(), ..Self::default() };
        let (mut state, mut saved, mut is_raw_data) = (State::default(), Vec::new(), false);
        let mut next = 0;
        while let Some(argument) = arguments.get(next) {
            let start = next;
            next += 1;
            let (name, mut value) =
                split_option(argument.as_bytes()).unwrap_or((b"", Some(argument.as_bytes())));
            if value.is_none() && takes_value(name) {
                value = arguments.get(next).map(|value| value.as_bytes());
                next += usize::from(value.is_some());
            }
            let value = OsStr::from_bytes(value.unwrap_or_default());
            let text = || value.to_string_lossy().into_owned();
            let mut add =
                |name| line.operands.push(Operand { name, state, arguments: start..next });
            match name {
                b"" if is_raw_data => {}
                b"" | b"T" | b"script" => add(Name::Path(value.into())),
                b"l" | b"library" => add(Name::Library(value.into())),
                b"L" | b"library-path" => line.search_path.push(value.into()),
                b"rpath" | b"rpath-link" => line.run_paths.push(value.into()),
                b"o" | b"output" => line.output = value.into(),
                b"sysroot" => line.sysroot = value.into(),
                b"b" | b"format" => is_raw_data = value == "binary",
                b"r" | b"i" | b"relocatable" | b"Ur" => line.is_relocatable = true,
                b"shared" | b"Bshareable" => line.is_shared = true,
                b"Bsymbolic" | b"Bsymbolic-functions" => line.binds_functions_locally = true,
                b"Bno-symbolic" => line.binds_functions_locally = false,
                b"u" | b"undefined" | b"require-defined" | b"e" | b"entry" => {
                    line.undefined.push(text())
                }
                b"version-script" => line.has_version_script = true,
                b"wrap" => line.wrapped.push(text()),
                b"defsym" => line.defined.extend(
                    text().split_once('=').map(|(a, b)| (a.trim().into(), b.trim().into())),
                ),
                b"whole-archive" | b"no-whole-archive" => {
                    state.whole_archive = name == b"whole-archive"
                }
                b"Bstatic" | b"static" | b"dn" | b"non_shared" => state.static_only = true,
                b"Bdynamic" | b"dy" | b"call_shared" => state.static_only = false,
                b"start-lib" | b"end-lib" => state.lazy = name == b"start-lib",
                b"start-group" | b"(" => state.group = Some(start),
                b"end-group" | b")" => state.group = None,
                b"push-state" => saved.push(state),
                b"pop-state" => {
                    state = State { group: state.group, ..saved.pop().unwrap_or(state) }
                }
                _ => {}
            }
        }
        Self { arguments, ..line }
    }

    /// Where a library can be added: after the program's own, and before those of C and C++.
    pub fn end_of_libraries(&self) -> usize {
        let is_runtime = |operand: &&Operand| matches!(&operand.name, Name::Library(name) if RUNTIMES.iter().any(|runtime| name == runtime));
        let last_own = self
            .operands
            .iter()
            .rposition(|operand| !is_runtime(&operand) && !operand.is_start_file());
        let next = self.operands.get(last_own.map_or(0, |index| index + 1));
        // A group cannot be opened inside another.
        next.map_or(self.arguments.len(), |operand| {
            operand.state.group.unwrap_or(operand.arguments.start)
        })
    }

    pub fn with_libraries(&self, libraries: Vec<OsString>) -> Vec<OsString> {
        let (before, after) = self.arguments.split_at(self.end_of_libraries());
        [before, &libraries, after].concat()
    }

    /// A failed link leaves no earlier program behind to be run by mistake.
    pub fn remove_output(&self) {
        if self.output.is_file() {
            // The error that brought us here matters more than this one would.
            let _ = std::fs::remove_file(&self.output);
        }
    }
}
