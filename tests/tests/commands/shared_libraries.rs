use crate::{CUBE, has_bitcode};
use enzyme_tests::Project;

const LIBRARY: &str = r#"
--- slope.c
#include "check.h"
double f(double);
double slope(double x) { return __enzyme_autodiff((void *)f, x); }
--- user.c
#include "check.h"
double slope(double), f(double), (*volatile taken)(double);
int main(void) { taken = f; CHECK(slope(3), 27); }
--- grad.c
#include "check.h"
double grad(void *f, double x) { return __enzyme_autodiff(f, x); }"#;

fn project() -> Project {
    Project::new(&format!("{CUBE}{LIBRARY}"))
}

#[test]
fn a_shared_library_holds_its_derivatives_and_exports_nothing_of_ours() {
    let project = project();
    for linker in ["bfd", "lld", "mold"] {
        let output = project.run(&format!(
            "enzyme-cc -fuse-ld={linker} -O2 -fPIC -shared slope.c f.c g.c -Wl,-z,defs -o libslope.so
            gcc user.c ./libslope.so; ./a.out; gcc -fno-pic -no-pie user.c ./libslope.so; ./a.out
            nm -D libslope.so; readelf -SW libslope.so"
        ));
        assert!(
            !output.stdout.contains("enzyme") && !has_bitcode(&output.stdout),
            "{}",
            output.stdout
        );
    }
}

#[test]
fn a_function_overridden_at_load_time_stops_the_program() {
    let project = project();
    project.refuse(
        "enzyme-cc -O2 -fPIC -shared slope.c f.c g.c -o libslope.so; gcc user.c linear.c ./libslope.so; ./a.out",
        &["'g' was overridden at load time"],
    );
    project.run("enzyme-cc -O2 -fPIC -shared -Wl,-Bsymbolic slope.c f.c g.c -o libslope.so; gcc user.c linear.c ./libslope.so; ./a.out");
}

#[test]
fn a_shared_library_never_keeps_an_unresolved_request() {
    let project = project();
    project.refuse(
        "enzyme-cc -fPIC -shared slope.c -o lib.so",
        &["cannot differentiate 'f': nothing in this link defines it"],
    );
    project.refuse(
        "enzyme-cc -fPIC -shared grad.c -o lib.so",
        &["'grad' differentiates whatever its caller passes"],
    );
    project.refuse(
        "gcc -fPIC -c slope.c; enzyme-cc -shared slope.o -o lib.so",
        &["slope.o asks for a derivative"],
    );
    assert!(!project.path("lib.so").exists());
}

#[test]
fn code_in_another_shared_library_is_named() {
    project().refuse(
        "enzyme-cc -fPIC -shared g.c -o libg.so; enzyme-cc -c g.c; ar rc libg.a g.o; enzyme-cc main.c f.c -L. -lg",
        &["cannot differentiate 'g': it is in the shared library ./libg.so"],
    );
}
