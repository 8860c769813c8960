//! Builds and runs each program in `rust/src/bin`, in the dev and the release profile.
//!
//! A program checks its own derivatives. Its first comment may have the directives `refused`,
//! `stops` and `prints` of `cases.rs`, and `fast: yes` if it must need no windows.

use enzyme_tests::{Project, assert_in_order, directives, repository};
use libtest_mimic::{Arguments, Trial};
use std::fs;

/// One directory serves all, so that the dependencies are built once.
const TARGET: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/rust");

fn check(name: &str, case: &str, [profile, directory]: [&str; 2]) {
    let project = Project::new("");
    let build = format!(
        "cd \"$REPOSITORY/tests/rust\"; cargo enzyme build --locked --target-dir '{TARGET}' --profile {profile} --bin {name} --enzyme-explain"
    );
    let [refused, stops, prints, fast] =
        ["refused", "stops", "prints", "fast"].map(|name| directives(case, name));
    if !refused.is_empty() {
        return drop(project.refuse(&build, &refused));
    }
    let explanation = project.run_within(900, &build).stderr;
    assert_in_order(&explanation, &["enzyme: '", "cache"]);
    assert!(fast.is_empty() || !explanation.contains("in windows"), "{explanation}");
    // The C library's own cache of blocks would look like a leak.
    let run =
        format!("GLIBC_TUNABLES=glibc.malloc.tcache_count=0 '{TARGET}/enzyme/{directory}/{name}'");
    let outcome = if stops.is_empty() { project.run(&run) } else { project.refuse(&run, &stops) };
    assert_eq!(outcome.stdout.lines().collect::<Vec<_>>(), prints);
}

fn main() {
    let mut trials = Vec::new();
    for entry in fs::read_dir(repository().join("tests/rust/src/bin")).unwrap() {
        let path = entry.unwrap().path();
        let name: &str = path.file_stem().unwrap().display().to_string().leak();
        let case: &str = fs::read_to_string(&path).unwrap().leak();
        for profile in [["dev", "debug"], ["release", "release"]] {
            trials.push(Trial::test(format!("{name} {}", profile[0]), move || {
                check(name, case, profile);
                Ok(())
            }));
        }
    }
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
