// Finding extremes by their keys (see common/reduce_shape.h), in lanes as wide as the elements.
#include "kernels/reduce.h"
#include "common/reduce_shape.h"
#include "simd/formats.h"
#include "simd/keys.h"

typedef struct key_rule {
  vi sign_matters, flip, magnitude, infinity, nan_key, least;
} key_rule;

INLINE key_rule make_rule(int32_t size, const reduce_scan *scan) {
  const int64_t greatest = INT64_MAX >> (64 - 8 * size);
  const tenon_reduction fn = scan->attrs->fn;
  key_rule rule = {
      .sign_matters = splat_int(fn == TENON_REDUCE_AMAX ? 0 : -1),
      .flip = splat_int(fn == TENON_REDUCE_MIN ? -1 : 0),
      .magnitude = splat_key(size, greatest),
      .infinity = splat_key(size, infinity_bits(scan->dtype)),
      .nan_key = splat_key(size, scan->attrs->nan == TENON_NAN_SKIP ? ~greatest : greatest),
      .least = splat_key(size, ~greatest)};
  // The magnitude of an i8 is unsigned, since that of -128 is the greatest.
  if (size == 1 && fn == TENON_REDUCE_AMAX) rule.flip = rule.least;
  return rule;
}

INLINE vi key_of(int32_t size, const key_rule *rule, vi bits) {
  const vi zero = {0};
  if (size == 1)
    return negate_keys(size, bits, keys_greater(size, zero, bits & ~rule->sign_matters)) ^
           rule->flip;
  const vi magnitude = bits & rule->magnitude;
  const vi negative = keys_greater(size, zero, (bits & rule->sign_matters) ^ rule->flip);
  return select_lanes(keys_greater(size, magnitude, rule->infinity), rule->nan_key,
                      negate_keys(size, magnitude, negative));
}

INLINE vi splat_element(int32_t size, const char *from) {
  int64_t bits = 0;
  memcpy(&bits, from, size);
  return splat_key(size, bits);
}

// The bits of an element with this key, which for a float is not that of the two zeros.
INLINE vi bits_of(int32_t size, const key_rule *rule, vi key) {
  if (size == 1) return key ^ rule->flip;
  const vi negative = keys_greater(size, (vi){0}, key);
  return negate_keys(size, key, negative) | ((negative ^ rule->flip) & rule->least);
}

// Finds the greatest key of a piece, and looks for its place only if it beats the winner. Where the
// index is not wanted, `position` is NULL.
INLINE void scan_piece(int32_t size, const key_rule *rule, const char *x, int64_t bytes,
                       const char *end, int64_t first, char *winner, int64_t *position) {
  vi best = rule->least;
  int64_t at = 0;
  for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES) {
    best = greater_keys(size, best, key_of(size, rule, load_lanes(x + at, 4, LANES)));
  }
  if (at < bytes) {
    const vi keys = key_of(size, rule, load_before(x + at, end));
    best = greater_keys(size, best, select_lanes(first_bytes(bytes - at), keys, rule->least));
  }
  if (!any_lane(keys_greater(size, best, key_of(size, rule, splat_element(size, winner))))) return;
  best = greatest_key(size, best);
  if (position == NULL && any_lane(best)) {
    const vi bits = bits_of(size, rule, best);
    memcpy(winner, &bits, size);
    return;
  }
  uint64_t found = 0;
  for (at = 0; found == 0; at += VECTOR_BYTES) {
    found = byte_bits(~keys_greater(size, best, key_of(size, rule, load_before(x + at, end))));
  }
  at += __builtin_ctzll(found) - VECTOR_BYTES;
  memcpy(winner, x + at, size);
  if (position != NULL) *position = first + at / size;
}

INLINE void scan_rows(int32_t size, const reduce_scan *scan) {
  enum { PIECE_BYTES = 4096 };
  const key_rule rule = make_rule(size, scan);
  const int64_t bytes = scan->length * size;
  for (int64_t output = 0; output < scan->outputs; output++) {
    for (int64_t at = 0; at < bytes; at += PIECE_BYTES) {
      scan_piece(size, &rule, scan->x + output * scan->stride + at,
                 tenon_min(bytes - at, PIECE_BYTES), scan->end, scan->first + at / size,
                 scan->winners + output * size,
                 scan->attrs->index ? &scan->positions[output] : NULL);
    }
  }
}

// `steps` has, for each element, the number from 1 of the row that won, or 0.
INLINE void note_positions(int32_t size, vi steps, int64_t before_first, int64_t *positions) {
  const int32_t parts = 8 / size;
  UNROLL for (int32_t part = 0; part < parts; part++) {
    v64 wide = (v64)steps;
    UNROLL for (int32_t i = 0; size < 8 && i < LANES / 2; i++) {
      const int32_t at = part * LANES / 2 + i;
      wide[i] = size == 1 ? ((vu8)steps)[at] : (size == 2 ? ((v16)steps)[at] : steps[at]);
    }
    int64_t *to = positions + part * LANES / 2;
    store_lanes(to, 4, LANES,
                select_lanes((vi)(wide != 0), (vi)(wide + before_first), load_lanes(to, 4, LANES)));
  }
}

// Takes a few rows at a time across all outputs: few enough for the prefetchers to follow, and
// enough to pay for reading and writing the winners.
INLINE void scan_columns(int32_t size, const reduce_scan *scan) {
  enum { BAND = 8 };
  const key_rule rule = make_rule(size, scan);
  for (int64_t top = 0; top < scan->length; top += BAND) {
    const int64_t rows = tenon_min(scan->length - top, BAND);
    for (int64_t at = 0; at < scan->outputs * size; at += VECTOR_BYTES) {
      vi winners = load_lanes(scan->winners + at, 4, LANES);
      vi best = key_of(size, &rule, winners);
      vi steps = {0};
      vi step = {0};
      const char *x = scan->x + top * scan->stride + at;
      for (int64_t row = 0; row < rows; row++) {
        const vi bits = load_before(x + row * scan->stride, scan->end);
        const vi keys = key_of(size, &rule, bits);
        const vi wins = keys_greater(size, keys, best);
        step += splat_key(size, 1);
        best = greater_keys(size, best, keys);
        winners = select_lanes(wins, bits, winners);
        steps = select_lanes(wins, step, steps);
      }
      store_lanes(scan->winners + at, 4, LANES, winners);
      if (scan->attrs->index && any_lane(steps))
        note_positions(size, steps, scan->first + top - 1, scan->positions + at / size);
    }
  }
}

INLINE void scan_either(int32_t size, const reduce_scan *scan) {
  if (scan->is_along_rows) {
    scan_rows(size, scan);
  } else {
    scan_columns(size, scan);
  }
}

void FOR_ISA(reduce_scan)(const reduce_scan *scan) {
  const reduce_scan local = *scan;
  switch (tenon_dtype_size(local.dtype)) {
    case 1: scan_either(1, &local); break;
    case 2: scan_either(2, &local); break;
    case 4: scan_either(4, &local); break;
    default: scan_either(8, &local); break;
  }
}

INLINE void finish(tenon_dtype dtype, const tenon_reduce_attrs *attrs, const void *winners, void *y,
                   int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) {
    vf value = load_real(dtype, winners, i, LANES);
    if (attrs->fn == TENON_REDUCE_AMAX)
      value = at_most(magnitude(value), splat(dtype == TENON_I8 ? INT8_MAX : INFINITY));
    value *= (float)attrs->alpha;
    if (attrs->beta != 0) value += (float)attrs->beta * load_real(dtype, y, i, count - i);
    store_real(dtype, y, i, count - i, value);
  }
}

static void finish_f64(const tenon_reduce_attrs *attrs, const double *winners, double *restrict y,
                       int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    const double value =
        attrs->alpha * (attrs->fn == TENON_REDUCE_AMAX ? fabs(winners[i]) : winners[i]);
    y[i] = attrs->beta != 0 ? value + attrs->beta * y[i] : value;
  }
}

void FOR_ISA(reduce_finish)(const reduce_scan *scan, void *y, void *index,
                            tenon_dtype index_dtype) {
  const tenon_reduce_attrs attrs = *scan->attrs;
  const int64_t count = scan->outputs;
  if (attrs.fn != TENON_REDUCE_AMAX && attrs.alpha == 1 && attrs.beta == 0) {
    memcpy(y, scan->winners, count * tenon_dtype_size(scan->dtype));
  } else {
    switch (scan->dtype) {
      case TENON_F64: finish_f64(&attrs, (const double *)scan->winners, y, count); break;
      case TENON_F16: finish(TENON_F16, &attrs, scan->winners, y, count); break;
      case TENON_BF16: finish(TENON_BF16, &attrs, scan->winners, y, count); break;
      case TENON_I8: finish(TENON_I8, &attrs, scan->winners, y, count); break;
      default: finish(TENON_F32, &attrs, scan->winners, y, count); break;
    }
  }
  if (!attrs.index) return;
  const int64_t *positions = scan->positions;
  if (index_dtype == TENON_I64) memcpy(index, positions, count * sizeof *positions);
  for (int64_t i = 0; index_dtype == TENON_I32 && i < count; i++)
    ((int32_t *)index)[i] = (int32_t)positions[i];
}
