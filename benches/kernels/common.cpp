#include "kernels.h"

Real square(Real x) { return x * x; }

Real sigmoid(Real x) { return 1 / (1 + exp(-x)); }

Real dot(const Real *a, const Real *b, int n) {
  Real sum = 0;
  for (int i = 0; i < n; i++)
    sum += a[i] * b[i];
  return sum;
}

Real soft_maximum(const Real *x, int n) {
  Real largest = x[0], sum = 0;
  for (int i = 1; i < n; i++)
    if (x[i] > largest)
      largest = x[i];
  for (int i = 0; i < n; i++)
    sum += exp(x[i] - largest);
  return largest + log(sum);
}

void multiply(const Real *matrix, int rows, int columns, const Real *x, Real *y) {
  for (int row = 0; row < rows; row++)
    y[row] = dot(matrix + row * columns, x, columns);
}
