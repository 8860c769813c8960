//! Builds and runs each program in `cases/` the way a Makefile would.
//!
//! A case is a description, directives, and files that each start with `--- NAME`. The program
//! checks its own derivatives. Each directive may repeat:
//!
//! - `build: FLAGS` is one way to build it. Without any: `-O0 -g`, `-O0` and `-O2`.
//!   The last is repeated with LLVM 19, except for Fortran or after `not with LLVM 19: REASON`.
//! - `flags: FLAGS` are added to each of those, and `libraries: FLAGS` to the link.
//! - `refused: TEXT` is in the link's error, and `warns: TEXT` in its warnings.
//! - `stops: TEXT` is in the message with which the program stops.
//! - `prints: LINE` is the next line of the program's output.

use enzyme_tests::{Project, assert_in_order, directives, repository};
use libtest_mimic::{Arguments, Trial};
use std::fs;

const DEFAULT_BUILDS: [&str; 3] = ["-O0 -g", "-O0", "-O2"];

fn check(case: &str, build: &str) {
    let project = Project::new(case);
    let flags = format!("{build} {}", directives(case, "flags").join(" "));
    let mut sources: Vec<_> = case
        .lines()
        .filter_map(|line| line.strip_prefix("--- "))
        .filter(|name| !name.ends_with(".h"))
        .collect();
    let driver = |files: &[&str]| {
        let has = |suffix| files.iter().any(|file| file.ends_with(suffix));
        if has("90") {
            "enzyme-fc"
        } else if has(".cpp") {
            "enzyme-c++"
        } else {
            "enzyme-cc"
        }
    };
    if driver(&sources) == "enzyme-fc" {
        sources.insert(0, "checks.f90");
    }
    for source in &sources {
        // A file named plain*.c stands for a library that was built without our wrappers.
        let compiler = if source.starts_with("plain") {
            "gcc".into()
        } else {
            format!("{} {flags}", driver(&[source]))
        };
        project.run(&format!("{compiler} -c {source} -o {source}.o"));
    }
    let libraries = directives(case, "libraries").join(" ");
    let link =
        format!("{} {flags} {}.o {libraries} -lm -o case", driver(&sources), sources.join(".o "));
    let [refused, warns, stops, prints] =
        ["refused", "warns", "stops", "prints"].map(|name| directives(case, name));
    if !refused.is_empty() {
        project.refuse(&link, &refused);
        return assert!(!project.path("case").exists());
    }
    let warnings = project.run(&link).stderr;
    assert_eq!(warnings.is_empty(), warns.is_empty(), "{warnings}");
    assert_in_order(&warnings, &warns);
    let outcome =
        if stops.is_empty() { project.run("./case") } else { project.refuse("./case", &stops) };
    assert_eq!(outcome.stdout.lines().collect::<Vec<_>>(), prints);
}

fn main() {
    let children = |directory| fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let root = repository().join("tests/cases");
    let mut trials = Vec::new();
    for path in children(root.clone()).flat_map(children) {
        let case: &str = fs::read_to_string(&path).unwrap().leak();
        let builds = Some(directives(case, "build")).filter(|builds| !builds.is_empty());
        let mut builds: Vec<String> =
            builds.unwrap_or(DEFAULT_BUILDS.into()).into_iter().map(Into::into).collect();
        if !path.starts_with(root.join("fortran"))
            && directives(case, "not with LLVM 19").is_empty()
        {
            builds.push(format!("{} --enzyme-llvm=19", builds[builds.len() - 1]));
        }
        for build in builds {
            let name = format!(
                "{} {build}",
                path.strip_prefix(&root).unwrap().with_extension("").display()
            );
            trials.push(Trial::test(name, move || {
                check(case, &build);
                Ok(())
            }));
        }
    }
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
