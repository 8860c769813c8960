#include "chain.h"
#include <math.h>

static double spring(double rise) {
  double stretch = sqrt(1 + rise * rise) - 0.5;
  return 5 * stretch * stretch;
}

double chain_energy(const double *height, int n) {
  double energy = spring(height[0]) + spring(height[n - 1]);
  for (int i = 1; i < n; i++)
    energy += spring(height[i] - height[i - 1]);
  for (int i = 0; i < n; i++)
    energy += height[i];
  return energy;
}
