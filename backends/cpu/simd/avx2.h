// simd.h for AVX2 with FMA and F16C.
#include <immintrin.h>

#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14
#define ODD_LANES 1, 3, 5, 7, 9, 11, 13, 15
#define ZIP_LOW 0, 8, 1, 9, 2, 10, 3, 11
#define ZIP_HIGH 4, 12, 5, 13, 6, 14, 7, 15

INLINE __m256i count_mask(int64_t count) {
  return (__m256i)((vi){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count);
}

// Up to 8 bytes, from two loads that may overlap.
INLINE int64_t load_few(const uint8_t *from, int64_t bytes) {
  if (bytes <= 0) return 0;
  if (bytes < 4) {
    return from[0] | from[bytes / 2] << (8 * (bytes / 2)) | from[bytes - 1] << (8 * (bytes - 1));
  }
  uint32_t low;
  uint32_t high;
  memcpy(&low, from, 4);
  memcpy(&high, from + bytes - 4, 4);
  return (int64_t)(low | (uint64_t)high << (8 * (bytes - 4)));
}

INLINE void store_few(uint8_t *to, int64_t bytes, uint64_t bits) {
  if (bytes < 4) {
    for (int64_t i = 0; i < bytes; i++) to[i] = (uint8_t)(bits >> (8 * i));
    return;
  }
  const uint32_t low = (uint32_t)bits;
  const uint32_t high = (uint32_t)(bits >> (8 * (bytes - 4)));
  memcpy(to, &low, 4);
  memcpy(to + bytes - 4, &high, 4);
}

INLINE vi load_lanes(const void *from, int32_t size, int64_t count) {
  if (size == 4) {
    return (vi)(count >= LANES ? _mm256_loadu_si256(from)
                               : _mm256_maskload_epi32(from, count_mask(count)));
  }
  __m128i bytes;
  if (count >= LANES) {
    bytes = size == 1 ? _mm_loadl_epi64(from) : _mm_loadu_si128(from);
  } else {
    const int64_t length = count * size;
    bytes = _mm_set_epi64x(length > 8 ? load_few((const uint8_t *)from + 8, length - 8) : 0,
                           load_few(from, tenon_min(length, 8)));
  }
  return (vi)(size == 1 ? _mm256_cvtepu8_epi32(bytes) : _mm256_cvtepu16_epi32(bytes));
}

INLINE __m128i low_halves(vi v) {
  const __m256i halves = (__m256i)(v & 0xffff);
  return _mm_packus_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
}

// The first `length` bytes. It does without vpmaskmov, whose store is microcoded on AMD.
INLINE void store_bytes(void *to, int64_t length, vi v) {
  uint8_t *next = to;
  __m128i bytes = _mm256_castsi256_si128((__m256i)v);
  if (length == 32) {
    _mm256_storeu_si256(to, (__m256i)v);
    return;
  }
  if (length >= 16) {
    _mm_storeu_si128(to, bytes);
    bytes = _mm256_extracti128_si256((__m256i)v, 1);
    next += 16;
    length -= 16;
  }
  if (length >= 8) {
    _mm_storel_epi64((void *)next, bytes);
    bytes = _mm_unpackhi_epi64(bytes, bytes);
    next += 8;
    length -= 8;
  }
  store_few(next, length, _mm_cvtsi128_si64(bytes));
}

INLINE void store_lanes(void *to, int32_t size, int64_t count, vi v) {
  if (size == 1) {
    const __m256i gathered = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi32(0x0c080400));
    v = (vi)_mm256_castsi128_si256(_mm_unpacklo_epi32(_mm256_castsi256_si128(gathered),
                                                      _mm256_extracti128_si256(gathered, 1)));
  } else if (size == 2) {
    v = (vi)_mm256_castsi128_si256(low_halves(v));
  }
  const int64_t length = tenon_min(count, LANES) * size;
  store_bytes(to, length, v);
}

INLINE vi select_lanes(vi mask, vi yes, vi no) {
  return (vi)_mm256_blendv_epi8((__m256i)no, (__m256i)yes, (__m256i)mask);
}

INLINE vf multiply_add(vf a, vf b, vf c) {
  return _mm256_fmadd_ps(a, b, c);
}

INLINE vf from_f16(vi bits) {
  return _mm256_cvtph_ps(low_halves(bits));
}

INLINE vi to_f16(vf x) {
  return (vi)_mm256_cvtepu16_epi32(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vf load_f16(const void *from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

INLINE void store_f16(void *to, vf x) {
  _mm_storeu_si128(to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vi load_i8(const void *from) {
  return (vi)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from));
}

INLINE vi load_byte_pairs(const void *from) {
  return (vi)_mm256_cvtepi8_epi16(_mm_loadu_si128(from));
}

INLINE vi dot_pairs(vi a, vi b) {
  return (vi)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

// As round_to_bytes, for the low halves and then for the high halves.
INLINE vi round_halves_to_bytes(const vf four[4], int32_t plus) {
  __m256i halves[2];
  for (int64_t i = 0; i < 2; i++) {
    halves[i] = _mm256_adds_epi16(
        _mm256_packs_epi32(_mm256_cvtps_epi32(four[2 * i]), _mm256_cvtps_epi32(four[2 * i + 1])),
        _mm256_set1_epi16((int16_t)plus));
  }
  return (vi)_mm256_packs_epi16(halves[0], halves[1]);
}

INLINE vi round_to_bytes(const vf four[4], int32_t plus) {
  return (vi)_mm256_permutevar8x32_epi32((__m256i)round_halves_to_bytes(four, plus),
                                         (__m256i)(vi){0, 4, 1, 5, 2, 6, 3, 7});
}

// Transposes the low halves of four vectors, and their high halves.
INLINE void transpose_halves(vi four[4]) {
  __m256i zipped[4];
  UNROLL for (int64_t i = 0; i < 4; i += 2) {
    zipped[i] = _mm256_unpacklo_epi32((__m256i)four[i], (__m256i)four[i + 1]);
    zipped[i + 1] = _mm256_unpackhi_epi32((__m256i)four[i], (__m256i)four[i + 1]);
  }
  UNROLL for (int64_t i = 0; i < 2; i++) {
    four[2 * i] = (vi)_mm256_unpacklo_epi64(zipped[i], zipped[i + 2]);
    four[2 * i + 1] = (vi)_mm256_unpackhi_epi64(zipped[i], zipped[i + 2]);
  }
}

INLINE void transpose(vi block[LANES]) {
  UNROLL for (int64_t i = 0; i < 4; i++) {
    const vi low = __builtin_shufflevector(block[i], block[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
    block[i + 4] = __builtin_shufflevector(block[i], block[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
    block[i] = low;
  }
  transpose_halves(block);
  transpose_halves(block + 4);
}

// Four columns of 32-bit values, from `offset` bytes along each line.
INLINE void load_columns(const char *const lines[LANES], int64_t offset, vi four[4]) {
  UNROLL for (int64_t i = 0; i < 4; i++) {
    four[i] = (vi)_mm256_loadu2_m128i((const void *)(lines[i + 4] + offset),
                                      (const void *)(lines[i] + offset));
  }
  transpose_halves(four);
}

INLINE bool any_lane(vi mask) {
  return _mm256_testz_si256((__m256i)mask, (__m256i)mask) == 0;
}
