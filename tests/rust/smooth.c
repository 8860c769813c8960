#include <stdlib.h>
#include <string.h>

double smoothed_sum(const double *x, size_t count, double (*shape)(double)) {
  double *now = malloc(count * sizeof *now), sum = 0;
  memcpy(now, x, count * sizeof *now);
  for (int pass = 0; pass < 3; pass++) {
    double *next = calloc(count, sizeof *next);
    for (size_t i = 1; i < count; i++)
      next[i] = shape(0.1 * now[i] * now[i - 1]) + now[i];
    free(now);
    now = next;
  }
  for (size_t i = 0; i < count; i++)
    sum += now[i] * i;
  free(now);
  return sum;
}
