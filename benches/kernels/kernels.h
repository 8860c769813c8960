// Each kernel is a function of `n` numbers `x`, and of `m` constants `data` in rows of `d`.
#pragma once
#include <cmath>
#include <vector>

#ifdef ADOLC
#include <adolc/adolc.h>
using Real = adouble;
#else
using Real = double;
#endif
using Vector = std::vector<Real>;

using Kernel = Real(const Real *x, int n, const double *data, int m, int d);
Kernel mixture, bundle, lstm, ode, determinant, log_sum_exp, polynomial, k_means, stencil, network, fixed_point;

Real square(Real x);
Real sigmoid(Real x);
Real dot(const Real *a, const Real *b, int n);
Real soft_maximum(const Real *x, int n);
// y = matrix x, for a matrix in rows.
void multiply(const Real *matrix, int rows, int columns, const Real *x, Real *y);

constexpr int CAMERAS = 8, CAMERA_PARAMETERS = 9;
constexpr int LSTM_LAYERS = 2;
constexpr int CLASSES = 8;
