//! The inputs that a linker script names. Everything else in a script is the linker's business.

use crate::line::Name;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

#[derive(Default)]
pub struct Script {
    pub inputs: Vec<Name>,
    /// Whether the script does more than name inputs.
    pub has_other_commands: bool,
}

fn tokens(mut text: &[u8]) -> Vec<&[u8]> {
    let mut tokens = Vec::new();
    let is_separator = |byte: &u8| byte.is_ascii_whitespace() || b"(),;".contains(byte);
    while let Some(first) = text.first() {
        let until = |start: usize, end: &[u8]| {
            memchr::memmem::find(&text[start..], end).map_or(text.len(), |at| start + at)
        };
        let (token, length) = match first {
            b'/' if text.starts_with(b"/*") => (None, until(2, b"*/") + 2),
            b'"' => (Some(&text[1..until(1, b"\"")]), until(1, b"\"") + 1),
            b'(' | b')' => (Some(&text[..1]), 1),
            _ if is_separator(first) => (None, 1),
            _ => {
                let length = text.iter().position(is_separator).unwrap_or(text.len());
                (Some(&text[..length]), length)
            }
        };
        tokens.extend(token);
        text = text.get(length..).unwrap_or_default();
    }
    tokens
}

impl Script {
    pub fn parse(text: &[u8]) -> Self {
        let (mut script, mut depth, mut lists_inputs) = (Self::default(), 0usize, false);
        for token in tokens(text) {
            match token {
                b"(" => depth += 1,
                b")" => {
                    depth = depth.saturating_sub(1);
                    lists_inputs &= depth > 0;
                }
                _ if depth == 0 => {
                    lists_inputs = matches!(token, b"INPUT" | b"GROUP");
                    script.has_other_commands |= !lists_inputs && token != b"OUTPUT_FORMAT";
                }
                b"AS_NEEDED" => {}
                _ if lists_inputs => script.inputs.push(match token.strip_prefix(b"-l") {
                    Some(library) => Name::Library(OsStr::from_bytes(library).into()),
                    None => Name::Path(OsStr::from_bytes(token).into()),
                }),
                _ => {}
            }
        }
        script
    }
}
