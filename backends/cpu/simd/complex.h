// Vectors of complex values as re, im pairs. The including file defines REAL_BYTES, 4 or 8.
#ifndef TENON_CPU_SIMD_COMPLEX_H
#define TENON_CPU_SIMD_COMPLEX_H

#include "simd/simd.h"

#if REAL_BYTES == 4
typedef float real;
#else
typedef double real;
#endif

#define CX_REALS (4 * LANES / REAL_BYTES)
enum { CX_COUNT = CX_REALS / 2, CX_BYTES = 4 * LANES, PAIR_BYTES = 2 * REAL_BYTES };

typedef real cx __attribute__((vector_size(CX_BYTES)));
typedef real cx_parts __attribute__((vector_size(CX_BYTES / 2)));  // one part of each value

// Lists of `index` applied to each position of a cx_parts, and of a cx.
#define EACH_1(index, first, with) index(first, with)
#define EACH_2(index, first, with) EACH_1(index, first, with), EACH_1(index, (first) + 1, with)
#define EACH_4(index, first, with) EACH_2(index, first, with), EACH_2(index, (first) + 2, with)
#define EACH_8(index, first, with) EACH_4(index, first, with), EACH_4(index, (first) + 4, with)
#if CX_REALS == 2
#define EACH_HALF EACH_1
#elif CX_REALS == 4
#define EACH_HALF EACH_2
#elif CX_REALS == 8
#define EACH_HALF EACH_4
#else
#define EACH_HALF EACH_8
#endif
#define EACH_PART(index, with) EACH_HALF(index, 0, with)
#define EACH_REAL(index, with) EACH_HALF(index, 0, with), EACH_HALF(index, CX_COUNT, with)

#define PICK_PART(i, pair) (pair)[(i) % 2]
#define SHIFTED(i, by) ((i) + (by))
#define SWAPPED(i, unused) ((i) ^ 1)
#define REVERSED(i, unused) ((i) ^ (CX_REALS - 2))
#define SAME_PART(i, part) ((i) / 2 * 2 + (part))
#define ZIPPED(i, unused) ((i) / 2 + (i) % 2 * CX_COUNT)
#define UNZIPPED(i, part) (2 * (i) + (part))
// Two vectors zipped or unzipped within groups of reals that shuffle cheaply.
#define CX_GROUP (CX_COUNT * REAL_BYTES < 16 ? CX_COUNT : 16 / REAL_BYTES)
#define GROUP_ZIPPED(i, half) \
  ((i) / CX_GROUP * CX_GROUP + ((i) % CX_GROUP + (half) * CX_GROUP) / 2 + (i) % 2 * CX_REALS)
#define GROUP_UNZIPPED(i, part) \
  ((i) / CX_GROUP * CX_GROUP + 2 * (i) % CX_GROUP + (part) + 2 * (i) / CX_GROUP % 2 * CX_REALS)
// Of two vectors cut into blocks, every first block of each in turn, and every second one.
#define FIRST_BLOCKS(i, block) (((i) & (block)) != 0 ? CX_REALS + (i) - (block) : (i))
#define SECOND_BLOCKS(i, block) (((i) & (block)) != 0 ? CX_REALS + (i) : (i) + (block))

INLINE cx cx_load(const char *from) {
  cx v;
  memcpy(&v, from, sizeof v);
  return v;
}

INLINE void cx_store(char *to, cx v) {
  memcpy(to, &v, sizeof v);
}

// Keeps the compiler from loading a value once for each use.
INLINE cx cx_in_register(cx v) {
#ifdef __x86_64__
  __asm__("" : "+v"(v));
#endif
  return v;
}

INLINE cx cx_load_parts(const char *re, const char *im) {
  cx_parts parts[2];
  memcpy(&parts[0], re, sizeof(cx_parts));
  memcpy(&parts[1], im, sizeof(cx_parts));
  return __builtin_shufflevector(parts[0], parts[1], EACH_REAL(ZIPPED, 0));
}

INLINE void cx_store_parts(char *re, char *im, cx v) {
  const cx_parts parts[2] = {__builtin_shufflevector(v, v, EACH_PART(UNZIPPED, 0)),
                             __builtin_shufflevector(v, v, EACH_PART(UNZIPPED, 1))};
  memcpy(im, &parts[1], sizeof(cx_parts));
  memcpy(re, &parts[0], sizeof(cx_parts));
}

INLINE cx cx_pair(real a, real b) {
  const real pair[] = {a, b};
  return (cx){EACH_REAL(PICK_PART, pair)};
}

INLINE cx cx_swap(cx v) {
  return __builtin_shufflevector(v, v, EACH_REAL(SWAPPED, 0));
}

INLINE cx cx_reverse(cx v) {
  return __builtin_shufflevector(v, v, EACH_REAL(REVERSED, 0));
}

INLINE cx cx_conjugate(cx v) {
  return v * cx_pair(1, -1);
}

// The intrinsic for this width and precision.
#if defined(__AVX512F__)
#define CX_INTRINSIC(name) EXPAND_NAME(_mm512_##name, CX_SUFFIX)
#elif defined(__AVX2__)
#define CX_INTRINSIC(name) EXPAND_NAME(_mm256_##name, CX_SUFFIX)
#endif
#if REAL_BYTES == 4
#define CX_SUFFIX ps
#else
#define CX_SUFFIX pd
#endif

// Half a vector from each of two places. Loads and stores move halves without a shuffle.
INLINE cx cx_load_halves(const char *low, const char *high) {
  cx_parts halves[2];
  memcpy(&halves[0], low, sizeof(cx_parts));
  memcpy(&halves[1], high, sizeof(cx_parts));
#if defined(__AVX512F__)
  return (cx)_mm512_insertf64x4(_mm512_castpd256_pd512((__m256d)halves[0]), (__m256d)halves[1], 1);
#elif defined(__AVX2__)
  return (cx)_mm256_set_m128d((__m128d)halves[1], (__m128d)halves[0]);
#else
  return __builtin_shufflevector(halves[0], halves[1], EACH_REAL(SHIFTED, 0));
#endif
}

INLINE void cx_store_halves(char *low, char *high, cx v) {
  const cx_parts halves[2] = {__builtin_shufflevector(v, v, EACH_PART(SHIFTED, 0)),
                              __builtin_shufflevector(v, v, EACH_PART(SHIFTED, CX_COUNT))};
  memcpy(low, &halves[0], sizeof(cx_parts));
  memcpy(high, &halves[1], sizeof(cx_parts));
}

INLINE cx cx_multiply_add(cx a, cx b, cx c) {
#ifdef CX_INTRINSIC
  return CX_INTRINSIC(fmadd)(a, b, c);
#else
  return a * b + c;
#endif
}

// The complex product with a factor whose parts are each given twice over.
INLINE cx cx_times(cx v, cx re, cx im) {
#ifdef CX_INTRINSIC
  return CX_INTRINSIC(fmaddsub)(v, re, cx_swap(v) * im);
#else
  return v * re + cx_swap(v) * (im * cx_pair(-1, 1));
#endif
}

// The product with factors that are given as (re, re) pairs, then as (-im, im) ones.
INLINE cx cx_times_spread(cx v, const cx factors[2]) {
  return cx_multiply_add(cx_swap(v), factors[1], v * factors[0]);
}

INLINE cx cx_times_one(cx v, const real factor[2]) {
  return cx_times(v, cx_pair(factor[0], factor[0]), cx_pair(factor[1], factor[1]));
}

// One part of each value, twice over.
INLINE cx cx_spread(cx v, int32_t part) {
  return part == 0 ? __builtin_shufflevector(v, v, EACH_REAL(SAME_PART, 0))
                   : __builtin_shufflevector(v, v, EACH_REAL(SAME_PART, 1));
}

INLINE cx cx_times_each(cx v, cx factors) {
  return cx_times(v, cx_spread(factors, 0), cx_spread(factors, 1));
}

#define EXCHANGE_BLOCKS(rows, count, block)                                            \
  UNROLL for (int32_t i = 0; i < (count); i++) {                                       \
    if ((i & (block) / 2) != 0) continue;                                              \
    const cx upper = (rows)[i];                                                        \
    const cx lower = (rows)[i + (block) / 2];                                          \
    (rows)[i] = __builtin_shufflevector(upper, lower, EACH_REAL(FIRST_BLOCKS, block)); \
    (rows)[i + (block) / 2] =                                                          \
        __builtin_shufflevector(upper, lower, EACH_REAL(SECOND_BLOCKS, block));        \
  }

#if CX_REALS > 2
INLINE void cx_zip_groups(bool zips, cx *first, cx *second) {
  const cx a = *first;
  const cx b = *second;
  *first = zips ? __builtin_shufflevector(a, b, EACH_REAL(GROUP_ZIPPED, 0))
                : __builtin_shufflevector(a, b, EACH_REAL(GROUP_UNZIPPED, 0));
  *second = zips ? __builtin_shufflevector(a, b, EACH_REAL(GROUP_ZIPPED, 1))
                 : __builtin_shufflevector(a, b, EACH_REAL(GROUP_UNZIPPED, 1));
}
#endif

// Transposes each square of `count` by `count` values that lies in `count` vectors.
INLINE void cx_transpose(const int count, cx *rows) {
#if CX_REALS > 2
  if (count > 1) EXCHANGE_BLOCKS(rows, count, 2)
#endif
#if CX_REALS > 4
  if (count > 2) EXCHANGE_BLOCKS(rows, count, 4)
#endif
#if CX_REALS > 8
  if (count > 4) EXCHANGE_BLOCKS(rows, count, 8)
#endif
}

#endif
