// sparse_lengths_sum. A bag's sums stay in registers, a strip of columns at a time, while the same
// strip of a row that is some lookups ahead, perhaps in a later bag, is prefetched.
#include "kernels/sparse.h"
#include "simd/formats.h"
#include "simd/keys.h"

enum { MAX_VECTORS = 12, LINE = 64 };

typedef enum summing {
  SUM_FACTORED,  // (weight * scale) * code, with the sum of weight * offset added at the end
  SUM_VALUES,    // weight * (code * scale + offset)
  SUM_F16,       // the same, with each product and each sum rounded to f16
} summing;

// What the code of a loop is specialised for.
typedef struct sum_form {
  tenon_dtype dtype, stored;  // of the result, and of the table
  summing how;
  bool is_fused;
} sum_form;

// Some vectors of one bag's columns.
typedef struct strip {
  int64_t bag, column;
  int64_t first, end;  // of the bag's indices
  int64_t last;        // where the last vector starts in the strip; it may overlap the one before
  int64_t lanes;       // of each vector
  int64_t ahead;       // how many lookups early a row is prefetched
  int64_t tail;        // the last byte that is read from a row, or 0 if it needs no prefetch
} strip;

typedef enum outcome { SUMMED, NOT_FINITE, BAD_INDEX } outcome;

INLINE vf round_to_f16(vf x) {
  vi halves;
  store_f16(&halves, x);
  return load_f16(&halves);
}

INLINE vf splat_real(tenon_dtype dtype, const char *from) {
  const vi bits = splat_element(tenon_dtype_size(dtype), from);
  return dtype == TENON_F16 ? load_f16(&bits) : (vf)bits;
}

// The row has not been checked yet, so its address is only a number.
INLINE void prefetch_in_row(const char *first, uint64_t row, int64_t stride, int64_t offset) {
  __builtin_prefetch((const void *)((uintptr_t)first + row * stride + offset));
}

// A second prefetch of a line that is on its way costs as much as the first.
INLINE void prefetch_strip(sum_form form, int32_t vectors, const sparse_bags *bags,
                           const char *table, strip at, uint64_t row) {
  const int64_t bytes = (int64_t)vectors * LANES * tenon_dtype_size(form.stored);
  UNROLL for (int64_t offset = 0; offset < bytes; offset += LINE)
      prefetch_in_row(table, row, bags->row_bytes, offset);
  if (form.is_fused || at.tail > 0) prefetch_in_row(table, row, bags->row_bytes, at.tail);
  if (form.stored != TENON_U8 || form.is_fused) return;
  prefetch_in_row(bags->scales, row, tenon_dtype_size(form.dtype), 0);
  prefetch_in_row(bags->offsets, row, tenon_dtype_size(form.dtype), 0);
}

INLINE outcome sum_strip(sum_form form, int32_t vectors, const sparse_bags *bags, strip at) {
  const char *table = bags->table + at.column * tenon_dtype_size(form.stored);
  const int64_t size = tenon_dtype_size(form.dtype);
  // Counting up to 0 from the bag's end leaves a register free.
  const int64_t *indices = bags->indices + at.end;
  const int64_t *later = indices + at.ahead;
  const char *weights = bags->weights + at.end * size;
  const int64_t scale_at = bags->dim - at.column;
  vf sums[MAX_VECTORS] = {{0}};
  vf offsets = {0};
  for (int64_t i = at.first - at.end; i != 0; i++) {
    if (form.stored != TENON_F32 || at.ahead > 0)
      prefetch_strip(form, vectors, bags, table, at, later[i]);
    const int64_t row = indices[i];
    if (__builtin_expect((uint64_t)row >= (uint64_t)bags->rows, 0)) return BAD_INDEX;
    const char *stored = table + row * bags->row_bytes;
    vf weight = splat_real(form.dtype, weights + i * size);
    vf scale = {0};
    vf offset = {0};
    if (form.stored == TENON_U8) {
      const char *fused = stored + scale_at;
      scale = splat_real(form.dtype, form.is_fused ? fused : bags->scales + row * size);
      offset = splat_real(form.dtype, form.is_fused ? fused + size : bags->offsets + row * size);
    }
    if (form.how == SUM_FACTORED) {
      offsets = multiply_add(weight, offset, offsets);
      weight *= scale;
    }
    UNROLL for (int64_t v = 0; v < vectors; v++) {
      vf value = load_real(form.stored, stored, v + 1 < vectors ? v * LANES : at.last, at.lanes);
      if (form.stored == TENON_U8 && form.how != SUM_FACTORED)
        value = multiply_add(value, scale, offset);
      sums[v] = form.how == SUM_F16 ? round_to_f16(sums[v] + round_to_f16(weight * value))
                                    : multiply_add(weight, value, sums[v]);
    }
  }
  vf total = {0};
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    if (form.how == SUM_FACTORED) total += sums[v] += offsets;
    store_real(form.dtype, bags->y,
               at.bag * bags->dim + at.column + (v + 1 < vectors ? v * LANES : at.last), at.lanes,
               sums[v]);
  }
  return any_lane(is_nan(total * 0)) ? NOT_FINITE : SUMMED;
}

// An infinite factor times a code of 0 gives a NaN that is not in the true sum.
static void sum_unfactored(const sparse_bags *bags, int64_t bag, int64_t first) {
  const sum_form form = {bags->dtype == TENON_F16 ? TENON_F16 : TENON_F32, TENON_U8, SUM_VALUES,
                         bags->format == TENON_TABLE_FUSED};
  strip at = {bag, 0, first, first + bags->lengths[bag]};
  for (; at.column < bags->dim; at.column += LANES) {
    at.lanes = bags->dim - at.column;
    sum_strip(form, 1, bags, at);
  }
}

// Whether a strip often ends in one line more than its size needs.
INLINE bool often_spills(const sparse_bags *bags, int64_t bytes) {
  const int64_t steps = bytes < bags->row_bytes ? bytes : 0;
  const uint64_t starts = (uintptr_t)bags->table | bags->row_bytes | steps | LINE;
  const int64_t latest_start = LINE - (int64_t)(starts & -starts);
  return latest_start + bytes - tenon_round_up(bytes, LINE) >= LINE / 4;
}

// Strips are all as wide, so two may overlap. They go from the right, where a fused row has its
// scale.
INLINE bool sum_strips(sum_form form, int32_t vectors, int64_t lanes, const sparse_bags *given,
                       bag_range range) {
  const sparse_bags bags = *given;
  const int64_t width = tenon_min((int64_t)vectors * LANES, bags.dim);
  const int64_t bytes = width * tenon_dtype_size(form.stored);
  const int64_t tail = form.is_fused || often_spills(&bags, bytes) ? bytes - 1 : 0;
  strip at = {.end = range.first, .last = vectors > 1 ? width - LANES : 0, .lanes = lanes};
  for (at.bag = range.begin; at.bag < range.end; at.bag++) {
    at.first = at.end;
    at.end += bags.lengths[at.bag];
    at.ahead = tenon_min(bags.ahead, bags.index_count - at.end);
    at.tail = form.is_fused ? bags.row_bytes - (bags.dim - width) - 1 : tail;
    for (int64_t right = bags.dim; right > 0; right -= width, at.tail = tail) {
      at.column = tenon_max(right - width, 0);
      const outcome result = sum_strip(form, vectors, &bags, at);
      if (result == BAD_INDEX) return false;
      if (result == SUMMED) continue;
      sum_unfactored(given, at.bag, at.first);
      break;
    }
  }
  return true;
}

INLINE bool sum_in_form(sum_form form, const sparse_bags *bags, bag_range range) {
  if (bags->dim < LANES) return sum_strips(form, 1, bags->dim, bags, range);
  // Without instructions for f16, its conversions are all that takes time.
  if (LANES == 4 && form.dtype == TENON_F16) {
    return form.how == SUM_FACTORED && bags->dim >= (int64_t)4 * LANES
               ? sum_strips(form, 4, LANES, bags, range)
               : sum_strips(form, 1, LANES, bags, range);
  }
  const int64_t all = tenon_ceil_div(bags->dim, LANES);
  // The widest strips are kept for f32, where the work for each row counts most.
  const int64_t most = LANES > 4 && form.dtype == TENON_F32 ? MAX_VECTORS : 8;
  const int64_t each = tenon_min(tenon_ceil_div(all, tenon_ceil_div(all, most)), most);
  if (each == 12) return sum_strips(form, 12, LANES, bags, range);
  if (each == 11) return sum_strips(form, 11, LANES, bags, range);
  if (each == 10) return sum_strips(form, 10, LANES, bags, range);
  if (each == 9) return sum_strips(form, 9, LANES, bags, range);
  if (each == 8) return sum_strips(form, 8, LANES, bags, range);
  if (each == 7) return sum_strips(form, 7, LANES, bags, range);
  if (each == 6) return sum_strips(form, 6, LANES, bags, range);
  if (each == 5) return sum_strips(form, 5, LANES, bags, range);
  if (each == 4) return sum_strips(form, 4, LANES, bags, range);
  if (each == 3) return sum_strips(form, 3, LANES, bags, range);
  if (each == 2) return sum_strips(form, 2, LANES, bags, range);
  return sum_strips(form, 1, LANES, bags, range);
}

// Sums in f16 are bound by their roundings, so they do with less specialised code.
INLINE bool sum_in_f16(tenon_dtype stored, const sparse_bags *bags, bag_range range) {
  const sum_form form = {TENON_F16, stored, SUM_F16,
                         bags->format == TENON_TABLE_FUSED && stored == TENON_U8};
  return sum_in_form(form, bags, range);
}

INLINE bool sum_in_f32(tenon_dtype dtype, const sparse_bags *bags, bag_range range) {
  if (bags->format == TENON_TABLE_PLAIN)
    return sum_in_form((sum_form){dtype, dtype, SUM_VALUES}, bags, range);
  if (bags->format == TENON_TABLE_FUSED)
    return sum_in_form((sum_form){dtype, TENON_U8, SUM_FACTORED, true}, bags, range);
  return sum_in_form((sum_form){dtype, TENON_U8, SUM_FACTORED, false}, bags, range);
}

bool FOR_ISA(sum_bags)(const sparse_bags *bags, bag_range range) {
  if (bags->dtype == TENON_F32) return sum_in_f32(TENON_F32, bags, range);
  if (!bags->in_f16) return sum_in_f32(TENON_F16, bags, range);
  return bags->format == TENON_TABLE_PLAIN ? sum_in_f16(TENON_F16, bags, range)
                                           : sum_in_f16(TENON_U8, bags, range);
}

int64_t FOR_ISA(sum_lengths)(const int32_t *lengths, int64_t count) {
  uint64_t total = 0;
  int32_t signs = 0;
  for (int64_t i = 0; i < count; i++) {
    total += (uint32_t)lengths[i];
    signs |= lengths[i];
  }
  return signs < 0 ? -1 : (int64_t)total;
}
