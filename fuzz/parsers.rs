//! Fuzzes the parser that the variable `PARSER` names. `cargo xtask fuzz` runs this for each.
#![no_main]

use enzyme_tests::parsers::{PARSERS, Parser};
use std::sync::LazyLock;

static CHOSEN: LazyLock<Parser> = LazyLock::new(|| {
    let name = std::env::var("PARSER").expect("PARSER names a parser");
    PARSERS.into_iter().find(|parser| parser.name == name).expect("PARSER names a parser")
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| (CHOSEN.check)(bytes));
