// From scaled values, none of them NaN, to quantized results.
#ifndef TENON_CPU_KERNELS_REQUANTIZE_H
#define TENON_CPU_KERNELS_REQUANTIZE_H

#include "simd/formats.h"

// Gives the codes of four vectors as one of bytes, in the order of `round`.
INLINE vi four_codes_by(vi (*round)(const vf *, int32_t), const tenon_scaling *scaling,
                        bool is_unsigned, const vf scaled[4]) {
  const int32_t shift = is_unsigned ? 128 : 0;
  vf held[4];
  UNROLL for (int32_t v = 0; v < 4; v++) held[v] = at_most(scaled[v], splat((float)scaling->high));
  if (scaling->low + scaling->zero_point - shift > INT8_MIN) {
    UNROLL for (int32_t v = 0; v < 4; v++) held[v] = at_least(held[v], splat((float)scaling->low));
  }
  return round(held, scaling->zero_point - shift) ^ (int32_t)((uint32_t)shift * 0x01010101U);
}

INLINE vi four_codes(const tenon_scaling *scaling, bool is_unsigned, const vf scaled[4]) {
  return four_codes_by(round_to_bytes, scaling, is_unsigned, scaled);
}

// Takes `count` values, in four vectors or in one.
INLINE void store_scaled(const tenon_scaling *scaling, bool is_unsigned, const vf *scaled,
                         int64_t count, int32_t vectors, char *to) {
  if (vectors == 4) {
    store_lanes(to, 4, LANES, four_codes(scaling, is_unsigned, scaled));
  } else {
    store_lanes(to, 1, count,
                round_number_within(scaled[0], scaling->low, scaling->high, scaling->zero_point));
  }
}

#endif
