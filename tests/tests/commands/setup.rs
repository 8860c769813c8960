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
fn the_first_build_of_a_crate_finishes_the_setup() {
    let output = Project::new("").run(
        "cp -a \"$(enzyme-config --includedir)/../../..\" home; export ENZYME_HOME=$PWD/home; rm -r home/toolchains/*/glue-*
        CARGO_TARGET_DIR=$REPOSITORY/target/tmp/first-use cargo enzyme run --manifest-path \"$REPOSITORY/examples/pendulum/Cargo.toml\"",
    );
    assert_in_order(&output.stderr, &["Enzyme is ready", "Running"]);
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

#[test]
fn an_interrupted_or_killed_setup_leaves_nothing_behind() {
    let start = "set -m; cargo-enzyme setup & setup=$!; set +m
        until test -n \"$(ls home/staging-*/build/.ninja_log 2> /dev/null)\"; do sleep 0.1; done";
    let end = "wait $setup || echo status $?
        for try in $(seq 600); do ls -l /proc/*/cwd 2> /dev/null | grep \"$ENZYME_HOME\" > /dev/null || break; sleep 0.1; done
        test $try -lt 600";
    let output = Project::new("").run(&format!(
        "{NOT_SET_UP}; set +o pipefail; {start}; kill -INT -$setup; {end}; ls -A home tmp
        {start}; kill -KILL $setup; {end}; ! cargo-enzyme setup --source tmp; ls -A home tmp"
    ));
    let nothing = "home:\nsetup.lock\n\ntmp:\n";
    assert_eq!(output.stdout, format!("status 130\n{nothing}status 137\n{nothing}"));
}

#[test]
fn an_llvm_that_was_upgraded_after_setup_is_noticed() {
    Project::new(CUBE).refuse(
        "enzyme-cc -c main.c f.c g.c; library=$(realpath /usr/lib/llvm-22/lib/libLLVM-22.so); cat $library f.c > newer.so
        unshare -rm bash -ec \"mount --bind newer.so $library; enzyme-cc main.o f.o g.o\"",
        &["has changed since Enzyme was built for it", "run `cargo enzyme setup`"],
    );
}

#[test]
fn directories_that_others_can_write_to_are_not_trusted() {
    let project = Project::new(CUBE);
    project
        .run("cp -a \"$(enzyme-config --includedir)/../../..\" home; enzyme-cc -c main.c f.c g.c");
    for directory in ["home", "home/toolchains", "home/toolchains/llvm22-*"] {
        project.refuse(
            &format!(
                "{NOT_SET_UP}; chmod -R o-w home; chmod o+w {directory}; enzyme-cc main.o f.o g.o"
            ),
            &["is not trusted, because another user can write to it"],
        );
    }
    let link = "enzyme-cc main.o f.o g.o --enzyme-explain 2>&1; ./a.out";
    let output = project
        .run(&format!("umask 0; {link}; {link}; find cache -perm -o+w; chmod o+w cache; {link}"));
    assert_in_order(&output.stdout, &["cache miss", "cache hit", "cache miss"]);
    assert!(!output.stdout.contains("cache/"), "{}", output.stdout);
}

/// The only test that builds Enzyme, so it checks several things.
#[test]
fn with_no_llvm_two_setups_at_once_install_a_private_one_offline() {
    let project = Project::new(CUBE);
    project.write(
        "threads.cpp",
        "#include \"check.h\"\n#include <vector>
        double f(double x) {
          std::vector<double> all(100, x);
          double sum = 0;
          #pragma omp parallel for reduction(+ : sum)
          for (int i = 0; i < 100; i++) sum += all[i] * all[i];
          return sum;
        }
        int main() { CHECK(__enzyme_autodiff((void *)f, opaque(2)), 400); }",
    );
    let output = project.run_within(
        1500,
        "cargo-enzyme setup --download-to files; export ENZYME_HOME=\"$PWD/a home\"
        mkdir bare; ln -s \"$(dirname \"$(which enzyme-cc)\")\"/* /bin/sh bare
        alone() { PATH=$PWD/bare unshare -rn \"$@\"; }; ln -s \"$(which unshare)\" bare
        alone cargo-enzyme setup --offline files & first=$!
        alone cargo-enzyme setup --offline files; wait $first; alone cargo-enzyme setup
        alone enzyme-cc main.c f.c g.c; env -i ./a.out; readelf -p .comment a.out | grep -c 'clang version 22.1.0'
        for option in -O2 -fopenmp -flto -fsanitize=address; do alone enzyme-c++ $option threads.cpp; env -i ./a.out; done
        ls \"$ENZYME_HOME\"",
    );
    assert_eq!(output.stderr.matches("Building Enzyme from").count(), 1);
    assert_eq!(output.stderr.matches("Enzyme is ready").count(), 3);
    assert_eq!(output.stdout, "1\ndefault-llvm\nllvm-22\nsetup.lock\ntoolchains\n");
    project.refuse(
        &format!("{NOT_SET_UP}; echo | tee -a files/bzip2-*; cargo-enzyme setup --private --offline files || {{ ls home >&2; false; }}"),
        &["bzip2", "has the SHA-256 digest", "again\nsetup.lock\n"],
    );
}
