//! Our own options: `--enzyme-NAME[=VALUE]`, on a command line or in `ENZYME_FLAGS`.

use crate::export::Place;
use anyhow::{Context, Result, bail};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::time::Duration;

pub const VARIABLE: &str = "ENZYME_FLAGS";
const PREFIX: &str = "--enzyme-";
const NAMES: &str = "cache-size, explain, export-bitcode, linker, llvm, memory-limit, post-passes, save-temps, time-limit, verify-post-passes";

#[derive(Debug)]
pub struct Options {
    pub llvm: Option<PathBuf>,
    pub linker: Option<PathBuf>,
    /// Set by the compiler wrapper when the driver's own temporary objects are on the line.
    pub after_compiling: bool,
    pub explain: bool,
    pub export_bitcode: Option<Place>,
    pub save_temps: Option<PathBuf>,
    pub post_passes: Option<String>,
    pub verify_post_passes: bool,
    pub time_limit: Duration,
    pub memory_limit: u64,
    pub cache_size: u64,
    given: Vec<OsString>,
}

pub fn is_ours(argument: &OsStr) -> bool {
    argument.as_bytes().starts_with(PREFIX.as_bytes())
}

fn parse_bytes(text: &str) -> Option<u64> {
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power =
        ["", "K", "M", "G", "T"].iter().position(|known| unit.eq_ignore_ascii_case(known))?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}

impl Default for Options {
    fn default() -> Self {
        Self {
            llvm: None,
            linker: None,
            after_compiling: false,
            explain: false,
            export_bitcode: None,
            save_temps: None,
            post_passes: None,
            verify_post_passes: true,
            time_limit: Duration::from_secs(300),
            memory_limit: 8 << 30,
            cache_size: 2 << 30,
            given: Vec::new(),
        }
    }
}

impl Options {
    /// The inverse of [`Self::to_variable`].
    pub fn from_variable(flags: &OsStr) -> Result<Self> {
        let mut options = Self::default();
        let words = shlex::bytes::split(flags.as_bytes())
            .with_context(|| format!("{VARIABLE} has an unclosed quote"))?;
        for word in words {
            options.set(OsString::from_vec(word)).with_context(|| format!("in {VARIABLE}"))?;
        }
        Ok(options)
    }

    pub fn from_environment() -> Result<Self> {
        Self::from_variable(&std::env::var_os(VARIABLE).unwrap_or_default())
    }

    /// Reads the environment, then takes our options out of `arguments` and its response files.
    pub fn take(arguments: &mut Vec<OsString>) -> Result<Self> {
        let mut options = Self::from_environment()?;
        let (ours, others): (Vec<_>, _) =
            crate::response::expand(arguments)?.into_iter().partition(|argument| is_ours(argument));
        if !ours.is_empty() {
            *arguments = others;
        }
        ours.into_iter().try_for_each(|argument| options.set(argument))?;
        Ok(options)
    }

    pub fn set(&mut self, argument: OsString) -> Result<()> {
        let shown = argument.display();
        let mut parts = argument
            .as_bytes()
            .strip_prefix(PREFIX.as_bytes())
            .unwrap_or_default()
            .splitn(2, |&byte| byte == b'=');
        let (name, value) =
            (parts.next().unwrap_or_default(), parts.next().filter(|value| !value.is_empty()));
        let text = value.map(String::from_utf8_lossy).unwrap_or_default();
        let needs = |what: &str| format!("{shown} needs {what}");
        let path = || {
            value
                .map(|value| PathBuf::from(OsStr::from_bytes(value)))
                .with_context(|| needs("=PATH"))
        };
        let bytes = || parse_bytes(&text).with_context(|| needs("a size, such as =500M or =4G"));
        let switch = || match text.to_lowercase().as_str() {
            "" | "on" | "true" | "yes" | "1" => Ok(true),
            "off" | "false" | "no" | "0" => Ok(false),
            _ => bail!(needs("=on or =off")),
        };
        match name {
            b"llvm" => self.llvm = Some(path()?),
            b"linker" => self.linker = Some(path()?),
            b"after-compiling" => self.after_compiling = switch()?,
            b"explain" => self.explain = switch()?,
            b"export-bitcode" if text == "beside" => self.export_bitcode = Some(Place::Beside),
            b"export-bitcode" => {
                self.export_bitcode = switch()
                    .ok()
                    .with_context(|| needs("=on, =off or =beside"))?
                    .then_some(Place::Inside)
            }
            b"save-temps" => self.save_temps = Some(path()?),
            b"post-passes" => {
                self.post_passes =
                    Some(value.map(|_| text.to_string()).with_context(|| needs("=PIPELINE"))?)
            }
            b"verify-post-passes" => self.verify_post_passes = switch()?,
            b"time-limit" => {
                let seconds = text.parse().ok().filter(|&seconds| seconds > 0.0);
                let limit = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                self.time_limit = limit.with_context(|| needs("=SECONDS"))?;
            }
            b"memory-limit" => self.memory_limit = bytes()?,
            b"cache-size" => self.cache_size = bytes()?,
            _ => bail!("unknown option {shown}; {PREFIX} is followed by one of {NAMES}"),
        }
        self.given.push(argument);
        Ok(())
    }

    /// The value of [`VARIABLE`] that gives a child these options.
    pub fn to_variable(&self) -> Result<OsString> {
        Ok(OsString::from_vec(shlex::bytes::try_join(
            self.given.iter().map(|word| word.as_bytes()),
        )?))
    }
}
