// The CPU's limits: multiply-adds with no memory traffic, and reads with no arithmetic.
#include <immintrin.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "support.h"

// Operations a second on elements of 4, 2 (bf16) or 1 bytes, with vectors of 256 or 512 bits.
TENON_EXPORT double limit_operations(int32_t size, bool wide, int32_t threads);
// Bytes a second, over a buffer of `bytes`.
TENON_EXPORT double limit_bandwidth(int64_t bytes, int32_t threads);

enum { CHAINS = 12, ROUNDS = 1 << 20, TRIES = 15 };

// Each defines a function that keeps CHAINS sums busy, and returns the operations that it did. The
// empty asm keeps the compiler from merging the chains or dropping them.
#define BUSY_LOOP(name, features, vector, step, operations)           \
  __attribute__((target(features))) static double name(void) {        \
    vector sums[CHAINS] = {{0}};                                      \
    vector a = {1};                                                   \
    for (int32_t round = 0; round < ROUNDS; round++) {                \
      _Pragma("GCC unroll 12") for (int32_t i = 0; i < CHAINS; i++) { \
        vector sum = sums[i];                                         \
        __asm__ volatile("" : "+v"(sum), "+v"(a));                    \
        sums[i] = step;                                               \
      }                                                               \
    }                                                                 \
    return (double)ROUNDS * CHAINS * (operations);                    \
  }

BUSY_LOOP(reals_256, "avx2,fma", __m256, _mm256_fmadd_ps(a, a, sum), 16)
BUSY_LOOP(reals_512, "avx512f", __m512, _mm512_fmadd_ps(a, a, sum), 32)
// Without VNNI, the pair of instructions that multiplies bytes and widens their sums.
BUSY_LOOP(bytes_256, "avx2", __m256i, _mm256_madd_epi16(_mm256_maddubs_epi16(sum, a), a), 64)
BUSY_LOOP(halves_512, "avx512f,avx512bf16", __m512, _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)a),
          64)
BUSY_LOOP(bytes_512, "avx512f,avx512vnni", __m512i, _mm512_dpbusd_epi32(sum, a, a), 128)

double limit_operations(int32_t size, bool wide, int32_t threads) {
  double (*loop)(void) = wide && __builtin_cpu_supports("avx512f") ? reals_512 : reals_256;
  if (size == 2 && wide && __builtin_cpu_supports("avx512bf16")) loop = halves_512;
  if (size == 1) loop = wide && __builtin_cpu_supports("avx512vnni") ? bytes_512 : bytes_256;
  double best = 0;
  for (int32_t i = 0; i < TRIES; i++) {
    double operations = 0;
    const double start = seconds_now();
#pragma omp parallel num_threads(threads) reduction(+ : operations)
    operations += loop();
    best = fmax(best, operations / (seconds_now() - start));
  }
  return best;
}

// Several streams at once keep more cache misses in flight than one does.
__attribute__((target("avx2"))) static void read_through(const char *from, int64_t bytes) {
  const int64_t quarter = bytes / 4;
  for (int64_t at = 0; at < quarter; at += 64) {
    for (int64_t i = 0; i < 8; i++)
      (void)*(const volatile __m256i *)(from + i / 2 * quarter + at + i % 2 * 32);
  }
}

double limit_bandwidth(int64_t bytes, int32_t threads) {
  const int64_t share = tenon_round_up(bytes / threads + 1, 256);
  const int64_t passes = tenon_max((INT64_C(1) << 27) / share, 1);
  char *buffer = aligned_alloc(HUGE_PAGE, tenon_round_up(share * threads, HUGE_PAGE));
  if (buffer == NULL) return NAN;
  (void)madvise(buffer, tenon_round_up(share * threads, HUGE_PAGE), MADV_HUGEPAGE);
  memset(buffer, 1, share * threads);
  double best = 0;
  for (int32_t i = 0; i < TRIES; i++) {
    const double start = seconds_now();
#pragma omp parallel for num_threads(threads) schedule(static)
    for (int32_t thread = 0; thread < threads; thread++) {
      for (int64_t pass = 0; pass < passes; pass++) read_through(buffer + thread * share, share);
    }
    best = fmax(best, (double)(passes * share * threads) / (seconds_now() - start));
  }
  free(buffer);
  return best;
}
