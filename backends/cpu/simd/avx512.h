// simd.h for AVX-512 F, BW, DQ and VL.
#include <immintrin.h>

#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30
#define ODD_LANES 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31
#define ZIP_LOW 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define ZIP_HIGH 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31

INLINE __mmask16 count_mask(int64_t count) {
  return (__mmask16)(count >= LANES ? 0xffffU : (1U << count) - 1);
}

INLINE vi load_lanes(const void *from, int32_t size, int64_t count) {
  const __mmask16 mask = count_mask(count);
  if (size == 1) return (vi)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(mask, from));
  if (size == 2) return (vi)_mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(mask, from));
  return (vi)(count >= LANES ? _mm512_loadu_si512(from) : _mm512_maskz_loadu_epi32(mask, from));
}

INLINE void store_lanes(void *to, int32_t size, int64_t count, vi v) {
  const __mmask16 mask = count_mask(count);
  if (size == 1) {
    _mm_mask_storeu_epi8(to, mask, _mm512_cvtepi32_epi8((__m512i)v));
  } else if (size == 2) {
    _mm256_mask_storeu_epi16(to, mask, _mm512_cvtepi32_epi16((__m512i)v));
  } else if (count >= LANES) {
    _mm512_storeu_si512(to, (__m512i)v);
  } else {
    _mm512_mask_storeu_epi32(to, mask, (__m512i)v);
  }
}

INLINE vi select_lanes(vi mask, vi yes, vi no) {
  return (mask & yes) | (~mask & no);
}

INLINE vf multiply_add(vf a, vf b, vf c) {
  return _mm512_fmadd_ps(a, b, c);
}

INLINE vf from_f16(vi bits) {
  return _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)bits));
}

INLINE vi to_f16(vf x) {
  return (vi)_mm512_cvtepu16_epi32(_mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vf load_f16(const void *from) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

INLINE void store_f16(void *to, vf x) {
  _mm256_storeu_si256(to, _mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vi load_i8(const void *from) {
  return (vi)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}

INLINE vi load_byte_pairs(const void *from) {
  return (vi)_mm512_cvtepi8_epi16(_mm256_loadu_si256(from));
}

INLINE vi dot_pairs(vi a, vi b) {
  return (vi)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

INLINE vi round_to_bytes(const vf four[4], int32_t plus) {
  __m512i halves[2];
  for (int64_t i = 0; i < 2; i++) {
    halves[i] = _mm512_adds_epi16(
        _mm512_packs_epi32(_mm512_cvtps_epi32(four[2 * i]), _mm512_cvtps_epi32(four[2 * i + 1])),
        _mm512_set1_epi16((int16_t)plus));
  }
  const __m512i bytes = _mm512_packs_epi16(halves[0], halves[1]);
  const vi order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  return (vi)_mm512_permutexvar_epi32((__m512i)order, bytes);
}

INLINE bool any_lane(vi mask) {
  return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
}
