#include "kernels.h"

// Each component has a weight, a mean, the logarithms of a diagonal, and a lower triangle.
Real mixture(const Real *x, int n, const double *data, int m, int d) {
  int each = 1 + d * (d + 3) / 2, components = n / each, points = m / d;
  Vector weights(components), volumes(components), diagonals(components * d);
  for (int k = 0; k < components; k++) {
    const Real *component = x + k * each;
    weights[k] = component[0];
    volumes[k] = 0;
    for (int i = 0; i < d; i++) {
      volumes[k] += component[1 + d + i];
      diagonals[k * d + i] = exp(component[1 + d + i]);
    }
  }
  Vector centred(d), scaled(d), terms(components);
  Real likelihood = 0;
  for (int point = 0; point < points; point++) {
    for (int k = 0; k < components; k++) {
      const Real *mean = x + k * each + 1, *triangle = mean + 2 * d;
      for (int i = 0; i < d; i++)
        centred[i] = data[point * d + i] - mean[i];
      for (int i = 0; i < d; i++)
        scaled[i] = diagonals[k * d + i] * centred[i] + dot(triangle + i * (i - 1) / 2, centred.data(), i);
      terms[k] = weights[k] + volumes[k] - 0.5 * dot(scaled.data(), scaled.data(), d);
    }
    likelihood += soft_maximum(terms.data(), components);
  }
  return likelihood - points * soft_maximum(weights.data(), components);
}

Real log_sum_exp(const Real *x, int n, const double *, int, int) { return soft_maximum(x, n); }

// The squared error of the polynomial with coefficients `x`, at even steps from -1 to 1.
Real polynomial(const Real *x, int n, const double *data, int m, int d) {
  Real error = 0;
  for (int i = 0; i < m; i++) {
    double t = -1 + 2.0 * i / (m - 1), power = 1;
    Real residual = data[i];
    for (int j = 0; j < n; j++) {
      residual -= x[j] * power;
      power *= t;
    }
    error += square(residual);
  }
  return error / 2;
}

Real k_means(const Real *x, int n, const double *data, int m, int d) {
  Real cost = 0;
  for (int point = 0; point < m / d; point++) {
    Real nearest = 1e300;
    for (int centre = 0; centre < n / d; centre++) {
      Real distance = 0;
      for (int i = 0; i < d; i++)
        distance += square(data[point * d + i] - x[centre * d + i]);
      if (distance < nearest)
        nearest = distance;
    }
    cost += nearest;
  }
  return cost;
}
