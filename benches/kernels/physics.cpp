#include "kernels.h"

// A chain of reactions with the rates `x`.
static void rates(const Real *x, const Vector &y, Vector &slope) {
  slope[0] = x[0] - y[0];
  for (size_t i = 1; i < y.size(); i++)
    slope[i] = x[i] * y[i - 1] - y[i];
}

static void advance(const Vector &y, double step, const Vector &slope, Vector &result) {
  for (size_t i = 0; i < y.size(); i++)
    result[i] = y[i] + step * slope[i];
}

// `m` steps of the classical Runge-Kutta method.
Real ode(const Real *x, int n, const double *, int m, int) {
  double step = 2.0 / m;
  Vector y(n, 1.0), trial(n), k1(n), k2(n), k3(n), k4(n);
  for (int s = 0; s < m; s++) {
    rates(x, y, k1);
    advance(y, step / 2, k1, trial);
    rates(x, trial, k2);
    advance(y, step / 2, k2, trial);
    rates(x, trial, k3);
    advance(y, step, k3, trial);
    rates(x, trial, k4);
    for (int i = 0; i < n; i++)
      y[i] += step / 6 * (k1[i] + 2 * k2[i] + 2 * k3[i] + k4[i]);
  }
  return dot(y.data(), y.data(), n);
}

static Vector laplacian(const Vector &u, int side) {
  Vector result(u.size(), 0.0);
  for (int row = 1; row < side - 1; row++)
    for (int i = row * side + 1; i < (row + 1) * side - 1; i++)
      result[i] = u[i - side] + u[i - 1] - 4 * u[i] + u[i + 1] + u[i + side];
  return result;
}

// `m` steps of the Allen-Cahn equation on a square grid.
Real stencil(const Real *x, int n, const double *, int m, int) {
  Vector u(x, x + n);
  for (int step = 0; step < m; step++) {
    Vector diffusion = laplacian(u, std::lround(std::sqrt(n)));
    for (int i = 0; i < n; i++)
      u[i] += 0.1 * diffusion[i] + 0.05 * u[i] * (1 - square(u[i]));
  }
  return dot(u.data(), u.data(), n);
}

// Newton's method for the root of y^3 + y = target, for as long as it takes.
static Real solve_cubic(Real target) {
  Real y = target, change;
  do {
    change = (y * y * y + y - target) / (3 * y * y + 1);
    y -= change;
  } while (fabs(change) > 1e-13);
  return y;
}

Real fixed_point(const Real *x, int n, const double *data, int m, int d) {
  Real sum = 0;
  for (int i = 0; i < m; i++)
    sum += square(solve_cubic(x[i % n] + 20 * data[i]));
  return sum;
}
