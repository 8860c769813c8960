use crate::CUBE;
use enzyme_tests::{Project, assert_in_order};

const NOT_SET_UP: &str = "export ENZYME_HOME=$PWD/home";

#[test]
fn before_setup_what_needs_enzyme_fails_and_names_setup() {
    let project = Project::new(CUBE);
    project.write("marked.h", "__attribute__((enzyme_inactive)) double g(double);");
    for source in [
        "#include \"marked.h\"",
        "[[enzyme::inactive]] double g(double);",
        "double g(double); static void *__enzyme_inactivefn = (void *)g;",
        "#include <enzyme/enzyme>",
    ] {
        project.write("needs.cpp", source);
        project.refuse(
            &format!("{NOT_SET_UP}; enzyme-c++ -c needs.cpp"),
            &["uses enzyme", "run `cargo enzyme setup`"],
        );
        assert!(!project.path("needs.o").exists());
    }
    project
        .write("comment.c", "/* Not enzyme_inactive. */ // nor __enzyme_register_gradient\nint x;");
    project.refuse(
        &format!("{NOT_SET_UP}; enzyme-cc -c main.c f.c g.c comment.c; enzyme-cc main.o f.o g.o"),
        &["this program asks for derivatives", "run `cargo enzyme setup`"],
    );
    project.run("enzyme-cc main.o f.o g.o; ./a.out");
}

#[test]
fn doctor_says_what_is_there_and_what_to_run() {
    let project = Project::new("");
    assert_in_order(
        &project.run("cargo-enzyme enzyme doctor").stdout,
        &["ok       clang", "ok       a test derivative: right"],
    );
    let outcome =
        project.refuse(&format!("{NOT_SET_UP}; cargo-enzyme doctor"), &["cargo enzyme setup"]);
    assert_in_order(&outcome.stdout, &["missing  Enzyme"]);
    project.refuse(
        &format!("{NOT_SET_UP}; PATH= \"$(which cargo-enzyme)\" doctor"),
        &["apt-get install clang-22 lld-22"],
    );
}

#[test]
fn setup_refuses_a_source_that_is_not_the_pinned_one() {
    let project = Project::new("");
    project.write("cargo/registry/cache/any/diffsl-0.12.6.crate", "something else");
    project.refuse(
        &format!("{NOT_SET_UP}; CARGO_HOME=$PWD/cargo cargo-enzyme setup"),
        &["has the SHA-256 digest"],
    );
    project.refuse(
        &format!("{NOT_SET_UP}; cargo-enzyme setup --source tmp"),
        &["does not hold Enzyme's source"],
    );
    assert_eq!(project.run("ls home").stdout, "setup.lock\n");
}

/// The only test that builds Enzyme, so it checks several things.
#[test]
fn two_setups_at_once_build_once_and_a_third_builds_nothing() {
    let project = Project::new(CUBE);
    let output = project.run_within(
        1500,
        "export ENZYME_HOME=\"$PWD/a home\"; mkdir -p \"$ENZYME_HOME/staging/left-by-a-killed-setup\"
        cargo-enzyme setup & first=$!
        cargo-enzyme setup --llvm /usr/bin/llvm-config-22; wait $first
        PATH= \"$(which cargo-enzyme)\" setup
        enzyme-cc main.c f.c g.c; ./a.out; ls \"$ENZYME_HOME\"",
    );
    assert_eq!(output.stderr.matches("Building Enzyme from").count(), 1);
    assert_eq!(output.stderr.matches("Enzyme is ready").count(), 3);
    assert_eq!(output.stdout, "default-llvm\nsetup.lock\ntoolchains\n");
}
