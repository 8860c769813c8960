//! What each of our parsers must do with any bytes. The seeded tests and the fuzzer share this.

use enzyme_derive::{UnitId, names, portable_command};
use enzyme_link::bitcode::Bitcode;
use enzyme_link::line::{Line, Name};
use enzyme_link::object::Object;
use enzyme_link::options::Options;
use enzyme_link::{response, script::Script, with_bitcode_claimed};
use enzyme_wrappers::{before_setup, command_line::CommandLine, rust::line::RustLine};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

pub struct Parser {
    pub name: &'static str,
    /// Typical input, or `<FILE` for a file that the test builds.
    pub sample: &'static str,
    pub check: fn(&[u8]),
}

pub const PARSERS: [Parser; 11] = [
    Parser { name: "bitcode", sample: "<lto.o", check: bitcode },
    Parser { name: "object", sample: "<clang.o", check: object },
    Parser {
        name: "response",
        sample: "\u{feff}-Da='b\\'c d'\r\n\"\" e\\ f @g",
        check: response_file,
    },
    Parser {
        name: "script",
        sample: "/* c */ OUTPUT_FORMAT(elf) GROUP ( \"a b.o\", -lm AS_NEEDED ( /c.so ) ); SECTIONS { }",
        check: script,
    },
    Parser {
        name: "link-line",
        sample: "-o a crt1.o --start-group -l m -Bstatic -lc --end-group --push-state -T s --pop-state --defsym=a=b -b binary d -l c",
        check: link_line,
    },
    Parser {
        name: "clang-line",
        sample: "-c -x c a -x none b.cu -o c.o -MF d -fuse-ld=lld --target=spirv64 -working-directory w -flto -- -e.c",
        check: clang_line,
    },
    Parser {
        name: "rustc-line",
        sample: "--crate-name a -C extra-filename=-1 -Clto --emit=link,dep-info=d --extern b=c --out-dir e",
        check: rustc_line,
    },
    Parser {
        name: "options",
        sample: "--enzyme-cache-size=99999T --enzyme-time-limit=1e18 --enzyme-explain=off --enzyme-llvm=a'b --enzyme-export-bitcode=beside",
        check: options,
    },
    Parser {
        name: "recorded-command",
        sample: "-cc1\0-S\0-I\0a\0-O2\0-fdebug-prefix-map=a=b\0-include\0c\0",
        check: recorded_command,
    },
    Parser {
        name: "symbol",
        sample: "_ZN4core3fmt5write17h0123456789abcdefE.in.a_0.copy _RNvCs1_1a1b _QMrodFheatPstep _FortranAMaxvalReal8 _ZL10enzyme_dup",
        check: symbol,
    },
    Parser {
        name: "source",
        sample: "/* enzyme_inactive */ // enzyme::nofree\n__attribute__((enzyme_nofree)) <enzyme/enzyme>",
        check: source,
    },
];

fn words(bytes: &[u8]) -> Vec<OsString> {
    bytes.split(|&byte| byte == b' ').map(|word| OsString::from_vec(word.into())).collect()
}

fn bitcode(bytes: &[u8]) {
    let modules = Bitcode::split(bytes);
    assert!(modules.iter().map(|module| module.bytes.len()).sum::<usize>() <= bytes.len());
    for module in modules {
        let again = Bitcode::split(module.bytes);
        assert_eq!((again.len(), again[0].llvm_major()), (1, module.llvm_major()));
        assert_eq!(again[0].source_file(), module.source_file());
        assert_eq!(again[0].symbols().count(), module.symbols().count());
    }
}

/// Claiming an object's bitcode does not blow it up.
fn object(bytes: &[u8]) {
    let claimed = with_bitcode_claimed(bytes).unwrap_or(bytes.into());
    assert!(Object::symbols_in(&claimed).len() <= claimed.len());
    assert!(claimed.len() <= 2 * bytes.len() + (1 << 20));
}

fn response_file(bytes: &[u8]) {
    // Only at the very start is this a byte order mark.
    let words = [vec!["first".into()], response::words(bytes)].concat();
    assert_eq!(response::words(&response::text(&words)), words);
}

fn script(bytes: &[u8]) {
    let count = |text: &[u8]| Script::parse(text).inputs.len();
    assert_eq!(count(&[b"/* ( */ INPUT(a)", bytes].concat()), count(bytes) + 1);
}

fn link_line(bytes: &[u8]) {
    let line = Line::parse(words(bytes));
    assert_eq!(line.with_libraries(vec!["-lm".into()]).len(), line.arguments.len() + 1);
    for operand in &line.operands {
        let name = match &operand.name {
            Name::Path(path) => path.as_os_str(),
            Name::Library(name) => name,
        };
        let last = line.arguments[operand.arguments.clone()].last().unwrap();
        assert!(last.as_bytes().ends_with(name.as_bytes()), "{operand:?}");
    }
}

fn clang_line(bytes: &[u8]) {
    let (words, line) = (words(bytes), CommandLine::parse(&words(bytes)));
    assert!(line.sources.iter().all(|source| words.iter().any(|word| word == source)));
    assert!(line.outputs().len() <= line.sources.len() + 1);
}

fn rustc_line(bytes: &[u8]) {
    // That would name a file to read.
    let given = words(bytes).into_iter().filter(|word| !word.as_bytes().starts_with(b"@"));
    let given: Vec<_> = given.chain(["x", "-Clto=off"].map(OsString::from)).collect();
    let line = RustLine::parse(&given).unwrap();
    assert!(!line.is_on("lto") && line.dependencies().count() < given.len());
    assert!(
        line.output("lib", ".a").is_none_or(|path| path.as_os_str().as_bytes().ends_with(b".a"))
    );
}

/// What was accepted reaches a child as it was.
fn options(bytes: &[u8]) {
    let mut options = Options::default();
    words(bytes).into_iter().for_each(|word| _ = options.set(word));
    if let Ok(variable) = options.to_variable() {
        assert_eq!(
            format!("{:?}", Options::from_variable(&variable).unwrap()),
            format!("{options:?}")
        );
    }
}

fn recorded_command(bytes: &[u8]) {
    let portable = portable_command(bytes);
    assert_eq!(portable_command(&portable), portable);
}

fn symbol(bytes: &[u8]) {
    for symbol in String::from_utf8_lossy(bytes).split(' ') {
        let unit = UnitId::new(symbol, 1);
        let qualified = names::qualified(symbol, &unit);
        assert_eq!(names::split_qualified(&qualified), Some((symbol, unit)));
        assert!(
            names::marker(symbol).is_none_or(|marker| names::readable(symbol).contains(marker))
        );
    }
}

fn source(bytes: &[u8]) {
    assert!(before_setup::needing_name(&[bytes, b"*/\n[[enzyme::inactive]]"].concat()).is_some());
}
