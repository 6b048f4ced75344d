// Ranks, in lanes as wide as the elements: every reduction looks for the first greatest rank.
//
// The rank of an i8, and the quick rank of an f32 or f64, is the element itself, its opposite or
// its magnitude. Quick ranks are compared as floats, which is wrong where there is a NaN, so a
// probe watches for one. Any other rank is a key (see common/reduce_shape.h).
#ifndef TENON_CPU_KERNELS_RANKS_H
#define TENON_CPU_KERNELS_RANKS_H

#include "common/reduce_shape.h"
#include "simd/keys.h"

typedef struct ranking {
  vi keep, flip;         // the bits of a float that count, and those that are inverted
  vi infinity, nan_key;  // of keys
  int32_t size;
  tenon_reduction fn;
  bool is_quick;
} ranking;

INLINE vi least_key(int32_t size) {
  return splat_key(size, INT64_MIN >> (64 - 8 * size));
}

// All but `dtype` and `nan` should be constants, and for keys `fn` need not be.
INLINE ranking make_ranking(int32_t size, bool is_quick, tenon_reduction fn, tenon_dtype dtype,
                            tenon_nan_rule nan) {
  const vi sign = least_key(size);
  const vi none = {};
  ranking made = {.size = size,
                  .is_quick = is_quick,
                  .keep = ~(sign & splat_int(-(fn == TENON_REDUCE_AMAX))),
                  .flip = sign & splat_int(-(fn == TENON_REDUCE_MIN)),
                  .infinity = splat_key(size, infinity_bits(dtype)),
                  .nan_key = sign ^ splat_int(-(nan != TENON_NAN_SKIP)),
                  .fn = fn};
  // The magnitude of an i8 is unsigned, since that of -128 is the greatest.
  if (size == 1 && fn != TENON_REDUCE_MAX) made.flip = fn == TENON_REDUCE_MIN ? ~none : sign;
  return made;
}

INLINE bool ranks_are_reals(const ranking *by) {
  return by->is_quick && by->size > 1;
}

INLINE vi rank_of(const ranking *by, vi bits) {
  const int32_t size = by->size;
  if (size == 1) return (by->fn == TENON_REDUCE_AMAX ? byte_magnitudes(bits) : bits) ^ by->flip;
  const vi turned = (bits & by->keep) ^ by->flip;
  if (by->is_quick) return turned;
  const vi magnitude = bits & ~least_key(size);
  return select_lanes(keys_greater(size, magnitude, by->infinity), by->nan_key,
                      negate_keys(size, magnitude, keys_greater(size, (vi){}, turned)));
}

// The element that has a quick rank.
INLINE vi ranked_element(const ranking *by, vi rank) {
  return rank ^ by->flip;
}

INLINE vi least_rank(const ranking *by) {
  if (!ranks_are_reals(by)) return least_key(by->size);
  return by->size == 4 ? (vi)splat(-INFINITY) : (vi)((vd){} - INFINITY);
}

INLINE vi outranks(const ranking *by, vi a, vi b) {
  if (!ranks_are_reals(by)) return keys_greater(by->size, a, b);
  return by->size == 4 ? (vf)a > (vf)b : (vi)((vd)a > (vd)b);
}

INLINE vi ties_with(const ranking *by, vi a, vi b) {
  if (!ranks_are_reals(by)) return keys_equal(by->size, a, b);
  return by->size == 4 ? (vf)a == (vf)b : (vi)((vd)a == (vd)b);
}

// `best` stays unless it is outranked.
INLINE vi higher_rank(const ranking *by, vi rank, vi best) {
  if (!ranks_are_reals(by)) return greater_keys(by->size, rank, best);
  return by->size == 4 ? (vi)at_least((vf)best, (vf)rank) : (vi)at_least_f64((vd)best, (vd)rank);
}

// The highest rank, in every place.
INLINE vi highest_rank(const ranking *by, vi ranks) {
  UNROLL for (int32_t bytes = VECTOR_BYTES / 2; bytes >= by->size; bytes /= 2) ranks =
      higher_rank(by, swap_neighbours(bytes, ranks), ranks);
  return ranks;
}

// A probe is a sum of ranks. Infinities of both signs make it a NaN too, which only costs time.
INLINE vi add_to_probe(const ranking *by, vi probe, vi rank) {
  if (!ranks_are_reals(by)) return (vi){};
  return by->size == 4 ? (vi)((vf)probe + (vf)rank) : (vi)((vd)probe + (vd)rank);
}

INLINE vi probe_nans(const ranking *by, vi probe) {
  if (!ranks_are_reals(by)) return (vi){};
  // NOLINTNEXTLINE(misc-redundant-expression)
  return by->size == 4 ? (vf)probe != (vf)probe : (vi)((vd)probe != (vd)probe);
}

#endif
