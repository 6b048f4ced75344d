// Elementwise functions, four neighbours in a row of the result to a work-item. The host writes the
// kernel through defines: INPUTS and LINKS are counts, TYPES has four bits of dtype for each input,
// RESULT is the result's dtype, and LINK0 and so on each have a function and three operands.
#pragma OPENCL FP_CONTRACT OFF

// The values of tenon_fn.
// clang-format off
enum {
  FN_ABS, FN_NEG, FN_SIGN, FN_RELU, FN_CLAMP, FN_FLOOR, FN_CEIL, FN_ROUND, FN_TRUNC, FN_RECIPROCAL,
  FN_SQRT, FN_EXP, FN_LOG, FN_SIN, FN_COS, FN_TAN, FN_ASIN, FN_ACOS, FN_ATAN, FN_SINH, FN_COSH,
  FN_TANH, FN_ASINH, FN_ACOSH, FN_ATANH, FN_ERF, FN_SIGMOID, FN_SILU, FN_GELU, FN_GELU_TANH,
  FN_SOFTPLUS, FN_SOFTSIGN, FN_LEAKY_RELU, FN_ELU, FN_HARD_SIGMOID, FN_HARD_SWISH, FN_IS_NAN,
  FN_IS_INF, FN_NOT, FN_ADD, FN_SUB, FN_MUL, FN_DIV, FN_POW, FN_MIN, FN_MAX, FN_MOD, FN_FMOD,
  FN_PRELU, FN_EQUAL, FN_LESS, FN_LESS_EQUAL, FN_GREATER, FN_GREATER_EQUAL, FN_AND, FN_OR, FN_XOR,
  FN_WHERE
};
// clang-format on

#if DTYPE == I8 || DTYPE == U8 || DTYPE == I32 || DTYPE == I64
typedef long4 value;

INLINE value from_main(raw4 bits) {
  return DTYPE == I8 ? convert_long4(as_char4(convert_uchar4(bits)))
                     : (DTYPE == I32 ? convert_long4(as_int4(convert_uint4(bits)))
                                     : as_long4(convert_ulong4(bits)));
}

INLINE raw4 to_main(value x) {
  return (raw4)((raw)x.x, (raw)x.y, (raw)x.z, (raw)x.w);
}

INLINE value times(value a, value b) {
  return as_long4(as_ulong4(a) * as_ulong4(b));
}

INLINE value plus(value a, value b) {
  return as_long4(as_ulong4(a) + as_ulong4(b));
}

INLINE value power(value base, value exponent) {
  value result = -(exponent >= 0 || base == 1 || base == -1);
  for (ulong4 rest = as_ulong4(exponent); any(rest != 0); rest >>= 1, base = times(base, base))
    result = select(result, times(result, base), (rest & 1) != 0);
  return result;
}

INLINE value apply(int fn, value a, value b, value condition, float alpha, float beta) {
  // A device may trap on these divisors.
  const value traps = b == 0 || b == -1;
  const value by = select(b, (value)1, traps);
  switch (fn) {
    case FN_ABS: return as_long4(abs(a));
    case FN_NEG: return times(a, -1);
    case FN_SIGN: return (a < 0) - (a > 0);
    case FN_RELU: return max(a, (value)0);
    case FN_ADD: return plus(a, b);
    case FN_SUB: return plus(a, times(b, -1));
    case FN_MUL: return times(a, b);
    case FN_DIV: return select(a / by, times(a, b), traps);
    case FN_POW: return power(a, b);
    case FN_MIN: return min(a, b);
    case FN_MAX: return max(a, b);
    case FN_MOD: return a % by + (b & (a % by != 0 && (a < 0) != (b < 0)));
    case FN_FMOD: return a % by;
    case FN_PRELU: return select(a, times(a, b), a < 0);
    case FN_EQUAL: return -(a == b);
    case FN_LESS: return -(a < b);
    case FN_LESS_EQUAL: return -(a <= b);
    case FN_GREATER: return -(a > b);
    case FN_GREATER_EQUAL: return -(a >= b);
    default: return select(b, a, condition != 0);
  }
}
#else
// A bool is 0 or 1.
typedef float4 value;
#define from_main from_raw4
#define to_main to_raw4

INLINE value truth(int4 mask) {
  return select((value)0, (value)1, mask);
}

// PoCL's sines of a vector go wrong in the small elements when another one is huge.
#define EACH(function, a) (value)(function(a.x), function(a.y), function(a.z), function(a.w))

INLINE value sigmoid(value x) {
  const value small = exp(-fabs(x));
  return select((value)1, small, x < 0) / (1 + small);
}

INLINE value floored_remainder(value a, value b) {
  const value rest = fmod(a, b);
  return select(rest, rest + b, rest != 0 && (rest < 0) != (b < 0));
}

INLINE value apply(int fn, value a, value b, value condition, float alpha, float beta) {
  switch (fn) {
    case FN_ABS: return fabs(a);
    case FN_NEG: return -a;
    case FN_SIGN: return select(truth(a > 0) - truth(a < 0), a, isnan(a));
    case FN_RELU: return select(a, (value)0, a < 0);
    case FN_CLAMP: return clamp_real4(a, alpha, beta);
    case FN_FLOOR: return floor(a);
    case FN_CEIL: return ceil(a);
    case FN_ROUND: return rint(a);
    case FN_TRUNC: return trunc(a);
    case FN_RECIPROCAL: return 1 / a;
    case FN_SQRT: return sqrt(a);
    case FN_EXP: return exp(a);
    case FN_LOG: return log(a);
    case FN_SIN: return EACH(sin, a);
    case FN_COS: return EACH(cos, a);
    case FN_TAN: return EACH(tan, a);
    case FN_ASIN: return asin(a);
    case FN_ACOS: return acos(a);
    case FN_ATAN: return atan(a);
    case FN_SINH: return sinh(a);
    case FN_COSH: return cosh(a);
    case FN_TANH: return tanh(a);
    case FN_ASINH: return asinh(a);
    case FN_ACOSH: return acosh(a);
    case FN_ATANH: return atanh(a);
    case FN_ERF: return erf(a);
    case FN_SIGMOID: return sigmoid(a);
    case FN_SILU: return a * sigmoid(a);
    case FN_GELU: return a * (0.5f + 0.5f * erf(a * M_SQRT1_2_F));
    case FN_GELU_TANH: return a * sigmoid(a * (a * a * 0.0713548163f + 1.59576912f));
    case FN_SOFTPLUS: return select(a, (value)0, a < 0) + log1p(exp(-fabs(a)));
    case FN_SOFTSIGN: return a / (1 + fabs(a));
    case FN_LEAKY_RELU: return select(a, alpha * a, a < 0);
    case FN_ELU: return beta * select(a, alpha * expm1(a), a < 0);
    case FN_HARD_SIGMOID: return clamp_real4(alpha * a + beta, 0, 1);
    case FN_HARD_SWISH: return a * clamp_real4((a + 3) * (1.0f / 6), 0, 1);
    case FN_IS_NAN: return truth(isnan(a));
    case FN_IS_INF: return truth(isinf(a));
    case FN_NOT: return truth(a == 0);
    case FN_ADD: return a + b;
    case FN_SUB: return a - b;
    case FN_MUL: return a * b;
    case FN_DIV: return a / b;
    case FN_POW: return all(b == 2) ? a * a : select(pow(a, b), a * a, b == 2);
    case FN_MIN: return select(a, b, b < a || isnan(b));
    case FN_MAX: return select(a, b, b > a || isnan(b));
    case FN_MOD: return floored_remainder(a, b);
    case FN_FMOD: return fmod(a, b);
    case FN_PRELU: return select(a, a * b, a < 0);
    case FN_EQUAL: return truth(a == b);
    case FN_LESS: return truth(a < b);
    case FN_LESS_EQUAL: return truth(a <= b);
    case FN_GREATER: return truth(a > b);
    case FN_GREATER_EQUAL: return truth(a >= b);
    case FN_AND: return a * b;
    case FN_OR: return truth(a + b != 0);
    case FN_XOR: return truth(a != b);
    default: return select(b, a, condition != 0);
  }
}
#endif

// For a tensor of another dtype than the main one.
INLINE float load_other(int dtype, global const char *from, index_t at) {
  if (dtype == BOOL) return from[at] != 0;
  return from_bits(
      dtype, dtype == F32 ? ((global const uint *)from)[at] : ((global const ushort *)from)[at]);
}

INLINE void store_other(int dtype, global char *to, index_t at, float x) {
  if (dtype == BOOL) to[at] = x != 0;
  if (dtype == F32) ((global float *)to)[at] = x;
  if (dtype == F16 || dtype == BF16) ((global ushort *)to)[at] = to_bits(dtype, x);
}

// An input that does not move along the row gives one element four times.
INLINE value load(int dtype, global const char *from, index_t at, bool moves, index_t count) {
  if (dtype == DTYPE) {
    global const raw *first = (global const raw *)from + at;
    return from_main(moves ? load4(first, count, 0) : (raw4)*first);
  }
  const index_t last = moves ? count - 1 : 0;
  return (value)(load_other(dtype, from, at), load_other(dtype, from, at + min(last, (index_t)1)),
                 load_other(dtype, from, at + min(last, (index_t)2)),
                 load_other(dtype, from, at + min(last, (index_t)3)));
}

#define AXES ELEMENTWISE_AXES(INPUTS)
#define LOAD(i)                                                                    \
  if (i < INPUTS && (LINK0 >> 15 != ANY_FN || i < p.inputs)) {                     \
    slots[i] = load(TYPES >> 4 * i & 15, POINTER(char, x##i), offsets[i % INPUTS], \
                    p.strides[i % INPUTS * AXES] != 0, count);                     \
  }
#define STEP(i)                                                                             \
  slots[8 + i] = apply(LINK##i >> 15 != ANY_FN ? LINK##i >> 15 : p.fn, slots[LINK##i & 31], \
                       slots[LINK##i >> 5 & 31], slots[LINK##i >> 10 & 31], p.alpha[i], p.beta[i])

typedef struct {
  long y, x0, x1, x2, x3, x4, x5, x6, x7;
} elementwise_places;

kernel void elementwise(elementwise_params p, elementwise_places places, BUFFERS) {
  index_t rest = get_global_id(0);
  if (rest >= p.rows.items) return;
  const index_t column = 4 * split_off(&rest, p.rows.sizes[0]);
  const index_t count = p.rows.width - column, first = rest * (index_t)p.rows.width + column;
  index_t offsets[INPUTS];
  UNROLL for (int i = 0; i < INPUTS; i++) offsets[i] = column * (index_t)p.strides[i * AXES];
  UNROLL for (int axis = 1; axis < AXES; axis++) {
    if (axis < p.rows.rank) {
      const index_t place = split_off(&rest, p.rows.sizes[axis]);
      UNROLL for (int i = 0; i < INPUTS; i++) offsets[i] +=
          place * (index_t)p.strides[i * AXES + axis];
    }
  }
  value slots[8 + LINKS];
  slots[1] = slots[2] = 0;
  LOAD(0);
  LOAD(1);
  LOAD(2);
  LOAD(3);
  LOAD(4);
  LOAD(5);
  LOAD(6);
  LOAD(7);
  STEP(0);
#if LINKS > 1
  STEP(1);
#endif
#if LINKS > 2
  STEP(2);
#endif
#if LINKS > 3
  STEP(3);
#endif
#if LINKS > 4
  STEP(4);
#endif
#if LINKS > 5
  STEP(5);
#endif
#if LINKS > 6
  STEP(6);
#endif
#if LINKS > 7
  STEP(7);
#endif
#if LINKS > 8
  STEP(8);
#endif
#if LINKS > 9
  STEP(9);
#endif
#if LINKS > 10
  STEP(10);
#endif
#if LINKS > 11
  STEP(11);
#endif
#if LINKS > 12
  STEP(12);
#endif
#if LINKS > 13
  STEP(13);
#endif
#if LINKS > 14
  STEP(14);
#endif
#if LINKS > 15
  STEP(15);
#endif
  const value y = slots[8 + LINKS - 1];
  if (RESULT == DTYPE) {
    store4(POINTER(raw, y) + first, count, to_main(y));
    return;
  }
  store_other(RESULT, POINTER(char, y), first, y.x);
  if (count > 1) store_other(RESULT, POINTER(char, y), first + 1, y.y);
  if (count > 2) store_other(RESULT, POINTER(char, y), first + 2, y.z);
  if (count > 3) store_other(RESULT, POINTER(char, y), first + 3, y.w);
}
