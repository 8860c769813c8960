//! Reads the command line that cargo gives rustc or rustdoc. It is only ever added to.

use anyhow::Result;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const WITH_VALUE: [&str; 8] = [
    "-C",
    "--codegen",
    "--crate-name",
    "--crate-type",
    "--emit",
    "--extern",
    "--out-dir",
    "--print",
];

#[derive(Default)]
pub struct RustLine {
    /// Each option with its value. `-Cname=value` counts as an option called `name`.
    options: Vec<(Vec<u8>, OsString)>,
}

fn split(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    let mut parts = text.splitn(2, |&byte| byte == b'=');
    (parts.next().unwrap_or_default(), parts.next())
}

impl RustLine {
    pub fn parse(arguments: &[OsString]) -> Result<Self> {
        let mut words = Vec::new();
        for argument in arguments {
            match argument.as_bytes().strip_prefix(b"@") {
                Some(file) => {
                    let text = fs_err::read_to_string(OsStr::from_bytes(file))?;
                    words.extend(text.lines().map(|line| line.as_bytes().to_vec()));
                }
                None => words.push(argument.as_bytes().to_vec()),
            }
        }
        let (mut line, mut words) = (Self::default(), words.iter());
        while let Some(word) = words.next() {
            let (mut name, mut value) = match word.strip_prefix(b"-C") {
                Some(joined) if !joined.is_empty() => (&word[..2], Some(joined)),
                _ => split(word),
            };
            if value.is_none() && WITH_VALUE.iter().any(|known| known.as_bytes() == name) {
                value = words.next().map(Vec::as_slice);
            }
            if name == b"-C" || name == b"--codegen" {
                (name, value) = split(value.unwrap_or_default());
            }
            line.options.push((name.to_vec(), OsStr::from_bytes(value.unwrap_or_default()).into()));
        }
        Ok(line)
    }

    fn all(&self, name: &str) -> impl Iterator<Item = &OsStr> {
        let options = self.options.iter().filter(move |(given, _)| given == name.as_bytes());
        options.map(|(_, value)| value.as_os_str())
    }

    /// The value that counts, which is the last.
    pub fn value(&self, name: &str) -> Option<&OsStr> {
        self.all(name).last()
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.value(name).is_some_and(|value| {
            !["off", "no", "n", "false", "0", "none"].iter().any(|off| value == *off)
        })
    }

    /// Whether `item` is in the comma-separated values of an option.
    pub fn lists(&self, name: &str, item: &str) -> bool {
        let mut items =
            self.all(name).flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
        items.any(|given| split(given).0 == item.as_bytes())
    }

    /// The files of the crates that this one uses directly.
    pub fn dependencies(&self) -> impl Iterator<Item = &Path> {
        self.all("--extern")
            .filter_map(|value| Some(Path::new(OsStr::from_bytes(split(value.as_bytes()).1?))))
    }

    /// Where rustc puts the output whose name has this prefix and suffix.
    pub fn output(&self, prefix: &str, suffix: &str) -> Option<PathBuf> {
        let extra = self.value("extra-filename").unwrap_or_default();
        let name: OsString = [prefix.as_ref(), self.value("--crate-name")?, extra, suffix.as_ref()]
            .into_iter()
            .collect();
        Some(Path::new(self.value("--out-dir")?).join(name))
    }
}
