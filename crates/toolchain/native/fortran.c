// Parts of flang's run-time library, as loops over numbers that Enzyme can follow. A call of
// _FortranANAME in differentiated code becomes one of derive_NAME.
//
// Types and ranks are nearly always constants once these are inlined, and the other cases fold away.
#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#define RULE __attribute__((always_inline))
#define HELPER static inline RULE
#define EACH_DIMENSION(k, rank) _Pragma("clang loop unroll(full)") for (int k = 0; k < (rank); k++)

// The standard's CFI_cdesc_t. That of a derived type has the type's description after the dimensions.
typedef struct { long lower, extent, stride; } Dimension;
typedef struct {
  char *base;
  long element_bytes;
  int version;
  unsigned char rank, type, attribute, extra;
  Dimension dim[];
} Array;
enum { ALLOCATABLE = 2 };
enum { INTEGER8 = 10, REAL4 = 27, REAL8, COMPLEX4 = 34, COMPLEX8, LAST_COMPLEX = 38, FIRST_REAL = 25, CHARACTER = 40, DERIVED = 42 };

typedef struct { int code; const void *derived; } Type;

// The link step makes these for each derived type, from its description.
bool enzyme_fortran_knows(const void *derived);
void enzyme_fortran_copy(const void *derived, char *to, const char *from);
void enzyme_fortran_clear(const void *derived, char *element);
void enzyme_fortran_destroy(const void *derived, char *element);
_Noreturn void enzyme_fortran_unknown_type(void);

// Under these names, functions are only called, and nothing is differentiated.
void *enzyme_disguised_memmove(void *, const void *, size_t), *enzyme_disguised_memset(void *, int, size_t);

// For what holds no derivative. Characters are padded with blanks.
HELPER void move_bytes(char *to, long to_bytes, const char *from, long from_bytes) {
  enzyme_disguised_memmove(to, from, to_bytes < from_bytes ? to_bytes : from_bytes);
  if (to_bytes > from_bytes)
    enzyme_disguised_memset(to + from_bytes, ' ', to_bytes - from_bytes);
}

HELPER Type type_of(const Array *a) {
  return (Type){a->type, a->type == DERIVED ? *(const void **)&a->dim[a->rank] : NULL};
}

HELPER Type either_type(const Array *a, const Array *b) { return type_of(__builtin_constant_p(a->type) ? a : b); }

// Where it is not, a call is left to the library, and is refused if a derivative reaches it.
HELPER bool is_known(Type type) {
  int code = type.code;
  bool is_known = code == DERIVED ? enzyme_fortran_knows(type.derived)
                                  : code < FIRST_REAL || code == REAL4 || code == REAL8 || code == COMPLEX4 ||
                                        code == COMPLEX8 || code == LAST_COMPLEX + 1 || code == CHARACTER;
  if (!__builtin_constant_p(code) && !is_known)
    enzyme_fortran_unknown_type();
  return !__builtin_constant_p(code) || is_known;
}

HELPER long count(const Array *a) {
  long product = 1;
  EACH_DIMENSION(k, a->rank) product *= a->dim[k].extent;
  return product;
}

// In array element order. A scalar is its every element.
HELPER char *at(const Array *a, long index) {
  long offset = 0;
  EACH_DIMENSION(k, a->rank) {
    bool is_last = k + 1 == a->rank;
    offset += (is_last ? index : index % a->dim[k].extent) * a->dim[k].stride;
    index /= is_last ? 1 : a->dim[k].extent;
  }
  return a->base + offset;
}

HELPER char *at2(const Array *a, long row, long column) {
  return a->base + row * a->dim[0].stride + column * a->dim[1].stride;
}

// Where the type is not a constant, Enzyme would take the same memory for both kinds of number.
extern const bool enzyme_fortran_uses_float, enzyme_fortran_uses_double;
#define MOVE(T, index)                                                         \
  if (!__builtin_constant_p(type.code) && !enzyme_fortran_uses_##T)            \
    enzyme_fortran_unknown_type();                                             \
  ((T *)to)[index] = ((const T *)from)[index]

HELPER void move(Type type, char *to, long to_bytes, const char *from, long from_bytes) {
  switch (type.code) {
  case COMPLEX4: MOVE(float, 1);
  case REAL4: MOVE(float, 0); break;
  case COMPLEX8: MOVE(double, 1);
  case REAL8: MOVE(double, 0); break;
  case DERIVED: enzyme_fortran_copy(type.derived, to, from); break;
  default: move_bytes(to, to_bytes, from, from_bytes);
  }
}

// To an element of a new array.
HELPER void place(Type type, char *to, const char *from, long bytes) {
  if (type.code == DERIVED)
    enzyme_fortran_clear(type.derived, to);
  move(type, to, bytes, from, bytes);
}

HELPER char *new_block(long bytes) { return malloc(bytes > 0 ? bytes : 1); }

HELPER void release(Type type, char *block, long elements, long bytes) {
  if (type.code == DERIVED)
    for (long i = 0; i < elements; i++)
      enzyme_fortran_destroy(type.derived, block + i * bytes);
  free(block);
}

HELPER void deallocate(Type type, Array *a) {
  if (a->base)
    release(type, a->base, count(a), a->element_bytes);
  a->base = NULL;
}

HELPER void set_strides(Array *a) {
  long stride = a->element_bytes;
  EACH_DIMENSION(k, a->rank) a->dim[k].stride = stride, stride *= a->dim[k].extent;
}

HELPER void allocate(Array *a) {
  set_strides(a);
  a->base = new_block(count(a) * a->element_bytes);
}

HELPER void set_extent(Array *result, int k, long extent) { result->dim[k].lower = 1, result->dim[k].extent = extent; }

// The start of the run of elements along the first dimension that has this number.
HELPER char *column(const Array *a, long index) {
  long offset = 0;
  EACH_DIMENSION(k, a->rank - 1) {
    bool is_last = k + 2 == a->rank;
    offset += (is_last ? index : index % a->dim[k + 1].extent) * a->dim[k + 1].stride;
    index /= is_last ? 1 : a->dim[k + 1].extent;
  }
  return a->base + offset;
}

HELPER void move_all(Type type, const Array *to, const Array *from) {
  long columns = 1, rows = to->rank ? to->dim[0].extent : 1;
  long to_stride = to->rank ? to->dim[0].stride : 0, from_stride = from->rank ? from->dim[0].stride : 0;
  EACH_DIMENSION(k, to->rank - 1) columns *= to->dim[k + 1].extent;
  for (long j = 0; j < columns; j++) {
    char *target = column(to, j), *source = column(from, j);
    for (long i = 0; i < rows; i++)
      move(type, target + i * to_stride, to->element_bytes, source + i * from_stride, from->element_bytes);
  }
}

HELPER void take_shape(Array *to, const Array *from) {
  EACH_DIMENSION(k, from->rank) to->dim[k].lower = from->dim[k].lower, to->dim[k].extent = from->dim[k].extent;
  to->element_bytes = from->element_bytes;
  set_strides(to);
}

// The link step answers this where it can prove it.
__attribute__((const)) bool enzyme_disguised_are_apart(const void *, const void *);

HELPER void assign(Type type, Array *to, const Array *from, bool may_allocate) {
  long bytes = from->element_bytes;
  bool is_new = may_allocate && (!to->base || to->element_bytes != bytes);
  EACH_DIMENSION(k, from->rank) is_new |= may_allocate && to->dim[k].extent != from->dim[k].extent;
  if (type.code != DERIVED && __builtin_constant_p(type.code) && enzyme_disguised_are_apart(to->base, from->base)) {
    if (is_new) {
      free(to->base);
      take_shape(to, from);
      allocate(to);
    }
    return move_all(type, to, from);
  }
  long elements = count(from->rank ? from : to);
  char *block = new_block(elements * bytes);
  for (long i = 0; i < elements; i++)
    place(type, block + i * bytes, at(from, i), bytes);
  if (is_new) {
    deallocate(type, to);
    take_shape(to, from);
    to->base = block;
  } else {
    for (long i = 0; i < elements; i++)
      move(type, at(to, i), to->element_bytes, block + i * bytes, bytes);
    release(type, block, elements, bytes);
  }
}

// For the functions that the link step makes, of an allocatable component.
RULE void derive_component_copy(int code, const void *derived, int rank, Array *to, Array *from) {
  to->rank = rank;
  if (from->base)
    assign((Type){code, derived}, to, from, true);
  else
    deallocate((Type){code, derived}, to);
}

RULE void derive_component_destroy(int code, const void *derived, int rank, Array *a) {
  a->rank = rank;
  deallocate((Type){code, derived}, a);
}

RULE void derive_component_move(int code, const void *derived, long elements, long bytes, char *to, const char *from) {
  for (long i = 0; i < elements; i++)
    move((Type){code, derived}, to + i * bytes, bytes, from + i * bytes, bytes);
}

#define SOURCE const char *file, int line
#define UNLESS_KNOWN(type, name, ...) if (!is_known(type)) return _FortranA##name(__VA_ARGS__)
#define DEFINE(Result, name, ...) Result _FortranA##name(__VA_ARGS__); RULE Result derive_##name(__VA_ARGS__)

DEFINE(void, Assign, Array *to, const Array *from, SOURCE) {
  UNLESS_KNOWN(either_type(to, from), Assign, to, from, file, line);
  assign(either_type(to, from), to, from, to->attribute == ALLOCATABLE);
}

// The elements of `to` are not yet set up.
DEFINE(void, AssignTemporary, Array *to, const Array *from, SOURCE) {
  Type type = either_type(to, from);
  UNLESS_KNOWN(type, AssignTemporary, to, from, file, line);
  if (type.code == DERIVED && to->base)
    for (long i = 0; i < count(to); i++)
      enzyme_fortran_clear(type.derived, at(to, i));
  assign(type, to, from, to->attribute == ALLOCATABLE);
}

DEFINE(void, CopyInAssign, Array *temporary, const Array *from, SOURCE) {
  Type type = type_of(from);
  UNLESS_KNOWN(type, CopyInAssign, temporary, from, file, line);
  *temporary = *from;
  temporary->attribute = ALLOCATABLE, temporary->base = NULL;
  if (type.code == DERIVED)
    *(const void **)&temporary->dim[from->rank] = type.derived;
  assign(type, temporary, from, true);
}

DEFINE(void, CopyOutAssign, Array *to, Array *temporary, SOURCE) {
  UNLESS_KNOWN(type_of(temporary), CopyOutAssign, to, temporary, file, line);
  if (to)
    assign(either_type(temporary, to), to, temporary, false);
  deallocate(type_of(temporary), temporary);
}

// It sets default values, which have no derivative.
void enzyme_disguised__FortranAInitialize(const Array *, SOURCE);

DEFINE(void, Initialize, const Array *a, SOURCE) {
  UNLESS_KNOWN(type_of(a), Initialize, a, file, line);
  if (a->type == DERIVED) {
    for (long i = 0; i < count(a); i++)
      enzyme_fortran_clear(type_of(a).derived, at(a, i));
    enzyme_disguised__FortranAInitialize(a, file, line);
  }
}

DEFINE(void, Destroy, const Array *a) {
  UNLESS_KNOWN(type_of(a), Destroy, a);
  if (a->type == DERIVED && a->base)
    for (long i = 0; i < count(a); i++)
      enzyme_fortran_destroy(type_of(a).derived, at(a, i));
}

RULE void derive_DestroyWithoutFinalization(const Array *a) { derive_Destroy(a); }

RULE void derive_AllocatableSetBounds(Array *a, int k, long lower, long upper) {
  a->dim[k].lower = upper < lower ? 1 : lower, a->dim[k].extent = upper < lower ? 0 : upper - lower + 1;
}

// The library reports a failure, and changes nothing.
#define STATUS bool has_status, const Array *message, SOURCE
int enzyme_disguised__FortranAAllocatableAllocate(Array *, long *, STATUS, void *), enzyme_disguised__FortranAAllocatableDeallocate(Array *, STATUS);

DEFINE(int, AllocatableAllocate, Array *a, long *stream, STATUS, void *copier) {
  UNLESS_KNOWN(type_of(a), AllocatableAllocate, a, stream, has_status, message, file, line, copier);
  if (a->base) {
    Array allocated = {(char *)1, 1, a->version, 0, INTEGER8, ALLOCATABLE};
    return enzyme_disguised__FortranAAllocatableAllocate(&allocated, stream, has_status, message, file, line, copier);
  }
  allocate(a);
  derive_Initialize(a, file, line);
  return 0;
}

DEFINE(int, AllocatableAllocateSource, Array *a, const Array *source, STATUS) {
  UNLESS_KNOWN(type_of(a), AllocatableAllocateSource, a, source, has_status, message, file, line);
  int status = derive_AllocatableAllocate(a, NULL, has_status, message, file, line, NULL);
  if (!status)
    assign(either_type(a, source), a, source, false);
  return status;
}

DEFINE(int, AllocatableDeallocate, Array *a, STATUS) {
  UNLESS_KNOWN(type_of(a), AllocatableDeallocate, a, has_status, message, file, line);
  if (!a->base) {
    Array unallocated = {NULL, 1, a->version, 0, INTEGER8, ALLOCATABLE};
    return enzyme_disguised__FortranAAllocatableDeallocate(&unallocated, has_status, message, file, line);
  }
  deallocate(type_of(a), a);
  return 0;
}

DEFINE(void, AllocatableApplyMold, Array *a, const Array *mold, int rank) {
  UNLESS_KNOWN(type_of(a), AllocatableApplyMold, a, mold, rank);
  if (!a->base) {
    a->element_bytes = mold->element_bytes;
    EACH_DIMENSION(k, mold->rank) a->dim[k] = mold->dim[k];
  }
}

DEFINE(int, MoveAlloc, Array *to, Array *from, const void *declared, STATUS) {
  UNLESS_KNOWN(either_type(to, from), MoveAlloc, to, from, declared, has_status, message, file, line);
  deallocate(either_type(to, from), to);
  to->base = from->base, to->element_bytes = from->element_bytes, from->base = NULL;
  EACH_DIMENSION(k, __builtin_constant_p(to->rank) ? to->rank : from->rank) to->dim[k] = from->dim[k];
  return 0;
}

// `[a, b, ...]`. The compiler allocates the result if it knows the size.
typedef struct { Array *result; long length, capacity; bool takes_length; } Constructor;

DEFINE(void, InitArrayConstructorVector, Constructor *list, Array *result, bool takes_length, SOURCE) {
  UNLESS_KNOWN(type_of(result), InitArrayConstructorVector, list, result, takes_length, file, line);
  list->result = result, list->length = 0, list->takes_length = takes_length;
  list->capacity = result->base ? result->dim[0].extent : 0;
  if (!result->base)
    set_extent(result, 0, 0);
}

// Gives the place of the new elements.
HELPER char *extend(Constructor *list, long more) {
  Array *a = list->result;
  long bytes = a->element_bytes, old = list->length;
  list->length += more;
  if (list->length > list->capacity || !a->base) {
    list->capacity = 2 * list->length;
    char *block = new_block(list->capacity * bytes);
    for (long i = 0; i < old; i++)
      place(type_of(a), block + i * bytes, a->base + i * bytes, bytes);
    release(type_of(a), a->base, old, bytes);
    a->base = block, a->dim[0].stride = bytes;
  }
  if (list->length > a->dim[0].extent)
    a->dim[0].extent = list->length;
  return a->base + old * bytes;
}

DEFINE(void, PushArrayConstructorValue, Constructor *list, const Array *from) {
  Array *a = list->result;
  Type type = either_type(from, a);
  UNLESS_KNOWN(type, PushArrayConstructorValue, list, from);
  if (list->takes_length && !a->base)
    a->element_bytes = from->element_bytes;
  char *end = extend(list, count(from));
  for (long i = 0; i < count(from); i++) {
    if (type.code == DERIVED)
      enzyme_fortran_clear(type.derived, end + i * a->element_bytes);
    move(type, end + i * a->element_bytes, a->element_bytes, at(from, i), from->element_bytes);
  }
}

DEFINE(void, PushArrayConstructorSimpleScalar, Constructor *list, const char *from) {
  UNLESS_KNOWN(type_of(list->result), PushArrayConstructorSimpleScalar, list, from);
  place(type_of(list->result), extend(list, 1), from, list->result->element_bytes);
}

// What `forall` and `where` put aside. A stack of values owns their data.
enum { HIGHEST_RANK = 7 };
typedef struct { char *base; long element_bytes, rank, type, lowers[HIGHEST_RANK], extents[HIGHEST_RANK], strides[HIGHEST_RANK]; } Saved;
typedef struct { Saved *items; long length; } Stack;

RULE Stack *derive_CreateDescriptorStack(SOURCE) {
  Stack *stack = malloc(sizeof *stack);
  stack->items = NULL, stack->length = 0;
  return stack;
}

HELPER Saved *push(Stack *stack, const Array *a) {
  long length = stack->length++;
  if (a->rank > HIGHEST_RANK || a->type == DERIVED)
    enzyme_fortran_unknown_type();
  if (!(length & (length - 1)))
    stack->items = realloc(stack->items, (length ? 2 * length : 1) * sizeof(Saved));
  Saved *saved = &stack->items[length];
  saved->base = a->base, saved->element_bytes = a->element_bytes, saved->rank = a->rank, saved->type = a->type;
  EACH_DIMENSION(k, a->rank) saved->lowers[k] = a->dim[k].lower, saved->extents[k] = a->dim[k].extent, saved->strides[k] = a->dim[k].stride;
  return saved;
}

RULE void derive_PushDescriptor(Stack *stack, const Array *a) { push(stack, a); }

RULE void derive_DescriptorAt(Stack *stack, long index, Array *a) {
  const Saved *saved = &stack->items[index];
  a->base = saved->base, a->element_bytes = saved->element_bytes, a->rank = saved->rank, a->type = saved->type;
  a->attribute = a->extra = 0;
  for (int k = 0; k < saved->rank; k++)
    a->dim[k].lower = saved->lowers[k], a->dim[k].extent = saved->extents[k], a->dim[k].stride = saved->strides[k];
}

RULE void derive_DestroyDescriptorStack(Stack *stack) { free(stack->items), free(stack); }

RULE Stack *derive_CreateValueStack(SOURCE) { return derive_CreateDescriptorStack(file, line); }

RULE void derive_PushValue(Stack *stack, const Array *a) {
  Saved *saved = push(stack, a);
  long bytes = a->element_bytes, stride = bytes;
  if (!is_known(type_of(a)))
    enzyme_fortran_unknown_type();
  EACH_DIMENSION(k, a->rank) saved->strides[k] = stride, stride *= a->dim[k].extent;
  char *block = saved->base = new_block(stride);
  for (long i = 0; i < count(a); i++)
    move(type_of(a), block + i * bytes, bytes, at(a, i), bytes);
}

RULE void derive_ValueAt(Stack *stack, long index, Array *a) { derive_DescriptorAt(stack, index, a); }

RULE void derive_DestroyValueStack(Stack *stack) {
  for (long i = 0; i < stack->length; i++)
    free(stack->items[i].base);
  derive_DestroyDescriptorStack(stack);
}

// Gives element `i` of the result the element of `a` at `address`.
#define REARRANGE(address)                                                     \
  result->element_bytes = a->element_bytes;                                    \
  allocate(result);                                                            \
  for (long i = 0; i < count(result); i++)                                     \
    place(either_type(result, a), result->base + i * a->element_bytes, address, a->element_bytes)

DEFINE(void, Transpose, Array *result, const Array *a, SOURCE) {
  UNLESS_KNOWN(either_type(result, a), Transpose, result, a, file, line);
  long rows = a->dim[1].extent;
  set_extent(result, 0, rows), set_extent(result, 1, a->dim[0].extent);
  REARRANGE(at2(a, i / rows, i % rows));
}

DEFINE(void, Reshape, Array *result, const Array *a, const Array *shape, const Array *pad, const Array *order, SOURCE) {
  if (pad || order || !is_known(either_type(result, a)))
    return _FortranAReshape(result, a, shape, pad, order, file, line);
  EACH_DIMENSION(k, result->rank) set_extent(result, k, shape->type == INTEGER8 ? *(long *)at(shape, k) : *(int *)at(shape, k));
  REARRANGE(at(a, i));
}

DEFINE(void, Spread, Array *result, const Array *a, int dim, long copies, SOURCE) {
  UNLESS_KNOWN(either_type(result, a), Spread, result, a, dim, copies, file, line);
  long before = 1;
  EACH_DIMENSION(k, result->rank) {
    set_extent(result, k, k == dim - 1 ? (copies > 0 ? copies : 0) : a->dim[k - (k >= dim)].extent);
    before *= k < dim - 1 ? a->dim[k].extent : 1;
  }
  REARRANGE(at(a, i % before + i / (before * copies) * before));
}

DEFINE(void, CshiftVector, Array *result, const Array *a, long shift, SOURCE) {
  UNLESS_KNOWN(either_type(result, a), CshiftVector, result, a, shift, file, line);
  long length = a->dim[0].extent;
  set_extent(result, 0, length);
  REARRANGE(at(a, ((i + shift) % length + length) % length));
}

#define IS_CHOSEN(mask, i) (!(mask) || *at(mask, i))
#define ELEMENT(T, a, i) (*(const T *)at(a, i))

// `step` takes `x` into `result`. The second function is for the argument `dim`.
#define REDUCTION(T, name, KIND, start, step)                                  \
  HELPER T name##KIND(const Array *a, const Array *mask, long first, long stride, long length) { \
    T result = start;                                                          \
    for (long k = 0, i = first; k < length; k++, i += stride)                  \
      if (IS_CHOSEN(mask, i)) {                                                \
        T x = ELEMENT(T, a, i);                                                \
        result = step;                                                         \
      }                                                                        \
    return result;                                                             \
  }                                                                            \
  RULE T derive_##name##Real##KIND(const Array *a, SOURCE, int dim, const Array *mask) { \
    return name##KIND(a, mask, 0, 1, count(a));                                \
  }

#define NUMERIC_RULES(T, KIND, F, LARGEST)                                     \
  REDUCTION(T, Sum, KIND, 0, result + x)                                       \
  REDUCTION(T, Product, KIND, 1, result * x)                                   \
  REDUCTION(T, Maxval, KIND, -LARGEST, x > result ? x : result)                \
  REDUCTION(T, Minval, KIND, LARGEST, x < result ? x : result)                 \
  /* Scaled, so that no square overflows. */                                   \
  RULE T derive_Norm2_##KIND(const Array *a, SOURCE, int dim) {                \
    T scale = 0, sum = 0;                                                      \
    for (long i = 0; i < count(a); i++)                                        \
      scale = fmax##F(scale, fabs##F(ELEMENT(T, a, i)));                       \
    for (long i = 0; i < count(a) && scale > 0; i++)                           \
      sum += (ELEMENT(T, a, i) / scale) * (ELEMENT(T, a, i) / scale);          \
    return scale * sqrt##F(sum);                                               \
  }                                                                            \
  RULE T derive_DotProductReal##KIND(const Array *a, const Array *b, SOURCE) { \
    T sum = 0;                                                                 \
    for (long i = 0; i < a->dim[0].extent; i++)                                \
      sum += *(T *)(a->base + i * a->dim[0].stride) * *(T *)(b->base + i * b->dim[0].stride); \
    return sum;                                                                \
  }                                                                            \
  RULE T derive_ModReal##KIND(T a, T b, SOURCE) { return fmod##F(a, b); }      \
  RULE T derive_ModuloReal##KIND(T a, T b, SOURCE) {                           \
    T rest = fmod##F(a, b);                                                    \
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;               \
  }                                                                            \
  HELPER void multiply##KIND(Array *result, const Array *a, const Array *b, bool is_transposed) { \
    Dimension one = {1, 1, 0}, across = b->dim[0], columns = b->rank == 2 ? b->dim[1] : one; \
    Dimension rows = a->rank == 2 ? a->dim[is_transposed] : one, inner = a->dim[a->rank == 2 && !is_transposed]; \
    set_extent(result, 0, a->rank == 2 ? rows.extent : columns.extent);        \
    if (result->rank == 2)                                                     \
      set_extent(result, 1, columns.extent);                                   \
    allocate(result);                                                          \
    for (long j = 0; j < columns.extent; j++)                                  \
      for (long i = 0; i < rows.extent; i++) {                                 \
        T sum = 0;                                                             \
        for (long k = 0; k < inner.extent; k++)                                \
          sum += *(T *)(a->base + i * rows.stride + k * inner.stride) * *(T *)(b->base + k * across.stride + j * columns.stride); \
        ((T *)result->base)[j * rows.extent + i] = sum;                        \
      }                                                                        \
  }                                                                            \
  RULE void derive_MatmulReal##KIND##Real##KIND(Array *result, const Array *a, const Array *b, SOURCE) { \
    multiply##KIND(result, a, b, false);                                       \
  }                                                                            \
  RULE void derive_MatmulTransposeReal##KIND##Real##KIND(Array *result, const Array *a, const Array *b, SOURCE) { \
    multiply##KIND(result, a, b, true);                                        \
  }

NUMERIC_RULES(float, 4, f, FLT_MAX)
NUMERIC_RULES(double, 8, , DBL_MAX)

#define ALONG_A_DIMENSION(name)                                                \
  DEFINE(void, name##Dim, Array *result, const Array *a, int dim, SOURCE, const Array *mask) { \
    if (result->type != REAL4 && result->type != REAL8)                        \
      return _FortranA##name##Dim(result, a, dim, file, line, mask);           \
    long before = 1, length = a->dim[dim - 1].extent;                          \
    EACH_DIMENSION(k, result->rank) {                                          \
      set_extent(result, k, a->dim[k + (k >= dim - 1)].extent);                \
      before *= k < dim - 1 ? a->dim[k].extent : 1;                            \
    }                                                                          \
    allocate(result);                                                          \
    for (long i = 0; i < count(result); i++) {                                 \
      long first = i % before + i / before * before * length;                  \
      if (result->type == REAL4)                                               \
        ((float *)result->base)[i] = name##4(a, mask, first, before, length);  \
      else                                                                     \
        ((double *)result->base)[i] = name##8(a, mask, first, before, length); \
    }                                                                          \
  }

ALONG_A_DIMENSION(Sum)
ALONG_A_DIMENSION(Product)
ALONG_A_DIMENSION(Maxval)
ALONG_A_DIMENSION(Minval)
