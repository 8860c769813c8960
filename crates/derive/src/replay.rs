//! Compiles IR with the `clang -cc1` arguments that its unit was compiled with.

use anyhow::Result;
use enzyme_toolchain::{Language, Llvm};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

/// Arguments about the source and side files of the first compile. Each takes a value.
const DROPPED_WITH_VALUE: &[&str] = &[
    "-load",
    "-dependency-file",
    "-dependency-dot",
    "-MT",
    "-header-include-file",
    "-include",
    "-include-pch",
    "-imacros",
    "-isystem",
    "-idirafter",
    "-iquote",
    "-internal-isystem",
    "-internal-externc-isystem",
    "-I",
    "-D",
    "-U",
    "-main-file-name",
    "-stack-usage-file",
    "-opt-record-file",
    "-serialize-diagnostic-file",
    "-diagnostic-log-file",
    "-ivfsoverlay",
    "-vfsoverlay",
    "-resource-dir",
    "-dumpdir",
    // The first compile's .dwo would not match, so the debug information stays in the object.
    "-split-dwarf-file",
    "-split-dwarf-output",
];

const DROPPED_PREFIXES: &[&str] = &[
    "-fembed-bitcode",
    "-ftime-trace",
    "-ftime-report",
    "-stats-file=",
    "-fmodule-",
    "-fprebuilt-",
    "-R",
    "-no-integrated-as",
    "-fsanitize-ignorelist=",
    "-fsanitize-system-ignorelist=",
    "-fprofile-list=",
    "-fdebug-compilation-dir=",
    "-fcoverage-compilation-dir=",
    "-fdebug-prefix-map=",
    "-fmacro-prefix-map=",
    "-fcoverage-prefix-map=",
    "-object-file-name=",
    "-fcolor-diagnostics",
    "-fmessage-length=",
    "-sys-header-deps",
    "-module-file-deps",
    "-MP",
];

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Replay {
    arguments: Vec<OsString>,
}

/// The recorded arguments that matter to a later compile, which hold none of this machine's paths.
pub fn portable_command(recorded: &[u8]) -> Vec<u8> {
    [Replay::new(recorded).fingerprint(), vec![0]].concat()
}

impl Replay {
    pub fn new(recorded: &[u8]) -> Self {
        let mut words = recorded.strip_suffix(b"\0").unwrap_or(recorded).split(|&byte| byte == 0);
        let mut arguments = Vec::new();
        while let Some(word) = words.next() {
            if DROPPED_WITH_VALUE.iter().any(|name| name.as_bytes() == word) {
                words.next();
            } else if word == b"-S" {
                // The first compile went through an assembly file.
                arguments.push("-emit-obj".into());
            } else if !DROPPED_PREFIXES.iter().any(|prefix| word.starts_with(prefix.as_bytes())) {
                arguments.push(OsStr::from_bytes(word).to_owned());
            }
        }
        Self { arguments }
    }

    /// The same instrumentation for a derivative, if the unit has any that derivatives get.
    /// Coverage is left out, since it counts the lines of the user's own files.
    pub fn sanitizers_only(self) -> Option<Self> {
        let mut arguments = Vec::new();
        for (index, argument) in self.arguments.iter().enumerate() {
            if argument == "-triple" || argument == "-mllvm" {
                arguments.extend(self.arguments.iter().skip(index).take(2).cloned());
            } else if [b"-fsanitize".as_slice(), b"-fno-sanitize"]
                .iter()
                .any(|prefix| argument.as_bytes().starts_with(prefix))
            {
                arguments.push(argument.clone());
            }
        }
        let instruments =
            arguments.iter().any(|argument| argument.as_bytes().starts_with(b"-fsanitize="));
        let fixed = ["-cc1", "-emit-obj", "-O1", "-mrelocation-model", "pic", "-pic-level", "2"];
        instruments.then(|| Self {
            arguments: fixed.into_iter().map(OsString::from).chain(arguments).collect(),
        })
    }

    pub fn fingerprint(&self) -> Vec<u8> {
        self.arguments.join(OsStr::new("\0")).into_encoded_bytes()
    }

    pub fn compile(&self, llvm: &Llvm, bitcode: &[u8], scratch: &Path) -> Result<Vec<u8>> {
        let directory = tempfile::tempdir_in(scratch)?;
        let (input, output) = (directory.path().join("unit.bc"), directory.path().join("unit.o"));
        fs_err::write(&input, bitcode)?;
        let mut clang = Command::new(llvm.compiler(Language::C));
        clang.args(&self.arguments).args(["-w", "-x", "ir"]).arg(&input).arg("-o").arg(&output);
        enzyme_process::check(enzyme_process::die_with_parent(&mut clang))?;
        Ok(fs_err::read(output)?)
    }
}
