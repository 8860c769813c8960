/* Shared by the test programs. Valid C and C++. */
#pragma once
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef OWN_DECLARATIONS
extern int enzyme_dup, enzyme_dupnoneed, enzyme_const, enzyme_out, enzyme_width;
double __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);
#endif

/* Returns x in a way that the optimiser cannot see through. */
static inline double opaque(double x) {
  volatile double hidden = x;
  return hidden;
}

static inline int opaque_int(int n) { return (int)opaque(n); }

static inline void check_within(const char *what, int line, double got, double want, double error) {
  if (!(fabs(got - want) <= error * (1 + fabs(want)))) {
    printf("line %d: %s is %.12g, not %.12g: WRONG\n", line, what, got, want);
    exit(1);
  }
}

#define CHECK(got, want) check_within(#got, __LINE__, got, want, 1e-9)

/* Checks f'(x) in both modes, twice each, so that state left by one call would show. */
#define CHECK_SLOPE(f, x, want)                                                \
  for (int again = 0; again < 2; again++) {                                    \
    CHECK(__enzyme_autodiff((void *)f, opaque(x)), want);                      \
    CHECK(__enzyme_fwddiff((void *)f, opaque(x), 1.0), want);                  \
  }
