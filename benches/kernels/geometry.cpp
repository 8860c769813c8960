#include "kernels.h"

static void cross(const Real *a, const Real *b, Real *product) {
  for (int i = 0; i < 3; i++)
    product[i] = a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3];
}

// Rodrigues' formula. The length of `axis` is the angle.
static void rotate(const Real *axis, const Real *point, Real *rotated) {
  Real angle = sqrt(dot(axis, axis, 3)), unit[3], normal[3];
  for (int i = 0; i < 3; i++)
    unit[i] = axis[i] / angle;
  cross(unit, point, normal);
  Real cosine = cos(angle), sine = sin(angle), along = dot(unit, point, 3) * (1 - cosine);
  for (int i = 0; i < 3; i++)
    rotated[i] = point[i] * cosine + normal[i] * sine + unit[i] * along;
}

// A camera has a rotation, a position, a focal length and two coefficients of distortion.
static Real reprojection_error(const Real *camera, const Real *point, const double *seen) {
  Real relative[3], rotated[3];
  for (int i = 0; i < 3; i++)
    relative[i] = point[i] - camera[3 + i];
  rotate(camera, relative, rotated);
  Real u = rotated[0] / (rotated[2] + 4), v = rotated[1] / (rotated[2] + 4), radius = square(u) + square(v);
  Real scale = camera[6] * (1 + camera[7] * radius + camera[8] * square(radius));
  return square(u * scale - seen[0]) + square(v * scale - seen[1]);
}

Real bundle(const Real *x, int n, const double *data, int m, int d) {
  const Real *points = x + CAMERAS * CAMERA_PARAMETERS;
  int count = (n - CAMERAS * CAMERA_PARAMETERS) / 3;
  Real error = 0;
  for (int i = 0; i < m / 2; i++)
    error += reprojection_error(x + i % CAMERAS * CAMERA_PARAMETERS, points + i % count * 3, data + 2 * i);
  return error;
}

static Real expand(const Real *matrix, int size) {
  if (size == 1)
    return matrix[0];
  Vector minor((size - 1) * (size - 1));
  Real sum = 0;
  for (int skipped = 0; skipped < size; skipped++) {
    for (int row = 1; row < size; row++)
      for (int column = 0; column < size - 1; column++)
        minor[(row - 1) * (size - 1) + column] = matrix[row * size + column + (column >= skipped)];
    sum += (skipped % 2 ? -1 : 1) * matrix[skipped] * expand(minor.data(), size - 1);
  }
  return sum;
}

Real determinant(const Real *x, int n, const double *, int, int) { return expand(x, std::lround(std::sqrt(n))); }
