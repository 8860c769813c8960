// Derivatives of library functions for which Enzyme has no rule, or a wrong one. A call of NAME
// in differentiated code becomes one of derive_NAME. This is C for its complex and long double.
//
// The value is always the library's own. Only the slope is stated here.
#define _GNU_SOURCE
#include <complex.h>
#include <math.h>
#include <stddef.h>

// Has the value of `value`, and its derivative plus `slope` times that of `x`.
#define CHAIN(F) enzyme_chain##F
// Has the value of `x`, and no derivative.
#define HELD(F) enzyme_held##F
#define RULE __attribute__((flatten))

#define UNARY(T, F, name, slope)                                               \
  RULE T derive_##name##F(T active) {                                          \
    T x = HELD(F)(active), y = name##F(x);                                     \
    return CHAIN(F)(active, slope, y);                                         \
  }

#define BINARY(T, F, name, by_a, by_b)                                         \
  RULE T derive_##name##F(T active_a, T active_b) {                            \
    T a = HELD(F)(active_a), b = HELD(F)(active_b), y = name##F(a, b);         \
    return CHAIN(F)(active_a, by_a, CHAIN(F)(active_b, by_b, y));              \
  }

#define ORDERED(T, F, name)                                                    \
  RULE T derive_##name##F(int n, T active) {                                   \
    T x = HELD(F)(active);                                                     \
    return CHAIN(F)(active, (name##F(n - 1, x) - name##F(n + 1, x)) / 2, name##F(n, x)); \
  }

#define SCALING(T, F, name, Exponent)                                          \
  RULE T derive_##name##F(T active, Exponent n) {                              \
    return CHAIN(F)(active, name##F(1, n), name##F(HELD(F)(active), n));       \
  }

#define ANALYTIC(T, F, name, slope)                                            \
  RULE T complex derive_##name##F(T complex active) {                          \
    T complex z = held##F(active), w = name##F(z);                             \
    return chain##F(active, slope, w);                                         \
  }

#define REAL_RULES(T, F)                                                       \
  __attribute__((const)) T CHAIN(F)(T x, T slope, T value), HELD(F)(T x), hypot##F(T, T); \
  static T digamma##F(T x) {                                                   \
    T sum = 0, pi = M_PIl;                                                     \
    if (x < 0.5)                                                               \
      sum = -pi * cos##F(pi * x) / sin##F(pi * x), x = 1 - x;                  \
    for (int step = 0; step < 24; step++)                                      \
      sum -= 1 / (x + step);                                                   \
    T far = x + 24, u = 1 / (far * far);                                       \
    T tail = (T)1 / 252 - u * ((T)1 / 240 - u * ((T)1 / 132 - u * 691 / 32760)); \
    return sum + log##F(far) - 1 / (2 * far) - u * ((T)1 / 12 - u * ((T)1 / 120 - u * tail)); \
  }                                                                            \
  UNARY(T, F, lgamma, digamma##F(x))                                           \
  UNARY(T, F, tgamma, y * digamma##F(x))                                       \
  UNARY(T, F, exp10, y * (T)M_LN10l)                                           \
  UNARY(T, F, tan, 1 + y * y)                                                  \
  UNARY(T, F, cbrt, 1 / (3 * y * y))                                           \
  UNARY(T, F, erf, (T)M_2_SQRTPIl * exp##F(-x * x))                            \
  UNARY(T, F, erfc, -(T)M_2_SQRTPIl * exp##F(-x * x))                          \
  UNARY(T, F, j0, -j1##F(x))                                                   \
  UNARY(T, F, y0, -y1##F(x))                                                   \
  UNARY(T, F, j1, (j0##F(x) - jn##F(2, x)) / 2)                                \
  UNARY(T, F, y1, (y0##F(x) - yn##F(2, x)) / 2)                                \
  ORDERED(T, F, jn)                                                            \
  ORDERED(T, F, yn)                                                            \
  SCALING(T, F, ldexp, int)                                                    \
  SCALING(T, F, scalbn, int)                                                   \
  SCALING(T, F, scalbln, long)                                                 \
  UNARY(T, F, asinh, 1 / hypot##F(x, 1))                                       \
  UNARY(T, F, acosh, 1 / (sqrt##F(x - 1) * sqrt##F(x + 1)))                    \
  BINARY(T, F, hypot, y == 0 ? 0 : a / y, y == 0 ? 0 : b / y)                  \
  BINARY(T, F, atan2, b / hypot##F(a, b) / hypot##F(a, b), -a / hypot##F(a, b) / hypot##F(a, b)) \
  BINARY(T, F, fdim, a > b, -(a > b))                                          \
  BINARY(T, F, fmod, 1, rint##F((y - a) / b))                                  \
  BINARY(T, F, remainder, 1, rint##F((y - a) / b))                             \
  BINARY(T, F, nextafter, 1, 0)                                                \
  RULE T derive_lgamma##F##_r(T active, int *sign) {                           \
    int own_sign;                                                              \
    T x = HELD(F)(active), y = lgamma##F##_r(x, &own_sign);                    \
    *sign = own_sign;                                                          \
    return CHAIN(F)(active, digamma##F(x), y);                                 \
  }                                                                            \
  RULE T derive_remquo##F(T a, T b, int *quotient) {                           \
    int own_quotient;                                                          \
    remquo##F(HELD(F)(a), HELD(F)(b), &own_quotient);                          \
    *quotient = own_quotient;                                                  \
    return derive_remainder##F(a, b);                                          \
  }                                                                            \
  RULE T derive_frexp##F(T active, int *exponent) {                            \
    int own_exponent;                                                          \
    T y = frexp##F(HELD(F)(active), &own_exponent);                            \
    *exponent = own_exponent;                                                  \
    return CHAIN(F)(active, ldexp##F(1, -own_exponent), y);                    \
  }                                                                            \
  RULE T derive_modf##F(T active, T *whole) {                                  \
    T own_whole, y = modf##F(HELD(F)(active), &own_whole);                     \
    *whole = own_whole;                                                        \
    return CHAIN(F)(active, 1, y);                                             \
  }                                                                            \
  RULE void derive_sincos##F(T active, T *sine, T *cosine) {                   \
    T x = HELD(F)(active), s = sin##F(x), c = cos##F(x);                       \
    *sine = CHAIN(F)(active, c, s), *cosine = CHAIN(F)(active, -s, c);         \
  }

#define COMPLEX_RULES(T, F, Kind)                                              \
  static T complex held##F(T complex z) {                                      \
    return __builtin_complex(HELD(F)(__real__ z), HELD(F)(__imag__ z));        \
  }                                                                            \
  static T real_chain##F(T complex z, T by_real, T by_imaginary, T value) {    \
    return CHAIN(F)(__real__ z, by_real, CHAIN(F)(__imag__ z, by_imaginary, value)); \
  }                                                                            \
  static T complex chain##F(T complex z, T complex slope, T complex value) {   \
    return __builtin_complex(real_chain##F(z, __real__ slope, -__imag__ slope, __real__ value), \
                             real_chain##F(z, __imag__ slope, __real__ slope, __imag__ value)); \
  }                                                                            \
  ANALYTIC(T, F, cexp, w)                                                      \
  ANALYTIC(T, F, clog, 1 / z)                                                  \
  ANALYTIC(T, F, clog10, 1 / (z * (T)M_LN10l))                                 \
  ANALYTIC(T, F, csqrt, 1 / (2 * w))                                           \
  ANALYTIC(T, F, csin, ccos##F(z))                                             \
  ANALYTIC(T, F, ccos, -csin##F(z))                                            \
  ANALYTIC(T, F, ctan, 1 + w * w)                                              \
  ANALYTIC(T, F, csinh, ccosh##F(z))                                           \
  ANALYTIC(T, F, ccosh, csinh##F(z))                                           \
  ANALYTIC(T, F, ctanh, 1 - w * w)                                             \
  ANALYTIC(T, F, casin, 1 / ccos##F(w))                                        \
  ANALYTIC(T, F, cacos, -1 / csin##F(w))                                       \
  ANALYTIC(T, F, catan, 1 / (1 + z * z))                                       \
  ANALYTIC(T, F, casinh, 1 / ccosh##F(w))                                      \
  ANALYTIC(T, F, cacosh, 1 / csinh##F(w))                                      \
  ANALYTIC(T, F, catanh, 1 / (1 - z * z))                                      \
  ANALYTIC(T, F, cproj, 1)                                                     \
  RULE T complex derive_conj##F(T complex z) { return __builtin_complex(__real__ z, -__imag__ z); } \
  RULE T derive_creal##F(T complex z) { return __real__ z; }                   \
  RULE T derive_cimag##F(T complex z) { return __imag__ z; }                   \
  RULE T derive_cabs##F(T complex active) {                                    \
    T complex z = held##F(active);                                             \
    T length = cabs##F(z);                                                     \
    return real_chain##F(active, __real__ z / length, __imag__ z / length, length); \
  }                                                                            \
  RULE T derive_carg##F(T complex active) {                                    \
    T complex z = held##F(active), slope = 1 / z;                              \
    return real_chain##F(active, __imag__ slope, __real__ slope, carg##F(z));  \
  }                                                                            \
  RULE T complex derive_cpow##F(T complex active_a, T complex active_b) {      \
    T complex a = held##F(active_a), b = held##F(active_b), w = cpow##F(a, b); \
    T complex by_a = b == 1 ? 1 : b * cpow##F(a, b - 1), by_b = a == 0 ? 0 : w * clog##F(a); \
    return chain##F(active_a, by_a, chain##F(active_b, by_b, w));              \
  }                                                                            \
  RULE T complex derive___mul##Kind##3(T p, T q, T r, T s) {                   \
    T complex active_a = __builtin_complex(p, q), active_b = __builtin_complex(r, s); \
    T complex a = held##F(active_a), b = held##F(active_b);                    \
    return chain##F(active_a, b, chain##F(active_b, a, a * b));                \
  }                                                                            \
  RULE T complex derive___div##Kind##3(T p, T q, T r, T s) {                   \
    T complex active_a = __builtin_complex(p, q), active_b = __builtin_complex(r, s); \
    T complex a = held##F(active_a), b = held##F(active_b), w = a / b;         \
    return chain##F(active_a, 1 / b, chain##F(active_b, -w / b, w));           \
  }

#define RULES(T, F, Kind) REAL_RULES(T, F) COMPLEX_RULES(T, F, Kind)

RULES(float, f, sc)
RULES(double, , dc)
#ifdef __x86_64__
RULES(long double, l, xc)
#else
RULES(long double, l, tc)
#endif

// Enzyme casts the shadow too, which fails on one that is only zeros.
void *__dynamic_cast(void *object, void *from, void *to, ptrdiff_t hint);

__attribute__((noinline)) ptrdiff_t enzyme_inactive_cast(char *object, void *from, void *to, ptrdiff_t hint) {
  char *cast = __dynamic_cast(object, from, to, hint);
  return cast ? cast - object : 1;
}

void *derive___dynamic_cast(char *object, void *from, void *to, ptrdiff_t hint) {
  ptrdiff_t distance = enzyme_inactive_cast(object, from, to, hint);
  return distance == 1 ? NULL : object + distance;
}
