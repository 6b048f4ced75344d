// The multiplication of words by lanes, in each arithmetic.
#ifndef TENON_CPU_KERNELS_GEMM_WORDS_H
#define TENON_CPU_KERNELS_GEMM_WORDS_H

#include "kernels/gemm.h"
#include "simd/formats.h"

enum { MAX_VECTORS = 4, MAX_SUMS = LANES == 16 ? 24 : 12 };

// Sums have the type that the instruction takes, since compilers copy registers at each cast.
#if defined(__AVX512VNNI__)
typedef __m512i sum_vector;
#elif defined(__AVXVNNI__)
typedef __m256i sum_vector;
#else
typedef vf sum_vector;
#endif

// in_register for a sum. After the loops, it keeps the casts of the last store out of them.
INLINE sum_vector settled(sum_vector sum) {
#ifdef __x86_64__
  __asm__ volatile("" : "+v"(sum));
#endif
  return sum;
}

INLINE sum_vector accumulate(gemm_arithmetic arithmetic, sum_vector sum, vi a, vi b) {
#if defined(__AVX512VNNI__)
  if (arithmetic != GEMM_BYTES) return _mm512_dpwssd_epi32(sum, (__m512i)a, (__m512i)b);
  return _mm512_dpbusd_epi32(sum, (__m512i)a, (__m512i)b);
#elif defined(__AVXVNNI__)
  if (arithmetic != GEMM_BYTES) return _mm256_dpwssd_avx_epi32(sum, (__m256i)a, (__m256i)b);
  return _mm256_dpbusd_avx_epi32(sum, (__m256i)a, (__m256i)b);
#elif defined(__AVX512BF16__)
  return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
#else
  if (gemm_is_integer(arithmetic)) return in_register((vf)add_ints((vi)sum, dot_pairs(a, b)));
  return multiply_add((vf)a, (vf)b, sum);
#endif
}

INLINE sum_vector add_sums(gemm_arithmetic arithmetic, sum_vector a, sum_vector b) {
  return gemm_is_integer(arithmetic) ? (sum_vector)add_ints((vi)a, (vi)b)
                                     : (sum_vector)((vf)a + (vf)b);
}

// A small tile has too few sums to keep the multipliers busy, so it keeps several sets of them and
// deals the words out in turn.
INLINE int32_t sets_for(int64_t size) {
  return size <= 2 ? 4 : (size <= 6 ? 2 : 1);
}

// One form of tile for some panels side by side, from `row` and `column` on. Returns how far
// `ahead` got.
typedef uintptr_t gemm_form(const gemm_block *block, int64_t row, int64_t column, int64_t panels,
                            uintptr_t ahead);

#endif
