// A vector as signed integers of 1, 2, 4 or 8 bytes. `size` should be a constant.
#ifndef TENON_CPU_SIMD_KEYS_H
#define TENON_CPU_SIMD_KEYS_H

#include "simd/simd.h"

enum { VECTOR_BYTES = 4 * LANES };

typedef int8_t v8 __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t v16 __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t v64 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t vu8 __attribute__((vector_size(VECTOR_BYTES)));

INLINE vi splat_key(int32_t size, int64_t value) {
  if (size == 1) return (vi)((v8){0} + (int8_t)value);
  if (size == 2) return (vi)((v16){0} + (int16_t)value);
  return size == 4 ? splat_int((int32_t)value) : (vi)((v64){0} + value);
}

INLINE vi keys_greater(int32_t size, vi a, vi b) {
  if (size == 1) return (vi)((v8)a > (v8)b);
  if (size == 2) return (vi)((v16)a > (v16)b);
  return size == 4 ? a > b : (vi)((v64)a > (v64)b);
}

// Negates the keys where `mask` is set. Only bytes may overflow.
INLINE vi negate_keys(int32_t size, vi keys, vi mask) {
  if (size == 1) return (vi)((vu8)(keys ^ mask) - (vu8)mask);
  if (size == 2) return (vi)((v16)(keys ^ mask) - (v16)mask);
  return size == 4 ? (keys ^ mask) - mask : (vi)((v64)(keys ^ mask) - (v64)mask);
}

INLINE vi greater_keys(int32_t size, vi a, vi b) {
#if LANES == 16
  if (size == 1) return (vi)_mm512_max_epi8((__m512i)a, (__m512i)b);
  if (size == 2) return (vi)_mm512_max_epi16((__m512i)a, (__m512i)b);
  if (size == 4) return (vi)_mm512_max_epi32((__m512i)a, (__m512i)b);
#elif LANES == 8
  if (size == 1) return (vi)_mm256_max_epi8((__m256i)a, (__m256i)b);
  if (size == 2) return (vi)_mm256_max_epi16((__m256i)a, (__m256i)b);
  if (size == 4) return (vi)_mm256_max_epi32((__m256i)a, (__m256i)b);
#endif
  return select_lanes(keys_greater(size, a, b), a, b);
}

// The greatest key, in every place.
INLINE vi greatest_key(int32_t size, vi keys) {
  const int32_t least = size == 8 ? 2 : 1;
  UNROLL for (int32_t distance = LANES / 2; distance >= least; distance /= 2) {
    vi swapped = keys;
    UNROLL for (int32_t lane = 0; lane < LANES; lane++) swapped[lane] = keys[lane ^ distance];
    keys = greater_keys(size, keys, swapped);
  }
  if (size <= 2) keys = greater_keys(size, keys, (vi)((vu)keys << 16 | (vu)keys >> 16));
  if (size == 1) keys = greater_keys(size, keys, (vi)((vu)keys << 8 | (vu)keys >> 24));
  return keys;
}

// Set in the first `count` bytes, which is at most a vector.
INLINE vi first_bytes(int64_t count) {
  static const int64_t edge[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
  return load_lanes((const char *)edge + 64 - count, 4, LANES);
}

// A whole vector if that ends by `end`, and else what there is.
INLINE vi load_before(const char *from, const char *end) {
  if (__builtin_expect(end - from >= VECTOR_BYTES, 1)) return load_lanes(from, 4, LANES);
  vi rest = {0};
  memcpy(&rest, from, end - from);
  return rest;
}

// A bit for each byte of a mask.
INLINE uint64_t byte_bits(vi mask) {
#if LANES == 16
  return _mm512_movepi8_mask((__m512i)mask);
#elif LANES == 8
  return (uint32_t)_mm256_movemask_epi8((__m256i)mask);
#else
  uint64_t bits = 0;
  UNROLL for (int32_t half = 0; half < 2; half++) {
    bits |= ((uint64_t)((v64)mask)[half] & UINT64_C(0x8040201008040201)) *
                UINT64_C(0x0101010101010101) >>
            56 << 8 * half;
  }
  return bits;
#endif
}

#endif
