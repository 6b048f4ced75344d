// The definition of each number format, as conversions to and from f64. They have no branches, so
// that they vectorize, and they hold in any rounding mode.
#include <string.h>

#include "tenon/tenon.h"
#include "tenon/vectorized.h"

// A floating-point format of 8 or 16 bits. Codes are magnitudes, without the sign bit.
typedef struct minifloat {
  int32_t fraction_bits, bias;
  int32_t sign_bit;
  int32_t largest;   // the code of the largest finite value
  int32_t overflow;  // what larger values become: infinity, or `largest`
  int32_t nan;       // equal to sign_bit where NaN takes the place of -0
} minifloat;

static const minifloat minifloats[] = {
    [TENON_F16] = {10, 15, 0x8000, 0x7bff, 0x7c00, 0x7e00},
    [TENON_BF16] = {7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7fc0},
    [TENON_F8E4M3] = {3, 7, 0x80, 0x7e, 0x7e, 0x7f},
    [TENON_F8E4M3FNUZ] = {3, 8, 0x80, 0x7f, 0x7f, 0x80},
};

// The upper half of an f64 has its sign, its exponent and this many bits of its fraction.
enum { UPPER_FRACTION = 20, F64_BIAS = 1023, UPPER_INFINITY = 0x7ff00000, UPPER_NAN = 0x7ff80000 };

static TENON_INLINED int32_t larger(int32_t a, int32_t b) {
  return a > b ? a : b;
}

static TENON_INLINED double decode(minifloat format, int32_t bits) {
  const int32_t code = bits & (format.sign_bit - 1);
  // Subnormals share the first binade's step.
  const int32_t binade = larger(code >> format.fraction_bits, 1);
  const int32_t steps = code - ((binade - 1) << format.fraction_bits);
  const bool is_nan = (bits == format.nan) | (code > format.overflow);
  uint32_t upper = (uint32_t)(binade - format.bias - format.fraction_bits + F64_BIAS)
                   << UPPER_FRACTION;
  upper = code > format.largest ? UPPER_INFINITY : upper;
  upper = is_nan ? UPPER_NAN : upper | (bits >= format.sign_bit ? UINT32_C(1) << 31 : 0);
  const uint64_t step_bits = (uint64_t)upper << 32;
  double step;
  memcpy(&step, &step_bits, sizeof step);
  return steps * step;
}

static TENON_INLINED int32_t encode(minifloat format, double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  const int32_t upper = (int32_t)(bits >> 32);
  // Of the lower half, it only matters whether it is 0.
  const int32_t magnitude = (upper & INT32_MAX) | ((uint32_t)bits != 0);
  const int32_t exponent = (magnitude >> UPPER_FRACTION) - F64_BIAS + format.bias;
  const int32_t binade = larger(exponent, 1);
  const int32_t significand = (magnitude & ((1 << UPPER_FRACTION) - 1)) | 1 << UPPER_FRACTION;
  const int32_t lost = -larger(format.fraction_bits - UPPER_FRACTION + exponent - binade, -30);
  const int32_t steps = (significand + (1 << (lost - 1)) - 1 + (significand >> lost & 1)) >> lost;
  int32_t code = ((binade - 1) << format.fraction_bits) + steps;
  code = code > format.largest ? format.overflow : code;
  const bool has_sign = (upper < 0) & ((code != 0) | (format.nan != format.sign_bit));
  return magnitude > UPPER_INFINITY ? format.nan : code | (has_sign ? format.sign_bit : 0);
}

// For a value that fits an i32.
static TENON_INLINED int32_t round_to_even(double value) {
  const int32_t whole = (int32_t)value;
  // The step away from 0: an odd number takes it from a half on, and an even one only above that.
  const int32_t if_odd = (int32_t)((value - whole) * 2);
  const int32_t if_even = (int32_t)((value - whole) * (2 - 0x1p-52));
  return whole + if_even + (whole & 1) * (if_odd - if_even);
}

static int64_t saturate(double value, int64_t least, int64_t greatest) {
  if (isnan(value)) return 0;
  if (value <= (double)least) return least;
  if (value >= (double)greatest) return greatest;
  const int64_t even = (int64_t)(value / 2) * 2;
  return even + round_to_even(value - (double)even);
}

// The same for 8 bits, in two loops that each vectorize.
static TENON_INLINED void narrow_to_bytes(const double *from, int64_t count, double least,
                                          uint8_t *to) {
  enum { CHUNK = 256 };
  double held[CHUNK];
  for (int64_t first = 0; first < count; first += CHUNK) {
    const int64_t length = tenon_min(count - first, CHUNK);
    for (int64_t i = 0; i < length; i++) {
      const double value = isnan(from[first + i]) ? 0 : from[first + i];
      const double raised = value > least ? value : least;
      held[i] = raised < least + UINT8_MAX ? raised : least + UINT8_MAX;
    }
    for (int64_t i = 0; i < length; i++) to[first + i] = (uint8_t)round_to_even(held[i]);
  }
}

TENON_VECTORIZED static void widen(tenon_dtype dtype, const void *from, int64_t count,
                                   double *restrict to) {
  switch (dtype) {
    case TENON_F32:
      for (int64_t i = 0; i < count; i++) to[i] = ((const float *)from)[i];
      break;
    case TENON_F64:
      for (int64_t i = 0; i < count; i++) to[i] = ((const double *)from)[i];
      break;
    case TENON_F16:
    case TENON_BF16:
      for (int64_t i = 0; i < count; i++) {
        to[i] = decode(minifloats[dtype], ((const uint16_t *)from)[i]);
      }
      break;
    case TENON_F8E4M3:
    case TENON_F8E4M3FNUZ:
      for (int64_t i = 0; i < count; i++) {
        to[i] = decode(minifloats[dtype], ((const uint8_t *)from)[i]);
      }
      break;
    case TENON_I8:
    case TENON_QS8:
    case TENON_QC8:
      for (int64_t i = 0; i < count; i++) to[i] = ((const int8_t *)from)[i];
      break;
    case TENON_U8:
    case TENON_QU8:
      for (int64_t i = 0; i < count; i++) to[i] = ((const uint8_t *)from)[i];
      break;
    case TENON_BOOL:
      for (int64_t i = 0; i < count; i++) to[i] = ((const uint8_t *)from)[i] != 0;
      break;
    case TENON_I32:
      for (int64_t i = 0; i < count; i++) to[i] = ((const int32_t *)from)[i];
      break;
    case TENON_I64:
      for (int64_t i = 0; i < count; i++) to[i] = (double)((const int64_t *)from)[i];
      break;
    case TENON_DTYPE_COUNT: break;
  }
}

TENON_VECTORIZED static void narrow(tenon_dtype dtype, const double *from, int64_t count,
                                    void *restrict to) {
  const int32_t least_byte = dtype == TENON_U8 || dtype == TENON_QU8 ? 0 : INT8_MIN;
  switch (dtype) {
    case TENON_F32:
      for (int64_t i = 0; i < count; i++) ((float *)to)[i] = (float)from[i];
      break;
    case TENON_F64:
      for (int64_t i = 0; i < count; i++) ((double *)to)[i] = from[i];
      break;
    case TENON_F16:
    case TENON_BF16:
      for (int64_t i = 0; i < count; i++) {
        ((uint16_t *)to)[i] = (uint16_t)encode(minifloats[dtype], from[i]);
      }
      break;
    case TENON_F8E4M3:
    case TENON_F8E4M3FNUZ:
      for (int64_t i = 0; i < count; i++) {
        ((uint8_t *)to)[i] = (uint8_t)encode(minifloats[dtype], from[i]);
      }
      break;
    case TENON_I8:
    case TENON_QS8:
    case TENON_QC8:
    case TENON_U8:
    case TENON_QU8: narrow_to_bytes(from, count, least_byte, to); break;
    case TENON_BOOL:
      for (int64_t i = 0; i < count; i++) ((uint8_t *)to)[i] = from[i] != 0;
      break;
    case TENON_I32:
      for (int64_t i = 0; i < count; i++) {
        ((int32_t *)to)[i] = (int32_t)saturate(from[i], INT32_MIN, INT32_MAX);
      }
      break;
    case TENON_I64:
      for (int64_t i = 0; i < count; i++) {
        ((int64_t *)to)[i] = saturate(from[i], INT64_MIN, INT64_MAX);
      }
      break;
    case TENON_DTYPE_COUNT: break;
  }
}

void tenon_widen(tenon_dtype dtype, const void *from, int64_t count, double *to) {
  widen(dtype, from, count, to);
}

void tenon_narrow(tenon_dtype dtype, const double *from, int64_t count, void *to) {
  narrow(dtype, from, count, to);
}

// The bits of floats of one sign are in the order of their magnitudes.
TENON_VECTORIZED static void finite_range(const float *values, int64_t count, double range[2]) {
  enum { INFINITE = 0x7f800000 };
  int32_t ends[2] = {0, 0};
  for (int64_t i = 0; i < count; i++) {
    int32_t bits;
    memcpy(&bits, &values[i], sizeof bits);
    const int32_t size = bits & INT32_MAX & -((bits & INT32_MAX) < INFINITE);
    ends[0] = larger(ends[0], size & -(bits < 0));
    ends[1] = larger(ends[1], size & -(bits >= 0));
  }
  float sizes[2];
  memcpy(sizes, ends, sizeof sizes);
  if (-sizes[0] < range[0]) range[0] = -sizes[0];
  if (sizes[1] > range[1]) range[1] = sizes[1];
}

void tenon_finite_range(const float *values, int64_t count, double range[2]) {
  finite_range(values, count, range);
}
