use crate::{CUBE, has_bitcode};
use enzyme_tests::{Project, assert_in_order};

#[test]
fn a_program_without_requests_is_the_one_that_clang_makes() {
    let project = Project::new(CUBE);
    for home in ["", "export ENZYME_HOME=$PWD/not-set-up"] {
        for flags in ["-O0 -g", "-O2 -ffunction-sections -Wl,--gc-sections", "-O2 -fuse-ld=lld"] {
            project.run(&format!(
                "{home}
                clang-22 {flags} plain.c g.c -o want
                enzyme-cc {flags} plain.c g.c -o got; cmp want got
                enzyme-cc {flags} -w -c plain.c g.c; enzyme-cc {flags} plain.o g.o -o got; cmp want got"
            ));
        }
    }
}

#[test]
fn objects_are_ordinary() {
    let output = Project::new(CUBE).run(
        "enzyme-cc -O2 -c plain.c g.c; ar rc libg.a g.o; nm libg.a
        gcc plain.o libg.a -o app; ./app; readelf -S app",
    );
    assert_in_order(&output.stdout, &["T g_calls", "plain", ".text"]);
    assert!(!has_bitcode(&output.stdout));
}

#[test]
fn questions_and_early_stops_get_clangs_own_answer() {
    let project = Project::new(CUBE);
    for arguments in [
        "--version",
        "-dumpmachine",
        "-print-prog-name=ld",
        "-Wl,--version",
        "-E f.c",
        "-M plain.c",
        "-S f.c -o -",
        "-c missing.c",
        "",
    ] {
        let [want, got] = ["/usr/lib/llvm-22/bin/clang", "enzyme-cc"]
            .map(|compiler| project.attempt(&format!("{compiler} {arguments}")));
        assert_eq!(
            (got.code, got.stdout, got.stderr),
            (want.code, want.stdout, want.stderr),
            "{arguments}"
        );
    }
}

#[test]
fn standard_input_and_null_output_work() {
    let output = Project::new(CUBE).run(
        "enzyme-cc -Werror -xc -c - -o /dev/null < f.c; test -c /dev/null
        enzyme-cc -xc -c - -o - < g.c > g.o
        enzyme-cc -Werror -x c - f.c -x none g.o -o app < main.c; ./app; readelf -S app",
    );
    assert!(!has_bitcode(&output.stdout) && output.stderr.is_empty());
}

#[test]
fn added_flags_draw_no_warning() {
    let project = Project::new(CUBE);
    project.write("start.s", ".section .note.GNU-stack,\"\",@progbits\n");
    let output = project.run("enzyme-cc -Werror -c start.s plain.c; enzyme-cc -Werror start.s plain.o -o app; enzyme-cc -Werror -o app -- plain.c");
    assert_eq!(output.stderr, "");
}

#[test]
fn depfiles_name_only_real_files() {
    let project =
        Project::new("--- a.cpp\n#include <utility>\n#include <enzyme/enzyme>\nint main() {}");
    let output = project.run("enzyme-c++ -MD -c a.cpp -o b.o; head -c 10 b.d; ls $(sed 's/b.o://; s/\\\\//' b.d) >/dev/null");
    assert_eq!(output.stdout, "b.o: a.cpp");
}

#[test]
fn side_files_and_unusual_pipelines_work() {
    let project = Project::new(CUBE);
    for flags in [
        "-g -gsplit-dwarf -fstack-usage -ftime-trace -MMD",
        "-save-temps",
        "-fno-integrated-as",
        "-fno-pic -no-pie",
        "-g3 -Os",
    ] {
        let output = project.run(&format!(
            "enzyme-cc -O2 {flags} -c main.c f.c g.c; before=$(cat *.dwo *.su *.json *.d | cksum || true)
            enzyme-cc {flags} main.o f.o g.o -o app; ./app; readelf -S app
            test \"$before\" = \"$(cat *.dwo *.su *.json *.d | cksum || true)\"
            enzyme-cc -O2 {flags} main.c f.c g.c -o app; ./app; readelf -S app"
        ));
        assert!(!has_bitcode(&output.stdout), "{flags}");
    }
}

#[test]
fn precompiled_headers_and_modules_work() {
    Project::new(
        "--- cube.cppm\nexport module cube;\nexport double cube(double x) { return x * x * x; }\n\
         --- main.cpp\nimport cube;\nint main() { CHECK_SLOPE(cube, 2, 12); }",
    )
    .run(
        "flags='-std=c++20 -O1'
        enzyme-c++ $flags -x c++-header check.h -o check.pch
        enzyme-c++ $flags --precompile cube.cppm -o cube.pcm; enzyme-c++ $flags -c cube.pcm
        enzyme-c++ $flags -include-pch check.pch -fmodule-file=cube=cube.pcm -c main.cpp
        enzyme-c++ main.o cube.o -o app; ./app
        enzyme-c++ $flags -fmodule-output -c cube.cppm; enzyme-c++ main.o cube.o -o app; ./app",
    );
}

#[test]
fn awkward_paths_and_response_files_work() {
    Project::new(CUBE).run(
        r#"odd=$'it\'s "é", \xff'; mkdir "$odd" "$odd/tmp"; cp *.c check.h "$odd"; cd "$odd"
        export TMPDIR=$PWD/tmp ENZYME_CACHE_DIR=$PWD/cache
        cp g.c "$odd.c"; enzyme-cc -c f.c "$odd.c"; ar rc "lib$odd.a" "$odd.o"
        printf '\xef\xbb\xbf--enzyme-explain\r\n@inner\r\n' > outer; printf "'main.c' f\\\\.o" > inner
        enzyme-cc @outer -L. "-l$odd" -o "$odd" 2> log; "./$odd"; grep -q reaches log
        printf -- '-L. -l:g.a' > for-linker; cp "lib$odd.a" g.a
        { echo main.c f.o; for i in $(seq 100000); do echo -L/nowhere; done; } > long
        enzyme-cc @long -Wl,@for-linker -o app; ./app"#,
    );
}

#[test]
fn bad_options_are_named() {
    let project = Project::new(CUBE);
    project.refuse(
        "enzyme-cc --enzyme-explian -c f.c",
        &["unknown option --enzyme-explian", "explain"],
    );
    project.refuse(
        "ENZYME_FLAGS=--enzyme-cache-size=lots enzyme-cc -c f.c",
        &["ENZYME_FLAGS", "needs a size"],
    );
    project.refuse("enzyme-cc --enzyme-llvm=/ -c f.c", &["/ is not the version, prefix"]);
}

#[test]
fn a_wrapper_named_clang_does_not_call_itself() {
    Project::new(CUBE).run(
        "mkdir bin; ln -s \"$(which enzyme-cc)\" bin/clang-22; ln -s \"$(which enzyme-ld)\" bin/ld
        PATH=$PWD/bin:$PATH ENZYME_HOME=$PWD/none clang-22 plain.c -o app; ./app",
    );
}

#[test]
fn a_signal_reaches_the_compiler_and_ends_the_wrapper() {
    let output = Project::new("").run(
        "mkfifo slow.c; enzyme-cc -c slow.c & wrapper=$!
        exec 3> slow.c; kill -TERM $wrapper; wait $wrapper || echo $?; ls",
    );
    assert!(
        output.stdout.starts_with("143\n") && !output.stdout.contains("slow.o"),
        "{}",
        output.stdout
    );
}
