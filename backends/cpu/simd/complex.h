// Vectors of complex values as re, im pairs. The including file defines REAL_BYTES, 4 or 8.
#ifndef TENON_CPU_SIMD_COMPLEX_H
#define TENON_CPU_SIMD_COMPLEX_H

#include "simd/simd.h"

// Loops are as long as a radix. With a check on every access, a copy of them for each radix would
// take minutes to compile.
#undef UNROLL
#ifdef __SANITIZE_ADDRESS__
#undef INLINE
#define INLINE static __attribute__((unused))
#define UNROLL
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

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
#define SWAPPED(i, unused) ((i) ^ 1)
#define REVERSED(i, unused) ((i) ^ (CX_REALS - 2))
#define SAME_PART(i, part) ((i) / 2 * 2 + (part))
#define ZIPPED(i, unused) ((i) / 2 + (i) % 2 * CX_COUNT)
#define UNZIPPED(i, part) (2 * (i) + (part))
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

#define EXCHANGE_BLOCKS(rows, block)                                                   \
  UNROLL for (int32_t i = 0; i < CX_COUNT; i++) {                                      \
    if ((i & (block) / 2) != 0) continue;                                              \
    const cx upper = (rows)[i];                                                        \
    const cx lower = (rows)[i + (block) / 2];                                          \
    (rows)[i] = __builtin_shufflevector(upper, lower, EACH_REAL(FIRST_BLOCKS, block)); \
    (rows)[i + (block) / 2] =                                                          \
        __builtin_shufflevector(upper, lower, EACH_REAL(SECOND_BLOCKS, block));        \
  }

INLINE void cx_transpose(cx rows[CX_COUNT]) {
#if CX_REALS > 2
  EXCHANGE_BLOCKS(rows, 2)
#endif
#if CX_REALS > 4
  EXCHANGE_BLOCKS(rows, 4)
#endif
#if CX_REALS > 8
  EXCHANGE_BLOCKS(rows, 8)
#endif
}

#endif
