// The CPU's limits: multiply-adds with no memory traffic, and traffic with no arithmetic.
#include <cpuid.h>
#include <immintrin.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "support.h"

// Operations a second on elements of 4, 2 (bf16) or 1 bytes, with vectors of 256 or 512 bits.
TENON_EXPORT double limit_operations(int32_t size, bool wide, int32_t threads);
// The seconds that it takes to read and write so many bytes, in whichever cache holds them.
TENON_EXPORT double limit_traffic(int64_t read, int64_t written, bool wide, int32_t threads);
// The seconds that it takes to tell a spinning thread something and to hear back.
TENON_EXPORT double limit_round_trip(void);

static constexpr int32_t CHAINS = 12;
static constexpr int32_t ROUNDS = 1 << 18;
static constexpr int32_t TRIES = 15;
static constexpr int32_t STEP = 32;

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
// Without VNNI, one instruction multiplies bytes and another widens their sums.
BUSY_LOOP(bytes_256, "avx2", __m256i,
          i % 2 == 0 ? _mm256_maddubs_epi16(a, a) : _mm256_madd_epi16(a, a), 32)
BUSY_LOOP(dots_256, "avx2,avxvnni", __m256i, _mm256_dpbusd_avx_epi32(sum, a, a), 64)
BUSY_LOOP(halves_512, "avx512f,avx512bf16", __m512, _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)a),
          64)
BUSY_LOOP(bytes_512, "avx512f,avx512vnni", __m512i, _mm512_dpbusd_epi32(sum, a, a), 128)

double limit_operations(int32_t size, bool wide, int32_t threads) {
  double (*loop)(void) = wide && __builtin_cpu_supports("avx512f") ? reals_512 : reals_256;
  if (size == 2 && wide && __builtin_cpu_supports("avx512bf16")) loop = halves_512;
  unsigned words[4] = {};
  __get_cpuid_count(7, 1, &words[0], &words[1], &words[2], &words[3]);
  if (size == 1) loop = (words[0] & bit_AVXVNNI) != 0 ? dots_256 : bytes_256;
  if (size == 1 && wide && __builtin_cpu_supports("avx512vnni")) loop = bytes_512;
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

// One thread's share.
typedef struct traffic {
  int64_t read, written;
  bool bypasses;  // its stores go around the caches
} traffic;

// Reads and writes in step, the reads in four streams, which keep more cache misses in flight.
#define TRAFFIC_LOOP(name, features, vector, stream)                                       \
  __attribute__((target(features))) static void name(const traffic *moved, char *memory) { \
    typedef vector piece;                                                                  \
    const int64_t read = moved->read / (int64_t)sizeof(piece) / 4;                         \
    const int64_t written = moved->written / (int64_t)sizeof(piece) / 4;                   \
    const int64_t steps = tenon_max(read, written) / STEP + 1;                             \
    const int64_t reads = tenon_round_up(tenon_ceil_div(read, steps), 2);                  \
    const int64_t writes = tenon_round_up(tenon_ceil_div(written, steps), 2);              \
    const volatile piece *from = (const volatile piece *)memory;                           \
    piece *to = (piece *)(memory + moved->read);                                           \
    const piece value = {1};                                                               \
    for (int64_t step = 0; step < steps; step++) {                                         \
      for (int64_t at = step * reads; at < tenon_min((step + 1) * reads, read); at += 2) { \
        for (int64_t i = 0; i < 8; i++) (void)from[i / 2 * read + at + i % 2];             \
      }                                                                                    \
      const int64_t end = tenon_min((step + 1) * writes, written);                         \
      for (int64_t at = step * writes; moved->bypasses && at < end; at += 2) {             \
        for (int64_t i = 0; i < 8; i++) stream(to + 4 * at + i, value);                    \
      }                                                                                    \
      for (int64_t at = step * writes; !moved->bypasses && at < end; at += 2) {            \
        for (int64_t i = 0; i < 8; i++) ((volatile piece *)to)[4 * at + i] = value;        \
      }                                                                                    \
    }                                                                                      \
  }

TRAFFIC_LOOP(move_256, "avx2", __m256i, _mm256_stream_si256)
TRAFFIC_LOOP(move_512, "avx512f", __m512i, _mm512_stream_si512)

// On some cores the C library's copy is quicker than those loops.
static void copy(const traffic *moved, char *memory) {
  memcpy(memory + moved->read, memory, moved->written);
}

double limit_traffic(int64_t read, int64_t written, bool wide, int32_t threads) {
  void (*move)(const traffic *, char *) =
      wide && __builtin_cpu_supports("avx512f") ? move_512 : move_256;
  traffic moved = {tenon_round_up(read / threads + 1, 512), tenon_round_up(written / threads, 512)};
  const int64_t share = moved.read + moved.written;
  const int64_t passes = tenon_max((INT64_C(1) << 24) / share, 1);
  char *buffer = aligned_alloc(HUGE_PAGE, tenon_round_up(share * threads, HUGE_PAGE));
  if (buffer == nullptr) return NAN;
  (void)madvise(buffer, tenon_round_up(share * threads, HUGE_PAGE), MADV_HUGEPAGE);
  memset(buffer, 1, share * threads);
  double best = INFINITY;
  for (int32_t i = 0; i < (read == written ? 14 : 10); i++) {
    moved.bypasses = i >= 7;
    if (i == 10) move = copy;
    const double start = seconds_now();
#pragma omp parallel for num_threads(threads) schedule(static)
    for (int32_t thread = 0; thread < threads; thread++) {
      for (int64_t pass = 0; pass < passes; pass++) move(&moved, buffer + thread * share);
    }
    best = fmin(best, (seconds_now() - start) / (double)(passes * share * threads));
  }
  free(buffer);
  return best * (double)(read + written);
}

double limit_round_trip(void) {
  static constexpr int32_t TRIPS = 2000;
  double best = INFINITY;
  for (int32_t i = 0; i < TRIES; i++) {
    _Atomic int32_t turn = 0;
    const double start = seconds_now();
#pragma omp parallel for num_threads(2) schedule(static)
    for (int32_t thread = 0; thread < 2; thread++) {
      for (int32_t mine = thread; mine < 2 * TRIPS; mine += 2) {
        while (turn != mine) {
        }
        atomic_store_explicit(&turn, mine + 1, memory_order_release);
      }
    }
    best = fmin(best, (seconds_now() - start) / TRIPS);
  }
  return best;
}
