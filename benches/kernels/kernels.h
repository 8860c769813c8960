// Each kernel is a function of `n` numbers `x`, and of `m` constants `data`.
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

using Kernel = Real(const Real *x, int n, const double *data, int m);
Kernel mixture, bundle, lstm, ode, determinant, log_sum_exp, polynomial, k_means, stencil, network, fixed_point;

Real square(Real x);
Real sigmoid(Real x);
Real dot(const Real *a, const Real *b, int n);
Real soft_maximum(const Real *x, int n);
// y = matrix x, for a matrix in rows.
void multiply(const Real *matrix, int rows, int columns, const Real *x, Real *y);

constexpr int MIXTURE_DIMENSIONS = 8, MIXTURE_PARAMETERS = 1 + MIXTURE_DIMENSIONS * (MIXTURE_DIMENSIONS + 3) / 2;
constexpr int CAMERAS = 8, CAMERA_PARAMETERS = 9;
constexpr int LSTM_LAYERS = 2;
constexpr int MEANS_DIMENSIONS = 10;
constexpr int INPUTS = 24, CLASSES = 8;
