// The definition of each number format, as conversions to and from f64.
#include <string.h>

#include "tenon/tenon.h"

// A floating-point format of 8 or 16 bits. Codes are magnitudes, without the sign bit.
typedef struct minifloat {
  int32_t fraction_bits, bias;
  uint32_t sign_bit;
  uint32_t largest;   // the code of the largest finite value
  uint32_t overflow;  // what larger values become: infinity, or `largest`
  uint32_t nan;       // equal to sign_bit where NaN takes the place of -0
} minifloat;

static const minifloat minifloats[] = {
    [TENON_F16] = {10, 15, 0x8000, 0x7bff, 0x7c00, 0x7e00},
    [TENON_BF16] = {7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7fc0},
    [TENON_F8E4M3] = {3, 7, 0x80, 0x7e, 0x7e, 0x7f},
    [TENON_F8E4M3FNUZ] = {3, 8, 0x80, 0x7f, 0x7f, 0x80},
};

static inline double power_of_two(int32_t exponent) {
  const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline double decode(const minifloat *format, uint32_t bits) {
  const uint32_t code = bits & (format->sign_bit - 1);
  const double sign = (bits & format->sign_bit) != 0 ? -1 : 1;
  if (bits == format->nan) return NAN;
  if (code > format->largest) return code == format->overflow ? sign * INFINITY : NAN;
  // Subnormals share the first binade's step.
  const int32_t binade = (int32_t)tenon_max(code >> format->fraction_bits, 1);
  const uint32_t steps = code - ((uint32_t)(binade - 1) << format->fraction_bits);
  return sign * steps * power_of_two(binade - format->bias - format->fraction_bits);
}

// For a magnitude below 2^52, in any rounding mode.
static inline int64_t round_to_even(double magnitude) {
  const int64_t whole = (int64_t)magnitude;
  const double rest = magnitude - (double)whole;
  return whole + ((rest > 0.5) | ((rest == 0.5) & (int32_t)(whole & 1)));
}

static inline uint32_t encode(const minifloat *format, double value) {
  if (isnan(value)) return format->nan;
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  const int32_t binade = (int32_t)tenon_max((int64_t)(bits >> 52 & 0x7ff) - 1023 + format->bias, 1);
  int64_t code = (int64_t)(binade - 1) << format->fraction_bits;
  if (code <= format->largest) {
    code +=
        round_to_even(fabs(value) * power_of_two(format->bias + format->fraction_bits - binade));
  }
  if (code > format->largest) code = format->overflow;
  if (code == 0 && format->nan == format->sign_bit) return 0;
  return (uint32_t)code | (uint32_t)(bits >> 63) * format->sign_bit;
}

static inline int64_t saturate(double value, int64_t least, int64_t greatest) {
  if (isnan(value)) return 0;
  if (value <= (double)least) return least;
  if (value >= (double)greatest) return greatest;
  if (fabs(value) >= 0x1p52) return (int64_t)value;
  return round_to_even(fabs(value)) * (value < 0 ? -1 : 1);
}

void tenon_widen(tenon_dtype dtype, const void *from, int64_t count, double *to) {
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
        to[i] = decode(&minifloats[dtype], ((const uint16_t *)from)[i]);
      }
      break;
    case TENON_F8E4M3:
    case TENON_F8E4M3FNUZ:
      for (int64_t i = 0; i < count; i++) {
        to[i] = decode(&minifloats[dtype], ((const uint8_t *)from)[i]);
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

void tenon_narrow(tenon_dtype dtype, const double *from, int64_t count, void *to) {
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
        ((uint16_t *)to)[i] = (uint16_t)encode(&minifloats[dtype], from[i]);
      }
      break;
    case TENON_F8E4M3:
    case TENON_F8E4M3FNUZ:
      for (int64_t i = 0; i < count; i++) {
        ((uint8_t *)to)[i] = (uint8_t)encode(&minifloats[dtype], from[i]);
      }
      break;
    case TENON_I8:
    case TENON_QS8:
    case TENON_QC8:
      for (int64_t i = 0; i < count; i++) {
        ((int8_t *)to)[i] = (int8_t)saturate(from[i], INT8_MIN, INT8_MAX);
      }
      break;
    case TENON_U8:
    case TENON_QU8:
      for (int64_t i = 0; i < count; i++) {
        ((uint8_t *)to)[i] = (uint8_t)saturate(from[i], 0, UINT8_MAX);
      }
      break;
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
