// From i32 sums to quantized results.
#ifndef TENON_CPU_KERNELS_REQUANTIZE_H
#define TENON_CPU_KERNELS_REQUANTIZE_H

#include "simd/formats.h"

typedef int64_t wide_lanes __attribute__((vector_size(8 * LANES)));

// The result is exact up to ±2^20, which is beyond every limit.
INLINE vf multiply_rndnu(vi sum, vf multiplier) {
  const wide_lanes significand =
      __builtin_convertvector(((vi)multiplier & 0x7fffff) | 0x800000, wide_lanes);
  const wide_lanes shift = __builtin_convertvector((150 - ((vi)multiplier >> 23)) & 63, wide_lanes);
  const wide_lanes half = (((wide_lanes){0} + 1) << shift) >> 1;
  const wide_lanes rounded =
      (__builtin_convertvector(sum, wide_lanes) * significand + half) >> shift;
  const vf rough = __builtin_convertvector(sum, vf) * multiplier;
  const vf exact = __builtin_convertvector(__builtin_convertvector(rounded, vi), vf);
  return (vf)select_lanes(magnitude(rough) < 0x1p20F, (vi)exact, (vi)rough);
}

// Takes `count` sums, in four vectors or in one.
INLINE void store_scaled(const tenon_scaling *scaling, bool is_unsigned, const vf *scaled,
                         int64_t count, int32_t vectors, char *to) {
  const int32_t shift = vectors == 4 && is_unsigned ? 128 : 0;
  vi codes[4];
  UNROLL for (int32_t v = 0; v < vectors; v++) {
    codes[v] =
        round_number_within(scaled[v], scaling->low, scaling->high, scaling->zero_point - shift);
  }
  if (vectors == 4) {
    store_lanes(to, 4, LANES, pack_bytes(codes) ^ (int32_t)((uint32_t)shift * 0x01010101U));
  } else {
    store_lanes(to, 1, count, codes[0]);
  }
}

#endif
