#include "derivatives.h"

extern int enzyme_dup, enzyme_const;
void __enzyme_autodiff(void *, ...);
void __enzyme_fwddiff(void *, ...);

double primal(const double *x, int n, const double *data, int m) { return KERNEL(x, n, data, m); }

void reverse_gradient(const double *x, double *dx, int n, const double *data, int m) {
  __enzyme_autodiff((void *)KERNEL, enzyme_dup, x, dx, enzyme_const, n, enzyme_const, data, enzyme_const, m);
}

#ifdef HESSIAN
void hessian_times_ones(const double *x, double *product, int n, const double *data, int m) {
  Vector ones(n, 1.0), dx(n);
  __enzyme_fwddiff((void *)reverse_gradient, enzyme_dup, x, ones.data(), enzyme_dup, dx.data(), product, enzyme_const, n,
                   enzyme_const, data, enzyme_const, m);
}
#endif
