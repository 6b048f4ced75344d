// sparse_lengths_sum. A bag's sums stay in registers, a strip of columns at a time, while the same
// strip of a row that is some lookups ahead, perhaps in a later bag, is prefetched.
#include "kernels/sparse.h"
#include "simd/formats.h"
#include "simd/keys.h"

enum { MAX_VECTORS = 8, LINE = 64, LINES_AHEAD = 64 };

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
  int64_t last;   // where the last vector starts in the strip; it may overlap the one before
  int64_t lanes;  // of each vector
  int64_t ahead;  // how many lookups early a row is prefetched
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

INLINE void prefetch_strip(sum_form form, int32_t vectors, const sparse_bags *bags,
                           const char *table, uint64_t row) {
  const int64_t bytes = (int64_t)vectors * LANES * tenon_dtype_size(form.stored);
  UNROLL for (int64_t at = 0; at < bytes; at += LINE)
      prefetch_in_row(table, row, bags->row_bytes, at);
  if (!form.is_fused || bytes >= LINE) prefetch_in_row(table, row, bags->row_bytes, bytes - 1);
  if (form.is_fused) {
    prefetch_in_row(bags->table, row, bags->row_bytes, bags->row_bytes - 1);
  } else if (form.stored == TENON_U8) {
    prefetch_in_row(bags->scales, row, tenon_dtype_size(form.dtype), 0);
    prefetch_in_row(bags->offsets, row, tenon_dtype_size(form.dtype), 0);
  }
}

INLINE outcome sum_strip(sum_form form, int32_t vectors, const sparse_bags *bags, strip at) {
  const char *table = bags->table + at.column * tenon_dtype_size(form.stored);
  const int64_t size = tenon_dtype_size(form.dtype);
  const int64_t *later = bags->indices + at.ahead;
  vf sums[MAX_VECTORS] = {{0}};
  vf offsets = {0};
  for (int64_t i = bags->starts[at.bag], end = bags->starts[at.bag + 1]; i < end; i++) {
    prefetch_strip(form, vectors, bags, table, later[i]);
    const int64_t row = bags->indices[i];
    if (__builtin_expect((uint64_t)row >= (uint64_t)bags->rows, 0)) return BAD_INDEX;
    vf weight = splat_real(form.dtype, bags->weights + i * size);
    vf scale = {0};
    vf offset = {0};
    if (form.stored == TENON_U8) {
      const char *fused = bags->table + bags->dim + row * bags->row_bytes;
      scale = splat_real(form.dtype, form.is_fused ? fused : bags->scales + row * size);
      offset = splat_real(form.dtype, form.is_fused ? fused + size : bags->offsets + row * size);
    }
    if (form.how == SUM_FACTORED) {
      offsets = multiply_add(weight, offset, offsets);
      weight *= scale;
    }
    UNROLL for (int64_t v = 0; v < vectors; v++) {
      vf value = load_real(form.stored, table + row * bags->row_bytes,
                           v + 1 < vectors ? v * LANES : at.last, at.lanes);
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
static void sum_unfactored(const sparse_bags *bags, int64_t bag, int64_t begin, int64_t end) {
  const sum_form form = {bags->dtype == TENON_F16 ? TENON_F16 : TENON_F32, TENON_U8, SUM_VALUES,
                         bags->format == TENON_TABLE_FUSED};
  for (; begin < end; begin += LANES)
    sum_strip(form, 1, bags, (strip){bag, begin, .lanes = end - begin});
}

// Strips are all as wide, so the last may overlap the one before it.
INLINE bool sum_strips(sum_form form, int32_t vectors, int64_t lanes, const sparse_bags *given,
                       int64_t begin, int64_t end) {
  const sparse_bags bags = *given;
  const int64_t width = tenon_min((int64_t)vectors * LANES, bags.dim);
  const int64_t ahead = LINES_AHEAD / (width * tenon_dtype_size(form.stored) / LINE + 1);
  for (int64_t bag = begin; bag < end; bag++) {
    strip at = {.bag = bag,
                .last = vectors > 1 ? width - LANES : 0,
                .lanes = lanes,
                .ahead = tenon_min(ahead, bags.starts[end] - bags.starts[bag + 1])};
    for (int64_t column = 0; column < bags.dim; column += width) {
      at.column = tenon_min(column, bags.dim - width);
      const outcome result = sum_strip(form, vectors, &bags, at);
      if (result == BAD_INDEX) return false;
      if (result == NOT_FINITE) sum_unfactored(given, bag, at.column, at.column + width);
    }
  }
  return true;
}

INLINE bool sum_in_form(sum_form form, const sparse_bags *bags, int64_t begin, int64_t end) {
  if (bags->dim < LANES) return sum_strips(form, 1, bags->dim, bags, begin, end);
  // Without instructions for f16, its conversions are all that takes time.
  if (LANES == 4 && form.dtype == TENON_F16) {
    return form.how == SUM_FACTORED && bags->dim >= (int64_t)4 * LANES
               ? sum_strips(form, 4, LANES, bags, begin, end)
               : sum_strips(form, 1, LANES, bags, begin, end);
  }
  const int64_t all = tenon_ceil_div(bags->dim, LANES);
  switch (tenon_ceil_div(all, tenon_ceil_div(all, MAX_VECTORS))) {
    case 1: return sum_strips(form, 1, LANES, bags, begin, end);
    case 2: return sum_strips(form, 2, LANES, bags, begin, end);
    case 3: return sum_strips(form, 3, LANES, bags, begin, end);
    case 4: return sum_strips(form, 4, LANES, bags, begin, end);
    case 5: return sum_strips(form, 5, LANES, bags, begin, end);
    case 6: return sum_strips(form, 6, LANES, bags, begin, end);
    case 7: return sum_strips(form, 7, LANES, bags, begin, end);
    default: return sum_strips(form, MAX_VECTORS, LANES, bags, begin, end);
  }
}

// Sums in f16 are bound by their roundings, so they do with less specialised code.
INLINE bool sum_in_f16(tenon_dtype stored, const sparse_bags *bags, int64_t begin, int64_t end) {
  const sum_form form = {TENON_F16, stored, SUM_F16,
                         bags->format == TENON_TABLE_FUSED && stored == TENON_U8};
  return sum_in_form(form, bags, begin, end);
}

INLINE bool sum_in_f32(tenon_dtype dtype, const sparse_bags *bags, int64_t begin, int64_t end) {
  if (bags->format == TENON_TABLE_PLAIN)
    return sum_in_form((sum_form){dtype, dtype, SUM_VALUES}, bags, begin, end);
  if (bags->format == TENON_TABLE_FUSED)
    return sum_in_form((sum_form){dtype, TENON_U8, SUM_FACTORED, true}, bags, begin, end);
  return sum_in_form((sum_form){dtype, TENON_U8, SUM_FACTORED, false}, bags, begin, end);
}

bool FOR_ISA(sum_bags)(const sparse_bags *bags, int64_t begin, int64_t end) {
  if (bags->dtype == TENON_F32) return sum_in_f32(TENON_F32, bags, begin, end);
  if (!bags->in_f16) return sum_in_f32(TENON_F16, bags, begin, end);
  return bags->format == TENON_TABLE_PLAIN ? sum_in_f16(TENON_F16, bags, begin, end)
                                           : sum_in_f16(TENON_U8, bags, begin, end);
}
