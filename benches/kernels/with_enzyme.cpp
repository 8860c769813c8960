#include "derivatives.h"

extern int enzyme_dup, enzyme_const;
void __enzyme_autodiff(void *, ...);
void __enzyme_fwddiff(void *, ...);

double primal(const double *x, int n, const double *data, int m, int d) { return KERNEL(x, n, data, m, d); }

void reverse_gradient(const double *x, double *dx, int n, const double *data, int m, int d) {
  __enzyme_autodiff((void *)KERNEL, enzyme_dup, x, dx, enzyme_const, n, enzyme_const, data, enzyme_const, m, enzyme_const, d);
}

#ifdef HESSIAN
void hessian_times_ones(const double *x, double *product, int n, const double *data, int m, int d) {
  Vector ones(n, 1.0), dx(n);
  __enzyme_fwddiff((void *)reverse_gradient, enzyme_dup, x, ones.data(), enzyme_dup, dx.data(), product, enzyme_const, n,
                   enzyme_const, data, enzyme_const, m, enzyme_const, d);
}
#endif
