//! Without Enzyme's front end, clang ignores Enzyme's attributes and drops `static` registrations,
//! and the derivative is silently wrong. Before setup, such a compile must fail.

use crate::command_line::CommandLine;
use anyhow::Result;
use memchr::memmem;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The object records clang's arguments, so the list's name must not vary from run to run.
const LIST_DESCRIPTOR: i32 = 200;

/// What follows `enzyme` in the attributes, registrations and header that need the front end.
const NEED_THE_FRONT_END: [&str; 9] = [
    "inactive",
    "nofree",
    "function_like",
    "shouldrecompute",
    "elementwise_read",
    "sparse_accumulate",
    "allocation_like",
    "register_",
    "enzyme>",
];

pub struct Watch {
    headers: File,
    lists_system_headers: bool,
    reason: anyhow::Error,
}

/// The first name in a source file, outside comments, that needs the front end.
pub fn needing_name(text: &[u8]) -> Option<String> {
    memmem::find_iter(text, b"enzyme").find_map(|start| {
        let (before, after) = (&text[..start], &text[start + "enzyme".len()..]);
        let separator = ["_", "::", "/"]
            .into_iter()
            .find(|separator| after.starts_with(separator.as_bytes()))?;
        let name = NEED_THE_FRONT_END
            .into_iter()
            .find(|name| after[separator.len()..].starts_with(name.as_bytes()))?;
        let line = before.rsplit(|&byte| byte == b'\n').next()?;
        let in_comment = memmem::find(line, b"//").is_some()
            || memmem::rfind(before, b"/*") > memmem::rfind(before, b"*/");
        // Enzyme also has a marker by this name, which needs no front end.
        let is_marker = name == "nofree"
            && separator == "_"
            && !before.ends_with(b"__")
            && memmem::find(line, b"attribute").is_none();
        (!in_comment && !is_marker)
            .then(|| format!("enzyme{separator}{}", name.trim_end_matches(['>', '_'])))
    })
}

impl Watch {
    /// `reason` says why there is no front end.
    pub fn start(line: &CommandLine, reason: anyhow::Error) -> Result<Self> {
        let headers = enzyme_process::inheritable(&tempfile::tempfile()?, LIST_DESCRIPTOR)?;
        Ok(Self { headers, lists_system_headers: !line.omits_system_headers, reason })
    }

    fn list(&self) -> String {
        format!("/proc/self/fd/{}", self.headers.as_raw_fd())
    }

    /// These make clang list the headers that it reads.
    pub fn arguments(&self) -> Vec<OsString> {
        let mut arguments = vec!["-header-include-file".into(), self.list()];
        arguments.extend(self.lists_system_headers.then(|| "-sys-header-deps".into()));
        arguments.into_iter().flat_map(|argument| ["-Xclang".into(), argument.into()]).collect()
    }

    /// Fails, and takes back the outputs, if any file that was read needs the front end.
    pub fn finish(self, line: &CommandLine) -> Result<()> {
        let list = fs_err::read(self.list())?;
        let headers =
            list.split(|&byte| byte == b'\n').map(|path| Path::new(OsStr::from_bytes(path)));
        let files: std::collections::BTreeSet<_> =
            line.sources.iter().map(PathBuf::as_path).chain(headers).collect();
        for file in files
            .into_iter()
            .map(|file| line.working_directory.join(file))
            .filter(|file| file.is_file())
        {
            if let Some(name) = needing_name(&fs_err::read(&file)?) {
                line.outputs()
                    .iter()
                    .filter(|output| output.is_file())
                    .try_for_each(fs_err::remove_file)?;
                return Err(self.reason.context(format!("{} uses {name}", file.display())));
            }
        }
        Ok(())
    }
}
