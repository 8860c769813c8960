//! Gives each parser its sample, changed at random. The samples are also left for the fuzzer.

use enzyme_tests::{Project, parsers::PARSERS};
use fastrand::Rng;
use std::fs;
use std::path::Path;

fn changed(sample: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..random.usize(1..6) {
        let (at, from) = (random.usize(..=bytes.len()), random.usize(..sample.len()));
        let end = (at + random.usize(..8)).min(bytes.len());
        match random.usize(..8) {
            0 => bytes.truncate(at),
            1 => _ = bytes.drain(at..end),
            2 => _ = bytes.splice(at..at, sample[from..].iter().copied().take(random.usize(..20))),
            3 => bytes[at..end].fill(0xFF),
            _ => bytes[at..end].iter_mut().take(1).for_each(|byte| *byte = random.u8(..)),
        }
    }
    bytes
}

#[test]
fn each_parser_keeps_its_promise_for_any_bytes() {
    let project =
        Project::new("--- f.c\nint x; double g(double); double f(double y) { return g(x * y); }");
    project.run(
        "clang-22 -Xclang=-fembed-bitcode=all -c f.c -o clang.o; enzyme-cc -flto -c f.c -o lto.o",
    );
    for parser in PARSERS {
        let built = |name| fs::read(project.path(name)).unwrap();
        let sample = parser.sample.strip_prefix('<').map_or(parser.sample.into(), built);
        let corpus = Path::new(env!("CARGO_TARGET_TMPDIR")).join("corpus").join(parser.name);
        fs::create_dir_all(&corpus).unwrap();
        fs::write(corpus.join("sample"), &sample).unwrap();
        for seed in 0..5000 {
            let bytes = changed(&sample, &mut Rng::with_seed(seed));
            let outcome = std::panic::catch_unwind(|| (parser.check)(&bytes));
            assert!(outcome.is_ok(), "{}, seed {seed}: {}", parser.name, bytes.escape_ascii());
        }
    }
}
