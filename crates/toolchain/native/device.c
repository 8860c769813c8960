// The built-in functions of OpenCL and CUDA, in terms of the C library's, which have rules. Only
// differentiated code calls these. The link step turns the C library's names back afterwards.
#ifdef __OPENCL_C_VERSION__
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define BUILT_IN(T, name, F) __attribute__((overloadable)) T name
#else
#define BUILT_IN(T, name, F) T __nv_##name##F
#endif
#define PURE __attribute__((const))
#define PI 3.14159265358979323846

#define ONE_ARGUMENT(X, T, F)                                                  \
  X(T, F, sin) X(T, F, cos) X(T, F, tan) X(T, F, asin) X(T, F, acos) X(T, F, atan) X(T, F, sinh) X(T, F, cosh) \
  X(T, F, tanh) X(T, F, asinh) X(T, F, acosh) X(T, F, atanh) X(T, F, exp) X(T, F, exp2) X(T, F, exp10)         \
  X(T, F, expm1) X(T, F, log) X(T, F, log2) X(T, F, log10) X(T, F, log1p) X(T, F, sqrt) X(T, F, cbrt)          \
  X(T, F, erf) X(T, F, erfc) X(T, F, lgamma) X(T, F, tgamma) X(T, F, fabs) X(T, F, floor) X(T, F, ceil)        \
  X(T, F, trunc) X(T, F, round) X(T, F, rint)
#define TWO_ARGUMENTS(X, T, F)                                                 \
  X(T, F, pow) X(T, F, atan2) X(T, F, hypot) X(T, F, fmod) X(T, F, remainder) X(T, F, fdim) X(T, F, fmin) X(T, F, fmax) X(T, F, copysign)
// Each has a formula.
#define COMPOSED(X, T, F)                                                      \
  X(T, F, rsqrt, 1 / c_sqrt##F(x)) X(T, F, sinpi, c_sin##F((T)PI * x)) X(T, F, cospi, c_cos##F((T)PI * x))

#define DECLARE1(T, F, name) PURE T c_##name##F(T) __asm__(#name #F);
#define DECLARE2(T, F, name) PURE T c_##name##F(T, T) __asm__(#name #F);
#define DEFINE(T, F, name, formula) BUILT_IN(T, name, F)(T x) { return formula; }
#define DEFINE1(T, F, name) DEFINE(T, F, name, c_##name##F(x))
#define DEFINE2(T, F, name) BUILT_IN(T, name, F)(T x, T y) { return c_##name##F(x, y); }
#define SCALARS(T, F)                                                          \
  ONE_ARGUMENT(DECLARE1, T, F) TWO_ARGUMENTS(DECLARE2, T, F)                   \
  ONE_ARGUMENT(DEFINE1, T, F) TWO_ARGUMENTS(DEFINE2, T, F) COMPOSED(DEFINE, T, F) \
  BUILT_IN(T, fma, F)(T x, T y, T z) { return __builtin_fma##F(x, y, z); }

SCALARS(float, f)
SCALARS(double, )

#ifndef __OPENCL_C_VERSION__

#define FAST(name) float __nv_fast_##name##f(float x) { return c_##name##f(x); }
FAST(sin) FAST(cos) FAST(tan) FAST(exp) FAST(exp10) FAST(log) FAST(log2) FAST(log10)
float __nv_fast_powf(float x, float y) { return c_powf(x, y); }
float __nv_fast_fdividef(float x, float y) { return x / y; }
float __nv_saturatef(float x) { return x > 1 ? 1 : x > 0 ? x : 0; }

#define CUDA_ONLY(T, F)                                                        \
  T __nv_powi##F(T x, int n) { return c_pow##F(x, n); }                        \
  T __nv_normcdf##F(T x) { return c_erfc##F(-x / c_sqrt##F(2)) / 2; }          \
  void __nv_sincos##F(T x, T *sine, T *cosine) { *sine = c_sin##F(x), *cosine = c_cos##F(x); } \
  /* Threads may share a shadow, unless it is their own memory, which has no atomics. */ \
  void enzyme_add_##T##_0(T *to, T term) {                                     \
    if (__nvvm_isspacep_local(to))                                             \
      *to += term;                                                             \
    else                                                                       \
      __atomic_fetch_add(to, term, __ATOMIC_RELAXED);                          \
  }

CUDA_ONLY(float, f)
CUDA_ONLY(double, )

#else

#define OVERLOAD __attribute__((overloadable))
// Enzyme needs the number of each lane as a constant.
#define EACH(N) _Pragma("unroll") for (int i = 0; i < N; i++)
#define LANES(V, formula) { V result = 0; EACH(__builtin_vectorelements(V)) result[i] = formula; return result; }
#define LANES1(V, F, name) OVERLOAD V name(V x) LANES(V, name(x[i]))
#define LANES2(V, F, name) OVERLOAD V name(V x, V y) LANES(V, name(x[i], y[i]))
#define LANES_COMPOSED(V, F, name, formula) LANES1(V, F, name)

#define APPROXIMATE(V, prefix)                                                 \
  OVERLOAD V prefix##sin(V x) { return sin(x); }                               \
  OVERLOAD V prefix##cos(V x) { return cos(x); }                               \
  OVERLOAD V prefix##tan(V x) { return tan(x); }                               \
  OVERLOAD V prefix##exp(V x) { return exp(x); }                               \
  OVERLOAD V prefix##exp2(V x) { return exp2(x); }                             \
  OVERLOAD V prefix##exp10(V x) { return exp10(x); }                           \
  OVERLOAD V prefix##log(V x) { return log(x); }                               \
  OVERLOAD V prefix##log2(V x) { return log2(x); }                             \
  OVERLOAD V prefix##log10(V x) { return log10(x); }                           \
  OVERLOAD V prefix##sqrt(V x) { return sqrt(x); }                             \
  OVERLOAD V prefix##rsqrt(V x) { return rsqrt(x); }                           \
  OVERLOAD V prefix##recip(V x) { return 1 / x; }                              \
  OVERLOAD V prefix##divide(V x, V y) { return x / y; }                        \
  OVERLOAD V prefix##powr(V x, V y) { return pow(x, y); }

// `S` is `V`, or the type of its lanes.
#define WITH_BOUNDS(V, S, T)                                                   \
  OVERLOAD V min(V x, S y) { return fmin(x, (V)y); }                           \
  OVERLOAD V max(V x, S y) { return fmax(x, (V)y); }                           \
  OVERLOAD V clamp(V x, S low, S high) { return fmin(fmax(x, (V)low), (V)high); } \
  OVERLOAD V mix(V x, V y, S part) { return x + (y - x) * part; }              \
  OVERLOAD V step(S edge, V x) { return x < (V)edge ? (V)0 : (V)1; }           \
  OVERLOAD V smoothstep(S low, S high, V x) {                                  \
    V t = clamp((x - low) / (high - low), (S)0, (S)1);                         \
    return t * t * (3 - 2 * t);                                                \
  }

#define ANY_WIDTH(V, T, SUM)                                                   \
  WITH_BOUNDS(V, V, T) APPROXIMATE(V, native_) APPROXIMATE(V, half_)           \
  OVERLOAD V mad(V x, V y, V z) { return x * y + z; }                          \
  OVERLOAD V powr(V x, V y) { return pow(x, y); }                              \
  OVERLOAD V tanpi(V x) { return tan((T)PI * x); }                             \
  OVERLOAD V radians(V x) { return x * (T)(PI / 180); }                        \
  OVERLOAD V degrees(V x) { return x * (T)(180 / PI); }                        \
  OVERLOAD V sign(V x) { return x > 0 ? (V)1 : x < 0 ? (V)-1 : (V)0; }         \
  OVERLOAD T dot(V x, V y) { V terms = x * y; SUM }                            \
  OVERLOAD T length(V x) { return sqrt(dot(x, x)); }                           \
  OVERLOAD T distance(V x, V y) { return length(x - y); }                      \
  OVERLOAD V normalize(V x) { return dot(x, x) == 0 ? x : x / length(x); }     \
  OVERLOAD T fast_length(V x) { return length(x); }                            \
  OVERLOAD T fast_distance(V x, V y) { return distance(x, y); }                \
  OVERLOAD V fast_normalize(V x) { return normalize(x); }

#define LOAD(V, T, N, space) OVERLOAD V vload##N(__SIZE_TYPE__ at, const space T *from) LANES(V, from[N * at + i])
#define STORE(V, T, N, space) OVERLOAD void vstore##N(V x, __SIZE_TYPE__ at, space T *to) { EACH(N) to[N * at + i] = x[i]; }
#define IN_SPACES(X, ...) X(__VA_ARGS__, global) X(__VA_ARGS__, local) X(__VA_ARGS__, private) X(__VA_ARGS__, generic)
#define SINCOS(V, space) OVERLOAD V sincos(V x, space V *cosine) { *cosine = cos(x); return sin(x); }

#define VECTOR(T, F, N)                                                        \
  typedef T T##N __attribute__((ext_vector_type(N)));                          \
  ONE_ARGUMENT(LANES1, T##N, F) TWO_ARGUMENTS(LANES2, T##N, F) COMPOSED(LANES_COMPOSED, T##N, F) \
  OVERLOAD T##N fma(T##N x, T##N y, T##N z) LANES(T##N, fma(x[i], y[i], z[i])) \
  OVERLOAD T##N fmin(T##N x, T y) { return fmin(x, (T##N)y); }                 \
  OVERLOAD T##N fmax(T##N x, T y) { return fmax(x, (T##N)y); }                 \
  ANY_WIDTH(T##N, T, T sum = 0; EACH(N) sum += terms[i]; return sum;) \
  WITH_BOUNDS(T##N, T, T)                                                      \
  IN_SPACES(LOAD, T##N, T, N) LOAD(T##N, T, N, constant) IN_SPACES(STORE, T##N, T, N) IN_SPACES(SINCOS, T##N)

// Work-items may share a shadow. The number is that of the address space.
#define ADD(T, Bits, space, number)                                            \
  void enzyme_add_##T##_##number(space T *to, T term) {                        \
    space Bits *bits = (space Bits *)to;                                       \
    for (Bits seen = *bits, old = ~seen; old != seen;)                         \
      old = seen, seen = __sync_val_compare_and_swap(bits, old, __builtin_astype(__builtin_astype(old, T) + term, Bits)); \
  }

#define OPENCL_ONLY(T, F, Bits)                                                \
  ANY_WIDTH(T, T, return terms;) IN_SPACES(SINCOS, T)                          \
  VECTOR(T, F, 2) VECTOR(T, F, 3) VECTOR(T, F, 4) VECTOR(T, F, 8) VECTOR(T, F, 16) \
  OVERLOAD T pown(T x, int n) { return pow(x, (T)n); }                         \
  OVERLOAD T##3 cross(T##3 a, T##3 b) { return a.yzx * b.zxy - a.zxy * b.yzx; } \
  OVERLOAD T##4 cross(T##4 a, T##4 b) { return (T##4)(cross(a.xyz, b.xyz), 0); } \
  ADD(T, Bits, global, 1) ADD(T, Bits, local, 3)                               \
  void enzyme_add_##T##_0(private T *to, T term) { *to += term; }              \
  void enzyme_add_##T##_4(generic T *to, T term) {                             \
    if (to_global(to))                                                         \
      enzyme_add_##T##_1(to_global(to), term);                                 \
    else if (to_local(to))                                                     \
      enzyme_add_##T##_3(to_local(to), term);                                  \
    else                                                                       \
      *to += term;                                                             \
  }

OPENCL_ONLY(float, f, int)
OPENCL_ONLY(double, , long)

#endif
