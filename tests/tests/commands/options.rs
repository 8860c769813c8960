use crate::{CUBE, slow_project};
use enzyme_tests::{Project, assert_in_order};

const SOURCES: &str = "main.c f.c g.c";

#[test]
fn post_passes_run_on_the_derivative_and_are_part_of_its_key() {
    let project = Project::new(CUBE);
    project.run(&format!(
        "enzyme-cc --enzyme-save-temps=plain {SOURCES}; ./a.out
        for verify in on off; do
          enzyme-cc --enzyme-save-temps=$verify --enzyme-verify-post-passes=$verify \
            '--enzyme-post-passes=function(reg2mem,instnamer),globaldce' {SOURCES}
          ./a.out
          grep -q reg2mem $verify/*.final.ll
        done
        test $(cat plain/*.final.ll | grep -c reg2mem) = 0
        enzyme-cc {SOURCES}"
    ));
    let link = format!("enzyme-cc --enzyme-explain --enzyme-post-passes=mergefunc {SOURCES}");
    assert_in_order(&project.run(&link).stderr, &["cache miss"]);
}

#[test]
fn a_bad_pipeline_is_named() {
    Project::new(CUBE).refuse(
        &format!("enzyme-cc --enzyme-post-passes=gvn,no-such-pass {SOURCES}"),
        &["--enzyme-post-passes=gvn,no-such-pass is not a valid pipeline", "no-such-pass"],
    );
}

#[test]
fn explain_lists_what_a_request_reaches_and_a_plain_link_says_nothing() {
    let project = Project::new(CUBE);
    assert_in_order(
        &project.run(&format!("enzyme-cc -g --enzyme-explain {SOURCES}")).stderr,
        &["'f': cache miss", " ms", "requested in 'main' at main.c:6", "reaches 'g'"],
    );
    assert_eq!(project.run(&format!("enzyme-cc {SOURCES}")).stderr, "");
}

#[test]
fn saved_files_reproduce_the_derivation() {
    Project::new(CUBE).run(&format!(
        "enzyme-cc '--enzyme-save-temps=a dir' {SOURCES}; sh a\\ dir/*.sh
        grep -q 'define.*diffe' a\\ dir/*.reproduced.ll"
    ));
}

#[test]
fn a_limit_stops_the_link_and_names_the_function() {
    let project = slow_project();
    for (option, cause) in [("time-limit=1", "time limit"), ("memory-limit=100M", "memory limit")] {
        project.refuse(
            &format!("enzyme-cc --enzyme-{option} main.o f.o slow.o -lm"),
            &[cause, "'f'", "raise it with"],
        );
        assert!(!project.path("a.out").exists());
    }
}

#[test]
fn a_long_derivation_shows_progress_on_a_terminal() {
    let link = "enzyme-cc --enzyme-time-limit=3 main.o f.o slow.o -lm";
    let outcome = slow_project().attempt(&format!("TERM=xterm script -qec '{link}' /dev/null"));
    assert_in_order(&outcome.stdout, &["'f' (", " s)", "time limit"]);
}

#[test]
fn a_parallel_loop_stays_parallel_in_reverse_mode() {
    let project = Project::new(
        r#"--- main.c
#include "check.h"
#include <omp.h>
static int threads;
static double term(const double *x, long i) {
  if (i == 0) threads = omp_get_num_threads();
  return x[i] * x[i];
}
#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#define SUM(name, clauses, loop, index) static double name(const double *x, int n) { \
  double sum = 0; \
  PRAGMA(omp parallel for reduction(+ : sum) num_threads(3) clauses) \
  loop sum += term(x, index); \
  return sum; \
}
SUM(plain, , for (int i = 0; i < n; i++), i)
SUM(narrow, , for (unsigned i = 0; i < n; i++), i)
SUM(wide, , for (size_t i = 1; i <= n; i++), i - 1)
SUM(down, , for (long i = 2 * n - 2; i >= 0; i -= 2), i / 2)
SUM(nest, , for (int i = 0; i < n / 10; i++) for (unsigned char j = 0; j < n / 10; j++), 10 * i + j)
SUM(collapsed, collapse(2), for (int i = 0; i < n / 10; i++) for (int j = 0; j < 10; j++), 10 * i + j)
#define TRY(squares) { \
  double x[100], dx[100] = {0}; \
  for (int i = 0; i < 100; i++) x[i] = i; \
  threads = 0; \
  __enzyme_autodiff((void *)squares, enzyme_dup, x, dx, enzyme_const, opaque_int(100)); \
  for (int i = 0; i < 100; i++) CHECK(dx[i], 2 * i); \
  CHECK(threads, 3); \
}
int main(void) {
  TRY(plain)
  TRY(narrow)
  TRY(wide)
  TRY(down)
  TRY(nest)
  TRY(collapsed)
}"#,
    );
    project.run("enzyme-cc -O2 -fopenmp main.c; ./a.out");
}
