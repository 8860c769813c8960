//! Builds random multi-file programs, and compares reverse mode, forward mode and finite
//! differences. `GENERATED=FIRST..END` chooses other seeds than the few that run by default.

mod arrays;
mod counters;
mod gotos;
mod jumps;
mod program;

use enzyme_tests::Project;
use libtest_mimic::{Arguments, Trial};

const BUILDS: [&str; 6] =
    ["-O0", "-O0 -g", "-O1", "-O2", "-O3 -march=native -g", "-O2 -g --enzyme-llvm=19"];

/// Each generator, with seeds whose programs meet faults of Enzyme that the first 12 miss.
type Generator = (&'static str, fn(u64) -> program::Program, &'static [u64]);
const GENERATORS: [Generator; 6] = [
    ("counters", counters::generate, &[37, 108, 248, 298, 389]),
    ("failures", counters::generate_with_failures, &[]),
    ("gotos", gotos::generate, &[13, 25, 36]),
    ("seed", program::generate, &[45, 47, 88, 95, 147, 184, 185, 550, 1351, 2356]),
    ("arrays", arrays::generate, &[5105, 5123]),
    (
        "jumps",
        jumps::generate,
        &[81, 86, 107, 128, 221, 235, 299, 305, 469, 621, 802, 1218, 2212, 2334],
    ),
];

fn check(seed: u64, program: program::Program) {
    let (project, flags) = (Project::new(&program.files), BUILDS[seed as usize % BUILDS.len()]);
    let outcome = project.attempt(&format!(
        "{} {flags} {} -lm -o case; ulimit -t 5; ./case",
        program.compiler, program.sources
    ));
    assert_eq!(
        outcome.code,
        Some(0),
        "{flags}\n{}{}\n{}",
        outcome.stdout,
        outcome.stderr,
        program.files
    );
}

/// Enzyme numbers the ways into a join by their addresses, and these programs have many.
fn check_repeatable(seed: u64) {
    Project::new(&jumps::generate(seed).files).run(
        "for width in 1 9 30 70 120 200; do
          here=$(printf %0${width}d 0); mkdir $here; cp main.c check.h $here
          (cd $here; ENZYME_CACHE_DIR=$PWD/cache enzyme-cc -w -O2 main.c -lm); cmp 0/a.out $here/a.out
        done",
    );
}

fn main() {
    let chosen = std::env::var("GENERATED").ok().map(|range| {
        let (first, end) = range.split_once("..").expect("GENERATED is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let mut trials = Vec::new();
    for (name, generate, hard) in GENERATORS {
        let hard = hard.iter().copied().filter(|_| chosen.is_none());
        trials.extend(chosen.clone().unwrap_or(0..12).chain(hard).map(|seed| {
            Trial::test(format!("{name} {seed}"), move || {
                check(seed, generate(seed));
                Ok(())
            })
        }));
    }
    trials.push(Trial::test("the same bytes in any directory", || {
        check_repeatable(621);
        Ok(())
    }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
