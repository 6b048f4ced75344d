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
  prefetch_in_row(table, row, bags->row_bytes, bytes - 1);
  if (form.stored != TENON_U8) return;
  prefetch_in_row(bags->scales, row, bags->scale_stride, 0);
  prefetch_in_row(bags->offsets, row, bags->scale_stride, tenon_dtype_size(form.dtype) - 1);
}

INLINE outcome sum_strip(sum_form form, int32_t vectors, const sparse_bags *bags, strip at) {
  const char *table = bags->table + at.column * tenon_dtype_size(form.stored);
  const int64_t *later = bags->indices + at.ahead;
  vf sums[MAX_VECTORS] = {{0}};
  vf offsets = {0};
  for (int64_t i = bags->starts[at.bag], end = bags->starts[at.bag + 1]; i < end; i++) {
    prefetch_strip(form, vectors, bags, table, later[i]);
    const int64_t row = bags->indices[i];
    if (__builtin_expect((uint64_t)row >= (uint64_t)bags->rows, 0)) return BAD_INDEX;
    vf weight = splat_real(form.dtype, bags->weights + i * tenon_dtype_size(form.dtype));
    vf scale = {0};
    vf offset = {0};
    if (form.stored == TENON_U8) {
      scale = splat_real(form.dtype, bags->scales + row * bags->scale_stride);
      offset = splat_real(form.dtype, bags->offsets + row * bags->scale_stride);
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
  const sum_form form = {bags->dtype == TENON_F16 ? TENON_F16 : TENON_F32, TENON_U8, SUM_VALUES};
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
  const int64_t all = tenon_ceil_div(bags->dim, LANES);
  const int64_t each = tenon_ceil_div(all, tenon_ceil_div(all, MAX_VECTORS));
  UNROLL for (int32_t vectors = 1; vectors < MAX_VECTORS; vectors++) {
    if (vectors == each) return sum_strips(form, vectors, LANES, bags, begin, end);
  }
  return sum_strips(form, MAX_VECTORS, LANES, bags, begin, end);
}

bool FOR_ISA(sum_bags)(const sparse_bags *bags, int64_t begin, int64_t end) {
  const bool is_plain = bags->scales == NULL;
  if (bags->dtype == TENON_F32) {
    return is_plain ? sum_in_form((sum_form){TENON_F32, TENON_F32, SUM_VALUES}, bags, begin, end)
                    : sum_in_form((sum_form){TENON_F32, TENON_U8, SUM_FACTORED}, bags, begin, end);
  }
  if (bags->in_f16) {
    return is_plain ? sum_in_form((sum_form){TENON_F16, TENON_F16, SUM_F16}, bags, begin, end)
                    : sum_in_form((sum_form){TENON_F16, TENON_U8, SUM_F16}, bags, begin, end);
  }
  return is_plain ? sum_in_form((sum_form){TENON_F16, TENON_F16, SUM_VALUES}, bags, begin, end)
                  : sum_in_form((sum_form){TENON_F16, TENON_U8, SUM_FACTORED}, bags, begin, end);
}
