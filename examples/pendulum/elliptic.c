// An ordinary C library, which knows nothing of derivatives.
#include <math.h>

// The complete elliptic integral of the first kind, by the arithmetic-geometric mean.
double elliptic_k(double modulus) {
  double high = 1, low = sqrt(1 - modulus * modulus);
  while (high - low > 1e-15) {
    double mean = (high + low) / 2;
    low = sqrt(high * low);
    high = mean;
  }
  return M_PI / (high + low);
}
