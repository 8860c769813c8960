//! Tests of the commands themselves, as build systems call them.

mod build_systems;
mod cache;
mod cargo;
mod cmake;
mod compiler_caches;
mod compiling;
mod devices;
mod linking;
mod llvm_libraries;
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
