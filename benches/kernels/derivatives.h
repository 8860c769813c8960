// The function that the macro KERNEL names, and its derivative.
#pragma once
#include "kernels.h"

double primal(const double *x, int n, const double *data, int m, int d);
// `result` starts as zeros.
void reverse_gradient(const double *x, double *result, int n, const double *data, int m, int d);
void hessian_times_ones(const double *x, double *result, int n, const double *data, int m, int d);
