//! Tests of the commands themselves, as build systems call them.

mod build_systems;
mod cache;
mod cargo;
mod cmake;
mod compiler_caches;
mod compiling;
mod devices;
mod documents;
mod faults;
mod installing;
mod linking;
mod llvm_libraries;
mod llvm_versions;
mod options;
mod setup;
mod shared_libraries;

/// `main.c` exits with 0 if the slope of `f` at 3 is `SLOPE`, which is 27 for the `f` here.
const CUBE: &str = r#"
--- main.c
#include "check.h"
#ifndef SLOPE
#define SLOPE 27
#endif
double f(double);
int main(void) { CHECK(__enzyme_autodiff((void *)f, opaque(3)), SLOPE); }
--- f.c
double g(double);
double f(double x) { return x * g(x); }
--- g.c
static int calls;
double g(double x) { calls++; return x * x; }
int g_calls(void) { return calls; }
--- linear.c
double g(double x) { return 5; }
--- plain.c
#include <stdio.h>
int main(void) { return puts("plain") < 0; }"#;

/// Takes the output of `readelf -S`.
fn has_bitcode(sections: &str) -> bool {
    [".llvmbc", ".llvmcmd", ".enzyme."].iter().any(|name| sections.contains(name))
}

/// A function whose derivative takes Enzyme far longer than any limit below.
fn slow_project() -> enzyme_tests::Project {
    let steps =
        "  for (int i = 0; i < n; i++) a[i % 3] = sin(a[i % 4] * x) + a[n % 4];\n".repeat(3000);
    let project = enzyme_tests::Project::new(CUBE);
    project.write(
        "slow.c",
        &format!(
            "#include <math.h>\nint n;\ndouble g(double x) {{\n  double a[4] = {{x}};\n{steps}  return a[0];\n}}\n"
        ),
    );
    project.run("enzyme-cc -c main.c f.c slow.c");
    project
}
