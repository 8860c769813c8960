//! Each ends in a right result or a short message, with no partial output and a sound cache.

use crate::{CUBE, slow_project};
use enzyme_tests::Project;

const LINK: &str = "enzyme-cc main.o f.o g.o";

fn compiled() -> Project {
    let project = Project::new(CUBE);
    project.run("enzyme-cc -c main.c f.c g.c");
    project
}

/// Starts the slow link in a process group of its own, and waits until Enzyme runs.
const START_SLOW_LINK: &str =
    "set -m; enzyme-cc main.o f.o slow.o -lm --enzyme-save-temps=kept & group=$!; set +m
    until ls kept/*.sh > /dev/null 2>&1; do sleep 0.05; done";
const AWAIT_THE_END: &str = "wait $group || echo status $?
    for try in $(seq 100); do pgrep -g $group -r R,S,D > /dev/null || break; sleep 0.05; done
    test -z \"$(pgrep -g $group -r R,S,D)\"; test ! -e a.out";

#[test]
fn ctrl_c_during_a_derivation_leaves_no_process_and_no_file() {
    let output = slow_project().run(&format!(
        "{START_SLOW_LINK}; kill -INT -$group; {AWAIT_THE_END}; ls -A tmp; enzyme-cc -c g.c; {LINK}; ./a.out"
    ));
    assert_eq!(output.stdout, "status 130\n");
}

#[test]
fn killing_the_link_step_ends_its_workers() {
    slow_project().run(&format!(
        "{START_SLOW_LINK}; pkill -KILL -o -g $group enzyme-ld; {AWAIT_THE_END}; enzyme-cc -c g.c; {LINK}; ./a.out"
    ));
}

#[test]
fn links_that_are_killed_at_any_moment_do_not_poison_the_cache() {
    compiled().run(&format!(
        "for delay in $(seq 0 5 150); do
          set -m; {LINK} & set +m
          sleep $(printf 0.%03d $delay); kill -KILL -$! 2> /dev/null || true; wait $! || true
          {LINK}; ./a.out; rm -r cache
        done"
    ));
}

/// Runs `script` with `directory` on a file system of `size`.
fn on_small_disk(directory: &str, size: &str, script: &str) -> String {
    format!(
        "mkdir -p {directory}; unshare -rm bash -ec 'mount -t tmpfs -o size={size},mode=755 none {directory}; {script}'"
    )
}

#[test]
fn a_full_disk_is_an_error_unless_it_holds_only_the_cache() {
    let project = compiled();
    project.run(&on_small_disk(
        "cache",
        "4k",
        &format!("{LINK}; ./a.out; {LINK}; ./a.out; rm a.out"),
    ));
    let listed =
        |link: &str, directory: &str| format!("{link} || {{ ls -A {directory}; exit 1; }}");
    for (directory, link) in [
        ("tmp", LINK.to_owned()),
        ("out", format!("{LINK} -o out/app")),
        ("out", "enzyme-cc -c f.c -o out/f.o".into()),
    ] {
        let script = on_small_disk(directory, "4k", &listed(&link, directory));
        assert_eq!(project.refuse(&script, &["No space left on device"]).stdout, "");
        assert!(!project.path("a.out").exists());
    }
    project.run(&format!("{LINK}; ./a.out"));
}

#[test]
fn a_read_only_cache_gives_hits_and_a_missing_home_is_named() {
    let project = compiled();
    let output = project.run(&format!(
        "{LINK}; unshare -rm bash -ec 'mount --bind -o ro cache cache; {LINK} --enzyme-explain; ./a.out
        enzyme-cc -O1 -DSLOPE=5 main.c f.c linear.c; ./a.out'"
    ));
    assert!(output.stderr.contains("cache hit"), "{}", output.stderr);
    project.refuse(
        &format!("unset ENZYME_HOME XDG_DATA_HOME; HOME=/proc/none {LINK}"),
        &["cargo enzyme setup"],
    );
    project.run(&format!(
        "export ENZYME_HOME=$(realpath \"$(enzyme-config --includedir)/../../..\"); unset ENZYME_CACHE_DIR XDG_CACHE_HOME
        HOME=/proc/none {LINK}; ./a.out"
    ));
}

#[test]
fn foreign_and_cut_inputs_are_named() {
    let project = compiled();
    for (script, message) in [
        ("clang-19 -c g.c -o old.o; enzyme-cc main.o f.o old.o", "old.o has no bitcode"),
        ("ar rc whole.a g.o; head -c 700 whole.a > cut.a; enzyme-cc main.o f.o cut.a", "error"),
        (
            "enzyme-cc -flto -c g.c -o g.bc; head -c 900 g.bc > cut.bc; enzyme-cc -flto -fuse-ld=lld main.o f.o -Wl,cut.bc",
            "error",
        ),
        ("gcc -flto -c g.c -o gcc.o; enzyme-cc main.o f.o gcc.o", "error"),
        (
            "clang-22 --target=aarch64-linux-gnu -c g.c -o arm.o; enzyme-cc main.o f.o arm.o",
            "arm.o has no bitcode",
        ),
    ] {
        project.refuse(script, &[message]);
    }
}

#[test]
fn response_files_are_read_as_clang_reads_them() {
    let project = Project::new("--- show.c\nA B");
    project.run(
        r#"printf -- '-DA="1 2"\r\n-DB=\303\251\r\n' > crlf; { printf '\357\273\277'; cat crlf; } > bom
        iconv -f UTF-8 -t UTF-16 crlf > wide; echo @second > first; echo -DA=1 @first > second
        { seq -f -DC%g 100000; cat crlf; } > long; : > empty
        for file in crlf bom wide first long empty missing; do
          for compiler in clang-22 'enzyme-cc --enzyme-explain'; do
            $compiler @$file -E -P show.c > "${compiler::5}" 2> /dev/null || echo failed >> "${compiler::5}"
          done
          cmp clang enzym
        done"#,
    );
    project.refuse(
        "for i in $(seq 1001); do echo @deep$((i + 1)) > deep$i; done; enzyme-cc @deep1",
        &["nest more than 1000 deep"],
    );
    project.refuse(
        "for i in $(seq 40); do echo @wide$((i + 1)){,} > wide$i; done; : > wide41; enzyme-cc @wide1",
        &["more than 100000 response files"],
    );
}

#[test]
fn the_same_inputs_give_the_same_program_anywhere_cached_or_not() {
    Project::new("").run(
        "for copy in one 'and two' three; do
          test \"$copy\" = three || export ENZYME_CACHE_DIR=\"$PWD/$copy/cache\"
          mkdir -p \"$copy\"; cp \"$REPOSITORY\"/examples/spring/{main.c,chain.*} \"$copy\"
          (cd \"$copy\"; enzyme-cc -O2 -g -ffile-prefix-map=\"$PWD\"=. main.c chain.c -lm -o c)
        done
        cmp one/c 'and two/c'; cmp one/c three/c",
    );
}
