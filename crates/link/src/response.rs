//! Response files, read as clang and the linkers read them.

use anyhow::{Result, ensure};
use encoding_rs::{Encoding, UTF_8};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// Well under the kernel's limit on all arguments together.
const LONGEST_COMMAND_LINE: usize = 64 << 10;
const MOST_ARGUMENTS: usize = 10_000_000;
const MOST_FILES: usize = 100_000;
const DEEPEST_NESTING: usize = 1000;

/// Replaces each `@file` with its words. One that cannot be read, or that includes itself, stays.
pub fn expand(arguments: &[OsString]) -> Result<Vec<OsString>> {
    let mut expansion = Expansion::default();
    expansion.add(arguments.to_vec())?;
    Ok(expansion.arguments)
}

#[derive(Default)]
struct Expansion {
    arguments: Vec<OsString>,
    open: Vec<PathBuf>,
    files_read: usize,
}

impl Expansion {
    fn add(&mut self, arguments: Vec<OsString>) -> Result<()> {
        ensure!(
            self.open.len() <= DEEPEST_NESTING,
            "response files nest more than {DEEPEST_NESTING} deep"
        );
        ensure!(self.files_read <= MOST_FILES, "more than {MOST_FILES} response files are named");
        for argument in arguments {
            let file = argument
                .as_bytes()
                .strip_prefix(b"@")
                .and_then(|name| Path::new(OsStr::from_bytes(name)).canonicalize().ok());
            // Reading a pipe would take its contents from the tool that they are meant for.
            let file = file.filter(|file| file.is_file() && !self.open.contains(file));
            match file.and_then(|file| Some((std::fs::read(&file).ok()?, file))) {
                Some((text, file)) => {
                    self.open.push(file);
                    self.files_read += 1;
                    self.add(words(&text))?;
                    self.open.pop();
                }
                None => self.arguments.push(argument),
            }
            ensure!(
                self.arguments.len() <= MOST_ARGUMENTS,
                "the response files hold more than {MOST_ARGUMENTS} arguments"
            );
        }
        Ok(())
    }
}

/// Unlike a shell's, a backslash escapes inside single quotes too, and empty words are dropped.
pub fn words(text: &[u8]) -> Vec<OsString> {
    let decoded = Encoding::for_bom(text).map(|(encoding, mark)| match encoding == UTF_8 {
        true => text[mark..].to_vec(),
        false => encoding.decode(text).0.into_owned().into_bytes(),
    });
    let mut bytes = decoded.as_deref().unwrap_or(text).iter().copied();
    let (mut words, mut word, mut quote) = (Vec::new(), Vec::new(), None);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => word.push(bytes.next().unwrap_or(byte)),
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => quote = Some(byte),
            b' ' | b'\t' | b'\r' | b'\n' if quote.is_none() => {
                words.push(std::mem::take(&mut word))
            }
            _ => word.push(byte),
        }
    }
    words.push(word);
    words.into_iter().filter(|word| !word.is_empty()).map(OsString::from_vec).collect()
}

pub fn is_too_long(arguments: &[OsString]) -> bool {
    arguments.iter().map(|argument| argument.len() + 1).sum::<usize>() > LONGEST_COMMAND_LINE
}

/// The inverse of [`words`].
pub fn text(arguments: &[OsString]) -> Vec<u8> {
    let mut text = Vec::new();
    for argument in arguments {
        for &byte in argument.as_bytes() {
            if !byte.is_ascii_alphanumeric() {
                text.push(b'\\');
            }
            text.push(byte);
        }
        text.push(b'\n');
    }
    text
}

/// Writes `arguments` to `file`, and gives the one argument that stands for them.
pub fn write(arguments: &[OsString], file: &Path) -> Result<OsString> {
    fs_err::write(file, text(arguments))?;
    Ok([OsStr::new("@"), file.as_os_str()].into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_survive_a_response_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let arguments: Vec<_> = (1..=255u8)
            .map(|byte| OsString::from_vec(vec![b'a', byte, byte, b'z', byte]))
            .collect();
        assert_eq!(expand(&[write(&arguments, file.path()).unwrap()]).unwrap(), arguments);
    }

    #[test]
    fn quoting_follows_clang() {
        assert_eq!(words(b"\xEF\xBB\xBF-Da='b\\'c d'\r\n\"\" e\\ f"), ["-Da=b'c d", "e f"]);
    }
}
