// Every dtype of up to 16 bits, and f32, to and from f32 lanes. `dtype` should be a constant.
#ifndef TENON_CPU_SIMD_FORMATS_H
#define TENON_CPU_SIMD_FORMATS_H

#include "simd/simd.h"

INLINE vi sign_extend_bytes(vi bytes) {
  return (vi)((vu)bytes << 24) >> 24;
}

INLINE vf from_bf16(vi bits) {
  return (vf)((vu)bits << 16);
}

// Drops the low `dropped` bits of an f32, rounding to nearest even.
INLINE vi round_bits(vi bits, int32_t dropped) {
  const vu all = (vu)bits;
  return (vi)((all + ((1U << (dropped - 1)) - 1) + (all >> dropped & 1)) >> dropped);
}

INLINE vi is_nan(vf x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

INLINE vi to_bf16(vf x) {
  return select_lanes(is_nan(x), splat_int(0x7fc0), round_bits((vi)x, 16));
}

INLINE vf magnitude(vf x) {
  return (vf)((vi)x & INT32_MAX);
}

INLINE vf clamp_lanes(vf x, float low, float high) {
  return at_most(at_least(x, splat(low)), splat(high));
}

// Holds x, which is not NaN, to a range within ±2^22, rounds it to nearest even, and adds `plus`.
INLINE vi round_number_within(vf x, int32_t low, int32_t high, int32_t plus) {
  const vf big = splat(0x1.8p23F);
  return (vi)(clamp_lanes(x, (float)low, (float)high) + big) - ((vi)big - plus);
}

// NaN gives 0.
INLINE vi round_within(vf x, int32_t low, int32_t high) {
  return round_number_within((vf)((vi)x & ~is_nan(x)), low, high, 0);
}

INLINE vf from_fp8(tenon_dtype dtype, vi bits) {
  const bool fnuz = dtype == TENON_F8E4M3FNUZ;
  // With its fields moved into an f16, a code is too small by the difference of the biases.
  const vf value = from_f16((bits & 0x7f) << 7 | (bits & 0x80) << 8) * (fnuz ? 128.0F : 256.0F);
  return (vf)select_lanes(fnuz ? bits == 0x80 : (bits & 0x7f) == 0x7f, (vi)splat(NAN), (vi)value);
}

INLINE vi to_fp8(tenon_dtype dtype, vf x) {
  const bool fnuz = dtype == TENON_F8E4M3FNUZ;
  const vf size = at_most(magnitude(x), splat(fnuz ? 240.0F : 448.0F));
  const vi normal = round_bits((vi)size, 20) - ((127 - (fnuz ? 8 : 7)) << 3);
  const vi subnormal = round_within(size * (fnuz ? 1024.0F : 512.0F), 0, 8);
  const vi code = select_lanes(size < (fnuz ? 0x1p-7F : 0x1p-6F), subnormal, normal);
  const vi sign = (vi)((vu)x >> 24) & 0x80 & (fnuz ? code != 0 : splat_int(-1));
  return select_lanes(is_nan(x), splat_int(fnuz ? 0x80 : 0x7f), code | sign);
}

INLINE bool is_signed_byte(tenon_dtype dtype) {
  return dtype == TENON_I8 || dtype == TENON_QS8 || dtype == TENON_QC8;
}

// A quantized element counts as its stored integer.
INLINE vf from_bits(tenon_dtype dtype, vi bits) {
  if (dtype == TENON_F32) return (vf)bits;
  if (dtype == TENON_F16) return from_f16(bits);
  if (dtype == TENON_BF16) return from_bf16(bits);
  if (tenon_dtype_in(dtype, TENON_DTYPES_FP8)) return from_fp8(dtype, bits);
  if (dtype == TENON_BOOL) bits = (bits != 0) & 1;
  return __builtin_convertvector(is_signed_byte(dtype) ? sign_extend_bytes(bits) : bits, vf);
}

INLINE vi to_bits(tenon_dtype dtype, vf x) {
  if (dtype == TENON_F32) return (vi)x;
  if (dtype == TENON_F16) return to_f16(x);
  if (dtype == TENON_BF16) return to_bf16(x);
  if (tenon_dtype_in(dtype, TENON_DTYPES_FP8)) return to_fp8(dtype, x);
  if (dtype == TENON_BOOL) return (x != 0) & 1;
  return is_signed_byte(dtype) ? round_within(x, INT8_MIN, INT8_MAX)
                               : round_within(x, 0, UINT8_MAX);
}

// These two take the elements from `index` on.
INLINE vf load_real(tenon_dtype dtype, const void *from, int64_t index, int64_t count) {
  const int32_t size = tenon_dtype_size(dtype);
  const char *first = (const char *)from + index * size;
  if (dtype == TENON_F16 && count >= LANES) return load_f16(first);
  if (is_signed_byte(dtype) && count >= LANES) return __builtin_convertvector(load_i8(first), vf);
  return from_bits(dtype, load_lanes(first, size, count));
}

INLINE void store_real(tenon_dtype dtype, void *to, int64_t index, int64_t count, vf x) {
  const int32_t size = tenon_dtype_size(dtype);
  char *first = (char *)to + index * size;
  if (dtype == TENON_F16 && count >= LANES) {
    store_f16(first, x);
  } else {
    store_lanes(first, size, count, to_bits(dtype, x));
  }
}

#endif
