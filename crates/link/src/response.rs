//! Response files, read as clang and the linkers read them.

use anyhow::{Result, ensure};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// Well under the kernel's limit on all arguments together.
const LONGEST_COMMAND_LINE: usize = 64 << 10;
const MOST_ARGUMENTS: usize = 10_000_000;

/// Replaces each `@file` with its words. One that cannot be read, or that includes itself, stays.
pub fn expand(arguments: &[OsString]) -> Result<Vec<OsString>> {
    let mut expanded = Vec::with_capacity(arguments.len());
    expand_into(&mut expanded, arguments.to_vec(), &mut Vec::new())?;
    Ok(expanded)
}

fn expand_into(
    expanded: &mut Vec<OsString>,
    arguments: Vec<OsString>,
    open: &mut Vec<PathBuf>,
) -> Result<()> {
    for argument in arguments {
        let file = argument
            .as_bytes()
            .strip_prefix(b"@")
            .and_then(|name| Path::new(OsStr::from_bytes(name)).canonicalize().ok());
        // Reading a pipe would take its contents from the tool that they are meant for.
        let file = file.filter(|file| file.is_file() && !open.contains(file));
        match file.and_then(|file| Some((std::fs::read(&file).ok()?, file))) {
            Some((text, file)) => {
                open.push(file);
                expand_into(expanded, words(&text), open)?;
                open.pop();
            }
            None => expanded.push(argument),
        }
        ensure!(
            expanded.len() <= MOST_ARGUMENTS,
            "the response files hold more than {MOST_ARGUMENTS} arguments"
        );
    }
    Ok(())
}

/// Unlike a shell's, a backslash escapes inside single quotes too, and empty words are dropped.
fn words(text: &[u8]) -> Vec<OsString> {
    let mut bytes = text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(text).iter().copied();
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

/// Writes `arguments` to `file`, and gives the one argument that stands for them.
pub fn write(arguments: &[OsString], file: &Path) -> Result<OsString> {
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
    fs_err::write(file, text)?;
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
