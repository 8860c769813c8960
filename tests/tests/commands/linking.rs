use crate::{CUBE, has_bitcode};
use enzyme_tests::Project;

const LINKERS: [&str; 4] = ["bfd", "gold", "lld", "mold"];

#[test]
fn every_linker_takes_every_kind_of_input() {
    let project = Project::new(CUBE);
    project.write("libscript.so", "/* not a library */ GROUP ( libg.a, \"libf.a\" )");
    project.run(
        "enzyme-cc -O2 -c main.c f.c g.c; mkdir thin
        ar rc libf.a f.o; ar rc libg.a g.o; ar rc liball.a g.o main.o f.o; ar rcT thin/libthin.a f.o g.o",
    );
    for linker in LINKERS {
        for inputs in [
            "main.o f.o g.o",
            "main.o -L. -lf -l:libg.a",
            "main.o -Lthin -lthin -Wl,--gc-sections -s",
            "liball.a",
            "-Wl,--whole-archive liball.a -Wl,--no-whole-archive -rdynamic",
            "main.o -Wl,--start-group libg.a libf.a -Wl,--end-group",
            "main.o -L. -lscript",
            "-static main.o libf.a libg.a",
        ] {
            let output = project.run(&format!(
                "enzyme-cc -fuse-ld={linker} {inputs} -o app; ./app; readelf -SW app; ls tmp >&2"
            ));
            assert!(!has_bitcode(&output.stdout));
            assert_eq!(output.stderr, "", "{linker} {inputs}");
        }
    }
}

#[test]
fn the_users_linker_is_the_one_that_runs() {
    let project = Project::new(CUBE);
    project.write("tools/ld", "#!/bin/sh\necho mine; exec ld \"$@\"");
    project.run("chmod +x tools/ld");
    for choice in ["-Btools", "--ld-path=tools/ld"] {
        assert_eq!(
            project.run(&format!("enzyme-cc {choice} main.c f.c g.c; ./a.out")).stdout,
            "mine\n"
        );
    }
    project.refuse("enzyme-cc -fuse-ld=nonesuch plain.c", &["invalid linker name"]);
}

#[test]
fn the_derivative_is_of_the_definition_that_the_linker_chooses() {
    let project = Project::new(CUBE);
    project.run("enzyme-cc -c f.c g.c linear.c; ar rc libg.a g.o; ar rc liblinear.a linear.o; mkdir two; cp linear.o two/g.o; ar qc both.a two/g.o g.o");
    for (linker, inputs, slope) in [
        ("bfd", "f.o libg.a liblinear.a", 27),
        ("bfd", "f.o liblinear.a libg.a", 5),
        ("bfd", "f.o linear.o libg.a", 5),
        ("bfd", "f.o both.a", 5),
        ("bfd", "liblinear.a f.o libg.a", 27),
        ("gold", "liblinear.a f.o libg.a", 27),
        ("lld", "liblinear.a f.o libg.a", 5),
        ("mold", "liblinear.a f.o libg.a", 5),
        ("bfd", "-Wl,-u,g liblinear.a f.o libg.a", 5),
        ("lld", "f.o -Wl,--start-lib linear.o g.o -Wl,--end-lib", 5),
    ] {
        // The plain function is the oracle.
        project.write("oracle.c", "#include <stdlib.h>\ndouble f(double);\n__attribute__((destructor)) void oracle(void) { if (f(3) != (SLOPE == 5 ? 15 : 27)) abort(); }");
        project.run(&format!(
            "enzyme-cc -fuse-ld={linker} -DSLOPE={slope} main.c oracle.c {inputs}; ./a.out"
        ));
    }
}

#[test]
fn wrap_and_defsym_apply_to_derivatives() {
    let project = Project::new(CUBE);
    project.write(
        "wrap.c",
        "double __real_g(double);\ndouble __wrap_g(double x) { return 2 * __real_g(x); }",
    );
    project.write("other.c", "double other(double x) { return x; }");
    for linker in ["bfd", "lld"] {
        project.run(&format!(
            "enzyme-cc -fuse-ld={linker} -DSLOPE=54 main.c f.c g.c wrap.c -Wl,--wrap,g; ./a.out"
        ));
        project.run(&format!("enzyme-cc -fuse-ld={linker} -DSLOPE=6 main.c f.c other.c -Xlinker --defsym=g=other; ./a.out"));
    }
}

#[test]
fn a_relocatable_link_defers_its_requests() {
    let project = Project::new(CUBE);
    for linker in ["bfd", "lld"] {
        project.run(&format!(
            "enzyme-cc -O2 -c main.c f.c g.c; enzyme-cc -fuse-ld={linker} -r main.o f.o g.o -o all.o
            enzyme-cc all.o; ./a.out; ar rc all.a all.o; enzyme-cc all.a; ./a.out"
        ));
    }
    project.refuse(
        "gcc -c linear.c; ld -r main.o f.o linear.o -o mixed.o; enzyme-cc mixed.o",
        &["cannot differentiate 'g'", "mixed.o has no bitcode"],
    );
    project.refuse(
        "echo 'int stray;' | gcc -xc -c - -o stray.o; ld -r main.o stray.o -o mixed.o; enzyme-cc mixed.o f.o g.o",
        &["mixed.o must be compiled again", "such as 'stray'"],
    );
}

#[test]
fn the_users_own_lto_works() {
    let project = Project::new(CUBE);
    for flags in [
        "-flto -fuse-ld=lld",
        "-flto=thin -fuse-ld=lld",
        "-flto -ffat-lto-objects -fuse-ld=lld",
        "-flto",
    ] {
        let output = project.run(&format!(
            "enzyme-cc -O2 -w {flags} -c main.c f.c g.c; rm -f libg.a; llvm-ar-22 rc libg.a g.o
            enzyme-cc -O2 {flags} main.o f.o libg.a -o app; ./app; readelf -SW app"
        ));
        assert!(!has_bitcode(&output.stdout), "{flags}");
    }
}

#[test]
fn a_rule_counts_in_a_member_that_the_linker_leaves_out() {
    let project = Project::new(CUBE);
    project.write(
        "rule.c",
        "double g(double);\nstatic double slope = 100;\nvoid set_slope(double s) { slope = s; }\n\
         static double dg(double x, double dx) { return slope * dx; }\n\
         typedef struct { double value, tangent; } Both;\n\
         static Both both(double x, double dx) { return (Both){g(x), dg(x, dx)}; }\n\
         void *__enzyme_register_derivative_g[] = {g, both};",
    );
    project.write("forward.c", "#include \"check.h\"\ndouble f(double);\nint main(void) { CHECK(__enzyme_fwddiff(f, 3.0, 1.0), 9 + 300); }");
    project.run("enzyme-cc -O2 -c f.c g.c rule.c; ar rc lib.a rule.o f.o g.o; enzyme-cc forward.c lib.a; ./a.out");
}

#[test]
fn a_request_in_a_member_that_is_left_out_is_ignored() {
    let project = Project::new(CUBE);
    project.write("unused.c", "#include \"check.h\"\ndouble nowhere(double);\ndouble unused(void) { return __enzyme_autodiff(nowhere, 1.0); }");
    assert_eq!(
        project
            .run("enzyme-cc -c unused.c; ar rc lib.a unused.o; enzyme-cc plain.c lib.a; ./a.out")
            .stdout,
        "plain\n"
    );
}

#[test]
fn a_failed_link_names_the_file_and_leaves_nothing() {
    let project = Project::new(CUBE);
    project.refuse(
        "gcc -c g.c; ar rc libg.a g.o; touch app; enzyme-cc -g main.c f.c libg.a -o app",
        &[
            "f.c:2: error: cannot differentiate 'g': libg.a(g.o) has no bitcode",
            "requested in 'main' at main.c:6",
            "'f' at f.c:2",
            "help:",
        ],
    );
    assert_eq!(project.run("ls tmp; ls app || true").stdout, "");
    project.refuse(
        "echo 'int nowhere(void); int main(void) { return nowhere(); }' | enzyme-cc -xc -",
        &["undefined reference to `nowhere'"],
    );
}

#[test]
fn damaged_inputs_are_errors() {
    let project = Project::new(CUBE);
    project.run("enzyme-cc -c main.c f.c g.c");
    project.refuse("head -c 900 f.o > cut.o; enzyme-cc main.o cut.o g.o", &["error"]);
    project.refuse(
        "start=$(grep -abo 'BC' f.o | head -1 | cut -d: -f1); cp f.o bad.o
        head -c 600 /dev/zero | tr '\\0' '\\377' | dd of=bad.o bs=1 seek=$((start + 200)) conv=notrunc status=none
        enzyme-cc main.o bad.o g.o",
        &["cannot read the bitcode of f_c"],
    );
}
