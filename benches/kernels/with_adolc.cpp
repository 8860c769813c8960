#include "derivatives.h"

// The buffers are large enough that no tape goes to disk.
static double record(const double *x, int n, const double *data, int m, int d, bool keep) {
  unsigned buffer = 1 << 27;
  double value;
  trace_on(1, keep, buffer, buffer, buffer, buffer);
  {
    Vector inputs(n);
    for (int i = 0; i < n; i++)
      inputs[i] <<= x[i];
    KERNEL(inputs.data(), n, data, m, d) >>= value;
  }
  trace_off();
  return value;
}

double primal(const double *x, int n, const double *data, int m, int d) {
  return record(x, n, data, m, d, false);
}

void reverse_gradient(const double *x, double *dx, int n, const double *data, int m, int d) {
  double seed = 1;
  record(x, n, data, m, d, true);
  fos_reverse(1, 1, n, &seed, dx);
}

void hessian_times_ones(const double *x, double *product, int n, const double *data, int m, int d) {
  std::vector<double> ones(n, 1.0);
  record(x, n, data, m, d, false);
  hess_vec(1, n, const_cast<double *>(x), ones.data(), product);
}
