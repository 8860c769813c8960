//! Builds random multi-file programs, and compares reverse mode, forward mode and finite
//! differences. `GENERATED=FIRST..END` chooses other seeds than the few that run by default.

mod arrays;
mod program;

use enzyme_tests::Project;
use libtest_mimic::{Arguments, Trial};

const BUILDS: [&str; 5] = ["-O0", "-O0 -g", "-O1", "-O2", "-O3 -march=native -g"];

/// Seeds whose programs meet faults of Enzyme that the first 40 miss.
const HARD_SEEDS: [u64; 10] = [45, 47, 88, 95, 147, 184, 185, 550, 1351, 2356];

fn check(seed: u64, program: program::Program) {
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
    let seeds: Vec<u64> = match std::env::var("GENERATED") {
        Ok(range) => {
            let (first, end) = range.split_once("..").expect("GENERATED is FIRST..END");
            (first.parse().unwrap()..end.parse().unwrap()).collect()
        }
        Err(_) => (0..40).chain(HARD_SEEDS).collect(),
    };
    let mut trials = Vec::new();
    for (name, generate) in
        [("seed", program::generate as fn(_) -> _), ("arrays", arrays::generate)]
    {
        trials.extend(seeds.iter().map(|&seed| {
            Trial::test(format!("{name} {seed}"), move || {
                check(seed, generate(seed));
                Ok(())
            })
        }));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
