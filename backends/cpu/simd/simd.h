// Vectors of 32-bit lanes, for the instruction set that the including file is compiled for.
//
// Each set's header gives the index lists ZIP_LOW, ZIP_HIGH, EVEN_LANES and ODD_LANES, and:
//   load_lanes(from, size, count)      elements of 1, 2 or 4 bytes, zero-extended; the lanes from
//                                      `count` on are 0, and their memory is not touched
//   store_lanes(to, size, count, v)    the low `size` bytes of each of the first `count` lanes
//   multiply_add(a, b, c)              fused where the hardware can
//   at_least(x, low), at_most(x, high) NaN in x passes through
//   from_f16(bits), to_f16(x)          one value in the low half of each lane
//   load_f16(from), store_f16(to, x)   a whole vector
//   load_i8(from)                      a whole vector, sign-extended
//   load_byte_pairs(from)              two i8 for each lane, widened to two i16
//   dot_pairs(a, b)                    the sum of the two i16 products in each lane
//   round_to_bytes(four, plus)         four vectors of numbers below 2^31, rounded to even, plus a
//                                      byte, as one vector of saturated i8
//   select_lanes(mask, yes, no)        each byte of `mask` has all bits set or none
//   any_lane(mask)
#ifndef TENON_CPU_SIMD_SIMD_H
#define TENON_CPU_SIMD_SIMD_H

#include <stddef.h>
#include <string.h>

#include "tenon/backend.h"

// The kernels' many copies take minutes to compile, and far longer with a check on every access.
// Without the copies they compute the same, slowly.
#if defined(__SANITIZE_ADDRESS__) || (defined(SLOW_AVX512) && defined(__AVX512F__))
#define INLINE static inline __attribute__((unused))
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline, unused))
#define UNROLL _Pragma("GCC unroll 32")
#endif
// For rare or large paths, whose set-up the others should not pay for.
#define APART static __attribute__((noinline))
#define ROLLED _Pragma("GCC unroll 1")

// NAME_isa: the symbol of this instruction set's copy of a kernel.
#define JOIN_NAME(name, isa) name##_##isa
#define EXPAND_NAME(name, isa) JOIN_NAME(name, isa)
#define FOR_ISA(name) EXPAND_NAME(name, ISA)

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif

typedef float vf __attribute__((vector_size(4 * LANES)));
typedef int32_t vi __attribute__((vector_size(4 * LANES)));
typedef uint32_t vu __attribute__((vector_size(4 * LANES)));

#if LANES > 4
// From the intrinsics, GCC makes a slow blend wherever the same values are also compared.
#define EXTREME(instruction, x, limit) \
  __asm__(instruction " %1, %2, %0" : "=v"(x) : "v"(x), "v"(limit))

INLINE vf at_least(vf x, vf low) {
  EXTREME("vmaxps", x, low);
  return x;
}

INLINE vf at_most(vf x, vf high) {
  EXTREME("vminps", x, high);
  return x;
}
#endif

#if defined(__AVX512F__)
#include "simd/avx512.h"
#elif defined(__AVX2__)
#include "simd/avx2.h"
#else
#include "simd/generic.h"
#endif

// Each lane gets the one whose number differs from its own by the bit `distance`.
#if LANES == 16
#define SWAP_LANES(x, d)                                                              \
  __builtin_shufflevector(x, x, FOUR_LANES(0, d), FOUR_LANES(4, d), FOUR_LANES(8, d), \
                          FOUR_LANES(12, d))
#elif LANES == 8
#define SWAP_LANES(x, d) __builtin_shufflevector(x, x, FOUR_LANES(0, d), FOUR_LANES(4, d))
#else
#define SWAP_LANES(x, d) __builtin_shufflevector(x, x, FOUR_LANES(0, d))
#endif
#define FOUR_LANES(i, d) (i) ^ (d), ((i) + 1) ^ (d), ((i) + 2) ^ (d), ((i) + 3) ^ (d)

INLINE vi splat_int(int32_t value) {
  return (vi){} + value;
}

INLINE vf splat(float value) {
  return value - (vf){};  // unlike a sum, this keeps -0
}

// Keeps the compiler from loading a value again for each use, and from putting off or regrouping
// sums until they no longer fit the registers.
INLINE vf in_register(vf x) {
#ifdef __x86_64__
  __asm__ volatile("" : "+v"(x));
#endif
  return x;
}

// Hides where a variable's value came from. The compiler would else derive others from it ahead of
// time, and run out of registers for them.
#define OPAQUE(variable) __asm__("" : "+r"(variable))

// Either may be the address, and the other the offset.
INLINE const char *address_of(const char *entry, int64_t offset) {
  return (const char *)((uintptr_t)entry + (uintptr_t)offset);
}

// Sums that wrap.
INLINE vi add_ints(vi a, vi b) {
  return (vi)((vu)a + (vu)b);
}

INLINE vi lane_numbers(void) {
  static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load_lanes(numbers, 4, LANES);
}

// Set in the first `count` lanes.
INLINE vi first_lanes(int64_t count) {
  return lane_numbers() < (int32_t)tenon_min(count, LANES);
}

INLINE int32_t sum_lanes(vi v) {
  uint32_t sum = 0;
  UNROLL for (int32_t lane = 0; lane < LANES; lane++) sum += (uint32_t)v[lane];
  return (int32_t)sum;
}

#if LANES != 8  // where these shuffles are slow
INLINE void transpose(vi block[LANES]) {
  UNROLL for (int32_t round = 1; round < LANES; round *= 2) {
    vi zipped[LANES];
    UNROLL for (int64_t i = 0; i < LANES / 2; i++) {
      zipped[2 * i] = __builtin_shufflevector(block[i], block[i + LANES / 2], ZIP_LOW);
      zipped[2 * i + 1] = __builtin_shufflevector(block[i], block[i + LANES / 2], ZIP_HIGH);
    }
    UNROLL for (int32_t i = 0; i < LANES; i++) block[i] = zipped[i];
  }
}
#endif

#endif
