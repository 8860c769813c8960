// Real, dense BLAS as loops that Enzyme can follow. Each routine has the parameters of CBLAS.
//
// An operand that is read many times is copied first. Nothing overwrites the copy, so its reads need no tape.
#ifndef T
#include <stdbool.h>
#include <stdlib.h>

#define HELPER static inline __attribute__((always_inline))
#define EACH(i, count) for (long i = 0; i < (count); i++)
#define AT(m, i, j) (m).at[(i) * (m).down + (j) * (m).across]

// One of CBLAS's numbers, or of Fortran's letters in either case.
typedef unsigned char Option;
#define IS(option, number, letter) ((option) == (number) || ((option) | 32) == (letter))
enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111, UPPER = 121, UNIT = 132, LEFT = 141 };

#define T float
#define TYPED(name) name##f
#define RULE(name) derive_blas_s##name
#include "blas.c"
#undef T
#undef TYPED
#undef RULE
#define T double
#define TYPED(name) name
#define RULE(name) derive_blas_d##name
#include "blas.c"

#else
#pragma clang fp reassociate(on)

// As in rules.c.
__attribute__((const)) T TYPED(enzyme_chain)(T x, T slope, T value), TYPED(enzyme_held)(T x);

#define Matrix TYPED(Matrix)
#define LOCAL HELPER __attribute__((overloadable))

typedef struct {
  T *at;
  long down, across;
  // 1 if only the upper triangle is stored, and -1 for the lower.
  int side;
  bool is_symmetric, is_unit;
} Matrix;

LOCAL Matrix dense(Option layout, T *at, long lead) {
  return (Matrix){at, layout == ROW_MAJOR ? lead : 1, layout == ROW_MAJOR ? 1 : lead};
}

LOCAL Matrix half(Option layout, Option part, T *at, long lead) {
  Matrix m = dense(layout, at, lead);
  m.side = IS(part, UPPER, 'u') ? 1 : -1;
  return m;
}

LOCAL Matrix symmetric(Matrix m) { return m.is_symmetric = true, m; }
LOCAL Matrix triangular(Option diagonal, Matrix m) { return m.is_unit = IS(diagonal, UNIT, 'u'), m; }
LOCAL Matrix column(long count, T *at, long step) { return (Matrix){at + (step < 0 ? (1 - count) * step : 0), step}; }
LOCAL Matrix turned(Matrix m) { return (Matrix){m.at, m.across, m.down, -m.side, m.is_symmetric, m.is_unit}; }
LOCAL Matrix oriented(Option transpose, Matrix m) { return IS(transpose, NO_TRANSPOSE, 'n') ? m : turned(m); }
LOCAL bool is_stored(Matrix m, long i, long j) { return m.side * (j - i) >= 0; }

LOCAL T entry(Matrix m, long i, long j) {
  if (m.is_unit && i == j)
    return 1;
  return is_stored(m, i, j) ? AT(m, i, j) : m.is_symmetric ? AT(m, j, i) : 0;
}

// Row after row.
LOCAL T *copied(long rows, long columns, Matrix m) {
  T *copy = malloc(rows * columns * sizeof(T));
  EACH(i, rows) EACH(j, columns) copy[i * columns + j] = entry(m, i, j);
  return copy;
}

// With a zero factor, BLAS lets `x` be anything. The factor still has a derivative.
LOCAL T scaled(T factor, T x) {
  return factor == 0 ? TYPED(enzyme_chain)(factor, TYPED(enzyme_held)(x), 0) : factor * x;
}

// c = alpha a b + beta c, where `c` may be `a` or `b`.
LOCAL void multiply(long rows, long depth, long columns, T alpha, Matrix a, Matrix b, T beta, Matrix c) {
  if (rows <= 0 || depth < 0 || columns <= 0)
    return;
  T *left = copied(rows, depth, a), *right = copied(columns, depth, turned(b));
  EACH(i, rows) EACH(j, columns) if (is_stored(c, i, j)) {
    T sum = 0;
    EACH(k, depth) sum += left[i * depth + k] * right[j * depth + k];
    AT(c, i, j) = scaled(alpha, sum) + scaled(beta, AT(c, i, j));
  }
  free(left), free(right);
}

// The same for one column. It reads `a` once, in the order of its memory.
LOCAL void apply(long rows, long depth, T alpha, Matrix a, Matrix x, T beta, Matrix y) {
  if (rows <= 0 || depth <= 0)
    return;
  T *right = copied(depth, 1, x), *sums = calloc(rows, sizeof(T));
  if (a.down == 1)
    EACH(k, depth) EACH(i, rows) sums[i] += entry(a, i, k) * right[k];
  else
    EACH(i, rows) {
      T sum = 0;
      EACH(k, depth) sum += entry(a, i, k) * right[k];
      sums[i] = sum;
    }
  EACH(i, rows) AT(y, i, 0) = scaled(alpha, sums[i]) + scaled(beta, AT(y, i, 0));
  free(right), free(sums);
}

// b = alpha inverse(a) b, for a triangle.
LOCAL void solve(long rows, long columns, T alpha, Matrix a, Matrix b) {
  if (rows <= 0)
    return;
  T *by_columns = copied(rows, rows, turned(a));
  EACH(j, columns) {
    EACH(i, rows) AT(b, i, j) = scaled(alpha, AT(b, i, j));
    EACH(step, rows) {
      long k = a.side > 0 ? rows - 1 - step : step, first = a.side > 0 ? 0 : k + 1;
      T known = AT(b, k, j) /= by_columns[k * rows + k];
      EACH(i, rows - 1 - step) AT(b, first + i, j) -= known * by_columns[k * rows + first + i];
    }
  }
  free(by_columns);
}

#define X column(n, x, x_step)
#define Y column(n, y, y_step)
#define TRIANGLE oriented(transpose, triangular(diagonal, half(layout, part, a, a_lead)))

T RULE(dot)(long n, T *x, long x_step, T *y, long y_step) {
  T sum = 0;
  EACH(i, n) sum += AT(X, i, 0) * AT(Y, i, 0);
  return sum;
}

T RULE(asum)(long n, T *x, long x_step) {
  T sum = 0;
  EACH(i, x_step > 0 ? n : 0) sum += __builtin_elementwise_abs(x[i * x_step]);
  return sum;
}

// The scale keeps the squares from overflowing.
T RULE(nrm2)(long n, T *x, long x_step) {
  T scale = 0, sum = 0;
  EACH(i, n) {
    T size = __builtin_elementwise_abs(TYPED(enzyme_held)(AT(X, i, 0)));
    scale = size > scale || size != size ? size : scale;
  }
  if (scale == 0 || !__builtin_isfinite(scale))
    return scale;
  EACH(i, n) {
#pragma clang fp reassociate(off)
    T share = AT(X, i, 0) / scale;
    sum += share * share;
  }
  return scale * __builtin_elementwise_sqrt(sum);
}

void RULE(scal)(long n, T alpha, T *x, long x_step) { EACH(i, x_step > 0 ? n : 0) x[i * x_step] *= alpha; }
void RULE(copy)(long n, T *x, long x_step, T *y, long y_step) { EACH(i, n) AT(Y, i, 0) = AT(X, i, 0); }

void RULE(axpy)(long n, T alpha, T *x, long x_step, T *y, long y_step) {
  EACH(i, n) AT(Y, i, 0) += scaled(alpha, AT(X, i, 0));
}

void RULE(swap)(long n, T *x, long x_step, T *y, long y_step) {
  EACH(i, n) {
    T first = AT(X, i, 0);
    AT(X, i, 0) = AT(Y, i, 0), AT(Y, i, 0) = first;
  }
}

void RULE(rot)(long n, T *x, long x_step, T *y, long y_step, T cosine, T sine) {
  EACH(i, n) {
    T first = AT(X, i, 0), second = AT(Y, i, 0);
    AT(X, i, 0) = cosine * first + sine * second, AT(Y, i, 0) = cosine * second - sine * first;
  }
}

void RULE(gemv)(Option layout, Option transpose, long m, long n, T alpha, T *a, long a_lead, T *x, long x_step,
                T beta, T *y, long y_step) {
  long rows = IS(transpose, NO_TRANSPOSE, 'n') ? m : n, depth = m + n - rows;
  apply(rows, depth, alpha, oriented(transpose, dense(layout, a, a_lead)), column(depth, x, x_step), beta,
        column(rows, y, y_step));
}

void RULE(symv)(Option layout, Option part, long n, T alpha, T *a, long a_lead, T *x, long x_step, T beta, T *y,
                long y_step) {
  apply(n, n, alpha, symmetric(half(layout, part, a, a_lead)), X, beta, Y);
}

void RULE(trmv)(Option layout, Option part, Option transpose, Option diagonal, long n, T *a, long a_lead, T *x,
                long x_step) {
  apply(n, n, 1, TRIANGLE, X, 0, X);
}

void RULE(trsv)(Option layout, Option part, Option transpose, Option diagonal, long n, T *a, long a_lead, T *x,
                long x_step) {
  solve(n, 1, 1, TRIANGLE, X);
}

void RULE(ger)(Option layout, long m, long n, T alpha, T *x, long x_step, T *y, long y_step, T *a, long a_lead) {
  multiply(m, 1, n, alpha, column(m, x, x_step), turned(Y), 1, dense(layout, a, a_lead));
}

void RULE(syr)(Option layout, Option part, long n, T alpha, T *x, long x_step, T *a, long a_lead) {
  multiply(n, 1, n, alpha, X, turned(X), 1, half(layout, part, a, a_lead));
}

void RULE(syr2)(Option layout, Option part, long n, T alpha, T *x, long x_step, T *y, long y_step, T *a, long a_lead) {
  multiply(n, 1, n, alpha, X, turned(Y), 1, half(layout, part, a, a_lead));
  multiply(n, 1, n, alpha, Y, turned(X), 1, half(layout, part, a, a_lead));
}

void RULE(gemm)(Option layout, Option transpose_a, Option transpose_b, long m, long n, long depth, T alpha, T *a,
                long a_lead, T *b, long b_lead, T beta, T *c, long c_lead) {
  multiply(m, depth, n, alpha, oriented(transpose_a, dense(layout, a, a_lead)),
           oriented(transpose_b, dense(layout, b, b_lead)), beta, dense(layout, c, c_lead));
}

void RULE(syrk)(Option layout, Option part, Option transpose, long n, long depth, T alpha, T *a, long a_lead, T beta,
                T *c, long c_lead) {
  Matrix left = oriented(transpose, dense(layout, a, a_lead));
  multiply(n, depth, n, alpha, left, turned(left), beta, half(layout, part, c, c_lead));
}

void RULE(syr2k)(Option layout, Option part, Option transpose, long n, long depth, T alpha, T *a, long a_lead, T *b,
                 long b_lead, T beta, T *c, long c_lead) {
  Matrix first = oriented(transpose, dense(layout, a, a_lead)), second = oriented(transpose, dense(layout, b, b_lead));
  multiply(n, depth, n, alpha, first, turned(second), beta, half(layout, part, c, c_lead));
  multiply(n, depth, n, alpha, second, turned(first), 1, half(layout, part, c, c_lead));
}

// A product on the right is one on the left, with everything transposed.
#define ORDER (IS(side, LEFT, 'l') ? m : n)
#define OTHERS (m + n - ORDER)
#define ON_LEFT(matrix) (IS(side, LEFT, 'l') ? matrix : turned(matrix))

void RULE(symm)(Option layout, Option side, Option part, long m, long n, T alpha, T *a, long a_lead, T *b, long b_lead,
                T beta, T *c, long c_lead) {
  multiply(ORDER, ORDER, OTHERS, alpha, symmetric(half(layout, part, a, a_lead)), ON_LEFT(dense(layout, b, b_lead)),
           beta, ON_LEFT(dense(layout, c, c_lead)));
}

void RULE(trmm)(Option layout, Option side, Option part, Option transpose, Option diagonal, long m, long n, T alpha,
                T *a, long a_lead, T *b, long b_lead) {
  Matrix other = ON_LEFT(dense(layout, b, b_lead));
  multiply(ORDER, ORDER, OTHERS, alpha, ON_LEFT(TRIANGLE), other, 0, other);
}

void RULE(trsm)(Option layout, Option side, Option part, Option transpose, Option diagonal, long m, long n, T alpha,
                T *a, long a_lead, T *b, long b_lead) {
  solve(ORDER, OTHERS, alpha, ON_LEFT(TRIANGLE), ON_LEFT(dense(layout, b, b_lead)));
}

// The product behind Rust's ndarray and nalgebra.
void RULE(strided)(long rows, long depth, long columns, T alpha, T *a, long a_down, long a_across, T *b, long b_down,
                   long b_across, T beta, T *c, long c_down, long c_across) {
  multiply(rows, depth, columns, alpha, (Matrix){a, a_down, a_across}, (Matrix){b, b_down, b_across}, beta,
           (Matrix){c, c_down, c_across});
}
#endif
