//! `cargo enzyme`, on a workspace with each kind of target.

use enzyme_tests::{Project, assert_in_order, repository};

const WORKSPACE: &str = r#"
--- Cargo.toml
[workspace]
resolver = "3"
members = ["app", "curve", "exported"]
default-members = ["app", "curve"]
--- curve/Cargo.toml
[package]
name = "curve"
edition = "2024"
[dependencies]
enzyme-autodiff.path = "AUTODIFF"
--- curve/src/lib.rs
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static CALLS: AtomicU32 = AtomicU32::new(0);

/// ```
/// assert_eq!(curve::d_cube(2.0, 1.0), (8.0, 12.0));
/// assert_eq!(enzyme_autodiff::gradient(|x| curve::cube(x[0]), &[1.0]), [3.0]);
/// ```
#[enzyme_autodiff::autodiff_reverse(d_cube, Active, Active)]
pub fn cube(x: f64) -> f64 {
    CALLS.fetch_add(1, Relaxed);
    vec![(0u8, x); 3].clone().into_iter().map(|(_, x)| x).product()
}

pub fn calls() -> u32 {
    CALLS.load(Relaxed)
}

#[test]
fn slope() {
    assert_eq!(d_cube(3.0, 1.0).1, 27.0);
}
--- app/Cargo.toml
[package]
name = "app"
version = "1.0.0"
edition = "2024"
[dependencies]
curve.path = "../curve"
enzyme-autodiff.path = "AUTODIFF"
[[bench]]
name = "timed"
harness = false
--- app/src/main.rs
#![allow(unexpected_cfgs)]
fn main() {
    let x: f64 = std::env::args().nth(1).map_or(2.0, |x| x.parse().unwrap());
    let slopes = enzyme_autodiff::gradient(|x| (0..64).map(|i| curve::cube(x[0]) * f64::from(i % 2)).sum(), &[x]);
    println!("{} {} {} {}", curve::d_cube(x, 1.0).1, slopes[0], curve::calls(), cfg!(flagged));
}
--- app/examples/sample.rs
fn main() {
    println!("{}", curve::d_cube(4.0, 1.0).1);
}
--- app/tests/outside.rs
#[test]
fn agrees() {
    enzyme_autodiff::check(|x| curve::cube(x[0]), &[1.5]).unwrap();
}
--- app/benches/timed.rs
fn main() {
    println!("{}", curve::d_cube(5.0, 1.0).1);
}
--- exported/Cargo.toml
[package]
name = "exported"
edition = "2024"
[lib]
crate-type = ["cdylib", "staticlib"]
[dependencies]
curve.path = "../curve"
enzyme-autodiff.path = "AUTODIFF"
--- exported/src/lib.rs
#[unsafe(no_mangle)]
pub extern "C" fn slope(x: f64) -> f64 {
    curve::d_cube(x, 1.0).1 + enzyme_autodiff::gradient(|x| x[0] * x[0], &[x])[0]
}
--- caller.c
#include <stdio.h>
double slope(double);
int main(void) { printf("%g\n", slope(2)); }
"#;

const PRINTED: &str = "12 384 65 false\n";
const CALL_BOTH_LIBRARIES: &str = "gcc caller.c $OUT/libexported.a -lm -o static; ./static
    gcc caller.c -L$OUT -lexported -o shared; LD_LIBRARY_PATH=$OUT ./shared";

pub fn package(files: &str) -> Project {
    let autodiff = repository().join("crates/autodiff");
    let project = Project::new(&files.replace("AUTODIFF", autodiff.to_str().unwrap()));
    project.run("cp \"$REPOSITORY/tests/rust/Cargo.lock\" .");
    project
}

#[test]
fn every_verb_and_target_has_derivatives() {
    let project = package(WORKSPACE);
    let printed = |script: &str| project.run(script).stdout;
    assert_eq!(printed("cargo enzyme run -q"), PRINTED);
    assert_eq!(printed("cd app/src; cargo enzyme run -q -- 1"), "3 96 65 false\n");
    assert_eq!(printed("cargo enzyme run -q --example sample"), "48\n");
    assert_in_order(
        &printed("cargo enzyme test"),
        &["agrees ... ok", "slope ... ok", "cube (line", "ok"],
    );
    assert_in_order(&project.run("cargo enzyme nextest run").stderr, &["2 passed"]);
    assert_eq!(printed("cargo enzyme bench -q --bench timed"), "75\n");
    assert_eq!(
        printed("cargo enzyme install -q --path app --root installed; installed/bin/app"),
        PRINTED
    );
    for (flag, directory) in [("", "debug"), ("--release", "release")] {
        let script = format!(
            "cargo enzyme build -q -p exported {flag}; OUT=target/enzyme/{directory}; {CALL_BOTH_LIBRARIES}"
        );
        assert_eq!(printed(&script), "16\n16\n");
    }
    let json = printed("cargo enzyme build --message-format=json");
    assert!(
        json.lines().all(|line| line.starts_with('{')) && json.contains("build-finished"),
        "{json}"
    );
}

#[test]
fn plain_cargo_checks_and_says_what_a_build_needs() {
    let project = package(WORKSPACE);
    let plain = "export ENZYME_HOME=$PWD/none; cargo check --all-targets; cargo clippy -- -D warnings; cargo doc --no-deps; cargo build -p curve";
    project.run(plain);
    for package in ["app", "exported"] {
        project.refuse(&format!("cargo build -p {package}"), &["build it with `cargo enzyme`"]);
    }
    project.run("cargo enzyme build");
    let again = project.run(&format!("({plain}); cargo enzyme build")).stderr;
    assert!(!again.contains("Compiling") && !again.contains("Checking"), "{again}");

    let with_variables = project.run("eval \"$(cargo enzyme env)\"; cargo run; cargo enzyme run");
    assert_eq!(with_variables.stdout, PRINTED.repeat(2));
    assert!(!with_variables.stderr.contains("Compiling"), "{}", with_variables.stderr);
    assert_in_order(
        &project.run("cargo enzyme env --json").stdout,
        &["{", "\"RUSTC_WRAPPER\": \"", "enzyme-rustc"],
    );
    // Our options are not cargo's, but must still make it link again.
    assert_in_order(
        &project.run("cargo enzyme build --enzyme-explain").stderr,
        &["Compiling app", "'curve::d_cube': cache hit"],
    );
}

#[test]
fn profiles_keep_working() {
    let project = package(WORKSPACE);
    let settings = [
        "lto='fat'",
        "lto='thin'",
        "lto='off'",
        "codegen-units=1",
        "panic='abort'",
        "opt-level='z'",
        "incremental=true",
        "strip=true",
    ];
    for setting in settings {
        let cargo = format!("-q --release --config \"profile.release.{setting}\"");
        let script = format!(
            "cargo enzyme run {cargo}; cargo enzyme build {cargo} -p exported; OUT=target/enzyme/release; {CALL_BOTH_LIBRARIES}"
        );
        assert_eq!(project.run(&script).stdout, format!("{PRINTED}16\n16\n"), "{setting}");
    }
    project.run("cargo enzyme test -q --release --config \"profile.release.lto='fat'\"");
}

#[test]
fn flags_wrappers_and_linkers_keep_working() {
    let project = package(WORKSPACE);
    project.write("wrap", "#!/bin/sh\necho wrapped >> \"$(dirname \"$0\")/log\"\nexec \"$@\"\n");
    project.write(
        "my linker",
        "#!/bin/sh\necho linked >> \"$(dirname \"$0\")/log\"\nexec gcc \"$@\"\n",
    );
    project.write(
        ".cargo/config.toml",
        "[build]\nrustc-wrapper = './wrap'\ntarget-dir = 'else where'\n[target.'cfg(unix)']\nlinker = './my linker'\n\
         rustflags = ['--cfg', 'flagged', '-Clink-arg=-fuse-ld=mold', '-Ctarget-cpu=native']\n",
    );
    let script = "chmod +x wrap 'my linker'; cargo enzyme run -q; sort -u log; readelf -p .comment 'else where/enzyme/debug/app'";
    assert_in_order(&project.run(script).stdout, &["12 384 65 true\nlinked\nwrapped\n", "mold"]);
    project.run("cargo enzyme test -q --doc -p curve; rm -r .cargo");
    for flags in [
        "-Clinker-features=-lld -Csymbol-mangling-version=v0",
        "-Clinker=clang-22 -Clink-arg=--ld-path=ld.lld-22",
    ] {
        assert_eq!(
            project
                .run(&format!("RUSTFLAGS='{flags}' cargo enzyme run -q --target host-tuple"))
                .stdout,
            PRINTED
        );
    }
}

#[test]
fn a_newer_llvm_in_rustc_is_explained() {
    let project = package(WORKSPACE);
    project.write("newer", "#!/bin/bash\nif [ \"$1\" = -vV ]; then rustc -vV | sed 's/^LLVM version: .*/LLVM version: 99.1.0/'; else exec rustc \"$@\"; fi\n");
    project.refuse(
        "chmod +x newer; RUSTC=$PWD/newer cargo enzyme build",
        &["uses LLVM 99.1.0", "set up for LLVM 22", "rustup override set"],
    );
}

#[test]
fn derivatives_reach_into_what_cmake_builds() {
    let project = package(
        r#"
--- Cargo.toml
[package]
name = "app"
edition = "2024"
[dependencies]
enzyme-autodiff.path = "AUTODIFF"
[build-dependencies]
cmake = "0.1"
--- build.rs
fn main() {
    println!("cargo::rustc-link-search={}/lib", cmake::build("native").display());
    println!("cargo::rustc-link-lib=static=powers\ncargo::rustc-link-lib=stdc++");
}
--- native/CMakeLists.txt
cmake_minimum_required(VERSION 3.20)
project(powers CXX)
add_library(powers powers.cpp)
install(TARGETS powers DESTINATION lib)
--- native/powers.cpp
#include <numeric>
#include <vector>
extern "C" double powers(double x, int count) {
  std::vector<double> all{1};
  while (--count) all.push_back(all.back() * x);
  return std::accumulate(all.begin(), all.end(), 0.0);
}
--- src/main.rs
unsafe extern "C" {
    safe fn powers(x: f64, count: i32) -> f64;
}

fn main() {
    println!("{:?}", enzyme_autodiff::gradient(|x| powers(x[0], 4), &[2.0]));
}
"#,
    );
    assert_eq!(project.run("unset CC CXX; cargo enzyme run -q").stdout, "[17.0]\n");
    project.refuse(
        "CXX=g++ cargo enzyme run -q --release",
        &["src/main.rs:6", "cannot differentiate 'powers'", "has no bitcode", "enzyme-c++"],
    );
}

#[test]
fn misuse_is_an_error_at_the_users_span() {
    // Each item is one line, and its error starts at the `@`.
    let misuses = [
        (
            "#[autodiff_reverse(a, Active, @Dual)] fn f1(x: f64) -> f64 { x }",
            "`Dual` is not an activity of reverse mode",
        ),
        (
            "#[autodiff_forward(b, @Active, Dual)] fn f2(x: f64) -> f64 { x }",
            "`Active` is not an activity of forward mode",
        ),
        (
            "@#[autodiff_reverse(c, Active)] fn f3(x: f64) -> f64 { x }",
            "expected 2 activities, but found 1",
        ),
        (
            "#[autodiff_reverse(d, Active, @Active)] fn f4(_: f64) {}",
            "expected 1 activities, but found 2",
        ),
        (
            "#[autodiff_reverse(e, @Duplicated, Active)] fn f5(x: f64) -> f64 { x }",
            "`Duplicated` needs a reference",
        ),
        (
            "#[autodiff_reverse(f, @Active, Active)] fn f6(x: &f64) -> f64 { *x }",
            "`Active` is for numbers that are passed by value",
        ),
        (
            "#[autodiff_forward(g, @Dual, Const)] fn f7(n: &[usize]) -> usize { n[0] }",
            "`Dual` needs floating-point numbers",
        ),
        (
            "#[autodiff_forward(h, @0, Dual, Dual)] fn f8(x: f64) -> f64 { x }",
            "the width must be from 1 to 64",
        ),
        (
            "#[autodiff_forward(i, Dual, Dual)] @async fn f9(x: f64) -> f64 { x }",
            "an async function cannot be differentiated",
        ),
        ("#[autodiff_forward(j, Dual)] @struct S;", "only a function can be differentiated"),
        (
            "#[autodiff_forward(k, @Dual)] fn f10(_: &dyn Send) {}",
            "`Dual` needs a type that a shadow can have too",
        ),
        (
            "#[autodiff_reverse(l, Duplicated)] fn f11(_: *const f64) {} fn g1(p: *mut f64) { @l(p, p) }",
            "call to unsafe function",
        ),
    ];
    let source: String = misuses.iter().map(|(item, _)| item.replace('@', "") + "\n").collect();
    let project = package(&format!(
        "--- Cargo.toml\n[package]\nname = 'a'\nedition = '2024'\n[dependencies]\nenzyme-autodiff.path = 'AUTODIFF'\n--- src/lib.rs\n{source}use enzyme_autodiff::*;"
    ));
    let errors = project.refuse("cargo check --message-format=short", &[]).stderr;
    for (line, (item, message)) in (1..).zip(misuses) {
        let place = format!("src/lib.rs:{line}:{}: error", item.find('@').unwrap() + 1);
        assert!(
            errors.lines().any(|error| error.starts_with(&place) && error.contains(message)),
            "{place} {message}\n{errors}"
        );
    }
    assert_eq!(errors.matches(": error").count(), misuses.len(), "{errors}");
}

#[test]
fn the_crates_own_documentation_runs() {
    let project = Project::new("");
    let script = "cd \"$REPOSITORY\"; cargo enzyme test --locked --doc -p enzyme-autodiff --target-dir \"$OLDPWD/target\"";
    assert_in_order(&project.run(script).stdout, &["hessian", "8 passed"]);
}

#[test]
fn the_examples_run() {
    let target = concat!(env!("CARGO_TARGET_TMPDIR"), "/rust");
    let run = |name| {
        let script = format!(
            "cd \"$REPOSITORY/examples/{name}\"; cargo enzyme run -q --locked --target-dir '{target}'"
        );
        Project::new("").run(&script).stdout
    };
    assert_eq!(run("fit"), "stiffness 4.0000, damping 0.3000, start 1.5000\n");
    // These are from the integral by the midpoint rule, and its central difference.
    assert_eq!(run("pendulum"), "2.139138 s, 1.069569 s/m, 0.282625 s/rad\n");
}
