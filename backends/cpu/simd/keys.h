// A vector as signed integers of 1, 2, 4 or 8 bytes. `size` should be a constant.
#ifndef TENON_CPU_SIMD_KEYS_H
#define TENON_CPU_SIMD_KEYS_H

#include "simd/simd.h"

enum { VECTOR_BYTES = 4 * LANES };

typedef int8_t v8 __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t v16 __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t v64 __attribute__((vector_size(VECTOR_BYTES)));
typedef double vd __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t half_vector __attribute__((vector_size(VECTOR_BYTES / 2)));
typedef uint8_t vu8 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vu16 __attribute__((vector_size(VECTOR_BYTES)));

INLINE vi splat_key(int32_t size, int64_t value) {
  if (size == 1) return (vi)((v8){} + (int8_t)value);
  if (size == 2) return (vi)((v16){} + (int16_t)value);
  return size == 4 ? splat_int((int32_t)value) : (vi)((v64){} + value);
}

INLINE vi splat_element(int32_t size, const void *from) {
  int64_t bits = 0;
  memcpy(&bits, from, size);
  return splat_key(size, bits);
}

INLINE vi keys_greater(int32_t size, vi a, vi b) {
  if (size == 1) return (vi)((v8)a > (v8)b);
  if (size == 2) return (vi)((v16)a > (v16)b);
  return size == 4 ? a > b : (vi)((v64)a > (v64)b);
}

INLINE vi keys_equal(int32_t size, vi a, vi b) {
  if (size == 1) return (vi)((v8)a == (v8)b);
  if (size == 2) return (vi)((v16)a == (v16)b);
  return size == 4 ? a == b : (vi)((v64)a == (v64)b);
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

INLINE vu greater_unsigned(vu a, vu b) {
#if LANES == 16
  return (vu)_mm512_max_epu32((__m512i)a, (__m512i)b);
#elif LANES == 8
  return (vu)_mm256_max_epu32((__m256i)a, (__m256i)b);
#else
  return (vu)select_lanes(a > b, (vi)a, (vi)b);
#endif
}

// As load_lanes, but sign-extended.
INLINE vi load_signed_bytes(const void *from, int64_t count) {
#if LANES == 16
  if (count >= LANES) return (vi)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
#elif LANES == 8
  if (count >= LANES) return (vi)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from));
#endif
  return (vi)((vu)load_lanes(from, 1, count) << 24) >> 24;
}

// LANES bytes, each sign-extended to 16 bits.
INLINE half_vector load_signed_halves(const void *from) {
#if LANES == 16
  return (half_vector)_mm256_cvtepi8_epi16(_mm_loadu_si128(from));
#elif LANES == 8
  return (half_vector)_mm_cvtepi8_epi16(_mm_loadl_epi64(from));
#else
  return __builtin_convertvector(load_signed_bytes(from, LANES), half_vector);
#endif
}

INLINE vi join_halves(half_vector low, half_vector high) {
#if LANES == 16
  return (vi)_mm512_inserti64x4(_mm512_castsi256_si512((__m256i)low), (__m256i)high, 1);
#elif LANES == 8
  return (vi)_mm256_set_m128i((__m128i)high, (__m128i)low);
#else
  return (vi)__builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
#endif
}

// Packs four vectors whose lanes are unsigned numbers of `size` bytes, which is 1 or 2, into the
// first `size` of them.
INLINE void pack_lanes(int32_t size, vi four[4]) {
#if LANES == 16
  const __m512i pairs[2] = {_mm512_packus_epi32((__m512i)four[0], (__m512i)four[1]),
                            _mm512_packus_epi32((__m512i)four[2], (__m512i)four[3])};
  UNROLL for (int32_t i = 0; i < 2; i++) four[i] =
      (vi)_mm512_permutexvar_epi64((__m512i)(v64){0, 2, 4, 6, 1, 3, 5, 7}, pairs[i]);
  if (size == 1) {
    four[0] = (vi)_mm512_permutexvar_epi32(
        (__m512i)(vi){0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15},
        _mm512_packus_epi16(pairs[0], pairs[1]));
  }
#elif LANES == 8
  const __m256i pairs[2] = {_mm256_packus_epi32((__m256i)four[0], (__m256i)four[1]),
                            _mm256_packus_epi32((__m256i)four[2], (__m256i)four[3])};
  UNROLL for (int32_t i = 0; i < 2; i++) four[i] = (vi)_mm256_permute4x64_epi64(pairs[i], 0xd8);
  if (size == 1) {
    four[0] = (vi)_mm256_permutevar8x32_epi32(_mm256_packus_epi16(pairs[0], pairs[1]),
                                              _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
  }
#else
  UNROLL for (int64_t i = 0; i < 4; i++)
      store_lanes((char *)four + i * LANES * size, size, LANES, four[i]);
#endif
}

// That of -128 is 128.
INLINE vi byte_magnitudes(vi bytes) {
#if LANES == 16
  return (vi)_mm512_abs_epi8((__m512i)bytes);
#elif LANES == 8
  return (vi)_mm256_abs_epi8((__m256i)bytes);
#else
  return negate_keys(1, bytes, keys_greater(1, (vi){}, bytes));
#endif
}

// As at_least.
INLINE vd at_least_f64(vd x, vd low) {
#if LANES > 4
  EXTREME("vmaxpd", x, low);
  return x;
#else
  return (vd)select_lanes((vi)(x < low), (vi)low, (vi)x);
#endif
}

// Exchanges each even group of `bytes`, which is a constant power of two, with the next one.
INLINE vi swap_neighbours(int32_t bytes, vi keys) {
#if LANES > 4
  const vi order = (lane_numbers() & 3) * 0x04040404 + (0x03020100 ^ bytes % 4 * 0x01010101);
#endif
#if LANES == 16
  if (bytes < 4) return (vi)_mm512_shuffle_epi8((__m512i)keys, (__m512i)order);
#elif LANES == 8
  if (bytes < 4) return (vi)_mm256_shuffle_epi8((__m256i)keys, (__m256i)order);
#else
  if (bytes == 1) return (vi)((vu16)keys << 8 | (vu16)keys >> 8);
  if (bytes == 2) return (vi)((vu)keys << 16 | (vu)keys >> 16);
#endif
  if (bytes == 4) return SWAP_LANES(keys, 1);
  if (bytes == 8) return SWAP_LANES(keys, 2);
  return bytes == 16 ? SWAP_LANES(keys, 4 % LANES) : SWAP_LANES(keys, 8 % LANES);
}

// Set in the first `count` bytes, which is at most a vector.
INLINE vi first_bytes(int64_t count) {
  static const int64_t edge[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
  return load_lanes((const char *)edge + 64 - count, 4, LANES);
}

// How many bytes of a mask of keys mask_bits can give one bit for.
INLINE int32_t bytes_per_bit(int32_t size) {
  return LANES > 4 && size >= 4 ? 4 : 1;
}

INLINE uint64_t mask_bits(int32_t bytes, vi mask) {
#if LANES == 16
  return bytes == 4 ? _mm512_movepi32_mask((__m512i)mask) : _mm512_movepi8_mask((__m512i)mask);
#elif LANES == 8
  return (uint32_t)(bytes == 4 ? _mm256_movemask_ps((vf)mask)
                               : _mm256_movemask_epi8((__m256i)mask));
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
