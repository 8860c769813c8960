#include "derivatives.h"

#define JOIN(kernel, suffix) kernel##suffix
#define PORTED(kernel, suffix) JOIN(kernel, suffix)
extern "C" decltype(primal) PORTED(KERNEL, _primal);
extern "C" decltype(reverse_gradient) PORTED(KERNEL, _gradient);

double primal(const double *x, int n, const double *data, int m, int d) { return PORTED(KERNEL, _primal)(x, n, data, m, d); }

void reverse_gradient(const double *x, double *dx, int n, const double *data, int m, int d) {
  PORTED(KERNEL, _gradient)(x, dx, n, data, m, d);
}
