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
        &["cannot differentiate 'g': it is in the shared library ./libg.so", "--enzyme-export-bitcode"],
    );
}

/// The library's state is hidden, changes at run time, and is reached through a virtual call.
const STATEFUL: &str = r#"
--- shape.h
#define API __attribute__((visibility("default")))
struct API Shape { virtual double area(double) const = 0; };
API const Shape *choose(int);
API void set_scale(double);
API int calls();
--- shapes.cpp
#include "shape.h"
double scaled(double);
namespace {
struct Square : Shape { double area(double x) const override { return scaled(x * x); } } square;
struct Strip : Shape { double area(double x) const override { return scaled(x); } } strip;
}
const Shape *choose(int which) { return which ? (Shape *)&square : &strip; }
--- scale.cpp
#include "shape.h"
static double scale = 1;
int count;
double scaled(double x) { count++; return scale * x; }
void set_scale(double value) { scale = value; }
int calls() { return count; }
--- exported.map
{ global: _Z6choosei; _Z9set_scaled; _Z5callsv; enzyme.library.*; *.in.*; local: *; };
--- app.cpp
#include "check.h"
#include "shape.h"
double area(double x) { return choose(1)->area(x) + choose(0)->area(x); }
int main() {
  set_scale(5);
  CHECK(__enzyme_autodiff((void *)area, opaque(3)), 35);
  CHECK(calls(), 2);
}"#;
const EXPORT: &str = "enzyme-c++ -fPIC -shared -fvisibility=hidden --enzyme-export-bitcode shapes.cpp scale.cpp -o libshapes.so";

#[test]
fn a_derivative_shares_the_state_of_a_library_that_exports_its_bitcode() {
    let project = Project::new(STATEFUL);
    for flags in [
        "-O0",
        "-O2 -g -fuse-ld=lld",
        "-O2 -fuse-ld=mold -Wl,--gc-sections",
        "-O2 -Wl,--version-script=exported.map",
        "-O2 -flto -fuse-ld=lld",
    ] {
        project.run(&format!(
            "{EXPORT} {flags}; strip libshapes.so
            for program in -O0 '-O2 -fno-pic -no-pie'; do enzyme-c++ $program app.cpp ./libshapes.so; ./a.out; done"
        ));
    }
}

#[test]
fn a_program_stops_when_the_library_that_it_was_derived_from_has_changed() {
    let project = Project::new(STATEFUL);
    project.run(&format!("{EXPORT}; enzyme-c++ app.cpp ./libshapes.so; {EXPORT}; ./a.out"));
    project.refuse(
        &format!("sed -i 's/scale \\* x/scale * x * x/' scale.cpp; {EXPORT}; ./a.out"),
        &["libshapes.so", "link"],
    );
    project.refuse(
        "enzyme-cc -fPIC -shared --enzyme-export-bitcode -xc - -o libf.so <<< 'double g(double x) { return x; } double f(double x) { return g(x); }'
        enzyme-cc -xc - -xnone ./libf.so <<< '#include \"check.h\"
        double f(double); int main(void) { CHECK(__enzyme_autodiff((void *)f, 3.0), 2); }'
        gcc -fPIC -shared -xc - -o other.so <<< 'double g(double x) { return 2 * x; }'; LD_PRELOAD=./other.so ./a.out",
        &["'g'", "at load time"],
    );
}
