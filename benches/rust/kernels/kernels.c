// The algorithms of src/main.rs, in C.
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DIMENSIONS = 8, HIDDEN = 32, STEPS = 100 };

void __enzyme_autodiff(void *, ...);
extern int enzyme_const, enzyme_dup;

static double mixture(const double *x, size_t n, const double *data, size_t m) {
  size_t components = n / (2 * DIMENSIONS);
  double *terms = calloc(components, sizeof *terms), total = 0;
  for (const double *point = data; point < data + m; point += DIMENSIONS) {
    double largest = -INFINITY, sum = 0;
    for (size_t k = 0; k < components; k++) {
      const double *mean = x + 2 * DIMENSIONS * k, *scale = mean + DIMENSIONS;
      double distance = 0;
      for (size_t d = 0; d < DIMENSIONS; d++) {
        double z = (point[d] - mean[d]) * scale[d];
        distance += z * z;
      }
      terms[k] = -0.5 * distance;
      largest = fmax(largest, terms[k]);
    }
    for (size_t k = 0; k < components; k++)
      sum += exp(terms[k] - largest);
    total += largest + log(sum);
  }
  free(terms);
  return total;
}

static double network(const double *x, size_t n, const double *data, size_t m) {
  size_t inputs = n / HIDDEN - 1;
  double total = 0;
  for (const double *row = data; row + inputs <= data + m; row += inputs) {
    double output = 0;
    for (size_t h = 0; h < HIDDEN; h++) {
      const double *weights = x + h * (inputs + 1);
      double sum = 0;
      for (size_t i = 0; i < inputs; i++)
        sum += weights[i] * row[i];
      output += weights[inputs] * tanh(sum);
    }
    total += (output - row[0]) * (output - row[0]);
  }
  return total;
}

static double diffusion(const double *x, size_t n, const double *data, size_t m) {
  double *now = malloc(n * sizeof *now), total = 0;
  memcpy(now, x, n * sizeof *now);
  for (int step = 0; step < STEPS; step++) {
    double *next = calloc(n, sizeof *next);
    for (size_t i = 1; i + 1 < n; i++)
      next[i] = now[i] + 0.1 * (1 + now[i] * now[i]) * (now[i - 1] - 2 * now[i] + now[i + 1]);
    free(now);
    now = next;
  }
  for (size_t i = 0; i < n && i < m; i++)
    total += now[i] * data[i];
  free(now);
  return total;
}

#define GRADIENT(f)                                                                   \
  void c_##f(const double *x, double *dx, size_t n, const double *data, size_t m) {   \
    __enzyme_autodiff((void *)f, enzyme_dup, x, dx, n, enzyme_const, data, m);        \
  }

GRADIENT(mixture)
GRADIENT(network)
GRADIENT(diffusion)
