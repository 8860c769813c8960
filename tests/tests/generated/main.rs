//! Builds random multi-file programs, and compares reverse mode, forward mode and finite
//! differences. `GENERATED=FIRST..END` chooses other seeds than the few that run by default.

mod program;

use enzyme_tests::Project;
use libtest_mimic::{Arguments, Trial};

const BUILDS: [&str; 5] = ["-O0", "-O0 -g", "-O1", "-O2", "-O3 -march=native -g"];

fn check(seed: u64) {
    let program = program::generate(seed);
    let (project, flags) = (Project::new(&program.files), BUILDS[seed as usize % BUILDS.len()]);
    let outcome = project
        .attempt(&format!("{} {flags} {} -lm -o case; ./case", program.compiler, program.sources));
    assert_eq!(
        outcome.code,
        Some(0),
        "{flags}\n{}{}\n{}",
        outcome.stdout,
        outcome.stderr,
        program.files
    );
}

fn main() {
    let range = std::env::var("GENERATED").unwrap_or_else(|_| "0..40".into());
    let (first, end) = range.split_once("..").expect("GENERATED is FIRST..END");
    let trial = |seed| {
        Trial::test(format!("seed {seed}"), move || {
            check(seed);
            Ok(())
        })
    };
    libtest_mimic::run(
        &Arguments::from_args(),
        (first.parse().unwrap()..end.parse().unwrap()).map(trial).collect(),
    )
    .exit();
}
