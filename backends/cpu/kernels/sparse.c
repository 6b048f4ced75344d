// One bag of sparse_lengths_sum. Its indices go in batches: first their weights, scales and offsets
// are turned into f32, and then their rows are summed, a few vectors of columns at a time.
#include "kernels/sparse.h"
#include "simd/formats.h"

enum { BATCH = 128, MAX_VECTORS = 8, PREFETCH_DISTANCE = 16, LINE = 64 };

typedef enum summing {
  SUM_FACTORED,  // (weight * scale) * code, with the sum of weight * offset added at the end
  SUM_VALUES,    // weight * (code * scale + offset)
  SUM_F16,       // the same, with each product and each sum rounded to f16
} summing;

typedef struct batch {
  const int64_t *indices;
  int64_t count;
  int64_t ahead;  // how many of the indices from the first on may be prefetched
  float weights[BATCH], scales[BATCH], offsets[BATCH];
} batch;

INLINE vf round_to_f16(vf x) {
  vi halves;
  store_f16(&halves, x);
  return load_f16(&halves);
}

// `stored` is the table's dtype.
INLINE void sum_columns(tenon_dtype stored, summing how, int32_t vectors, const sparse_bag *bag,
                        const batch *rows, int64_t column, int64_t count) {
  vf sums[MAX_VECTORS];
  UNROLL for (int64_t v = 0; v < vectors; v++) sums[v] =
      load_real(TENON_F32, bag->sums, column + v * LANES, LANES);
  const int64_t size = tenon_dtype_size(stored);
  const char *table = bag->table + column * size;
  for (int64_t i = 0; i < rows->count; i++) {
    const char *row = table + rows->indices[i] * bag->row_bytes;
    const char *later =
        table + rows->indices[tenon_min(i + PREFETCH_DISTANCE, rows->ahead - 1)] * bag->row_bytes;
    UNROLL for (int64_t at = 0; at < size * vectors * LANES; at += LINE)
        __builtin_prefetch(later + at);
    const vf weight = splat(rows->weights[i]);
    UNROLL for (int64_t v = 0; v < vectors; v++) {
      vf value = load_real(stored, row, v * LANES, count);
      if (stored == TENON_U8 && how != SUM_FACTORED)
        value = multiply_add(value, splat(rows->scales[i]), splat(rows->offsets[i]));
      sums[v] = how == SUM_F16 ? round_to_f16(sums[v] + round_to_f16(weight * value))
                               : multiply_add(weight, value, sums[v]);
    }
  }
  UNROLL for (int64_t v = 0; v < vectors; v++)
      store_real(TENON_F32, bag->sums, column + v * LANES, LANES, sums[v]);
}

INLINE void sum_rows(tenon_dtype stored, summing how, const sparse_bag *bag, const batch *rows) {
  int64_t column = 0;
  UNROLL for (int32_t vectors = MAX_VECTORS; vectors >= 1; vectors--) {
    for (; column + (int64_t)vectors * LANES <= bag->dim; column += (int64_t)vectors * LANES) {
      sum_columns(stored, how, vectors, bag, rows, column, LANES);
    }
  }
  if (column < bag->dim) sum_columns(stored, how, 1, bag, rows, column, bag->dim - column);
}

INLINE void gather_reals(tenon_dtype dtype, const char *from, int64_t stride, const batch *rows,
                         float *to) {
  for (int64_t i = 0; i < rows->count; i++) {
    uint32_t bits = 0;
    memcpy(&bits, from + rows->indices[i] * stride, tenon_dtype_size(dtype));
    memcpy(&to[i], &bits, sizeof bits);
  }
  for (int64_t i = 0; i < rows->count; i += LANES) {
    store_real(TENON_F32, to, i, LANES, from_bits(dtype, load_lanes(to + i, 4, rows->count - i)));
  }
}

// Folds the scales into the weights, and adds the weighted offsets to `*offset`. It declines where
// something is not finite, since infinity times a code of 0 would give a NaN that is not there.
INLINE bool factor_out(batch *rows, vf *offset) {
  vf offsets = {0};
  vf probe = {0};
  for (int64_t i = 0; i < rows->count; i += LANES) {
    const vf weights = load_real(TENON_F32, rows->weights, i, LANES);
    offsets += weights * load_real(TENON_F32, rows->offsets, i, LANES);
    probe += weights * load_real(TENON_F32, rows->scales, i, LANES) * (float)UINT8_MAX;
  }
  if (any_lane(is_nan((probe + offsets) * 0))) return false;
  *offset += offsets;
  for (int64_t i = 0; i < rows->count; i += LANES) {
    store_real(TENON_F32, rows->weights, i, LANES,
               load_real(TENON_F32, rows->weights, i, LANES) *
                   load_real(TENON_F32, rows->scales, i, LANES));
  }
  return true;
}

INLINE void sum_batch(tenon_dtype dtype, const sparse_bag *bag, batch *rows, vf *offset) {
  const bool in_f16 = dtype == TENON_F16 && bag->in_f16;
  if (bag->scales == NULL && in_f16) {
    sum_rows(dtype, SUM_F16, bag, rows);
  } else if (bag->scales == NULL) {
    sum_rows(dtype, SUM_VALUES, bag, rows);
  } else {
    gather_reals(dtype, bag->scales, bag->scale_stride, rows, rows->scales);
    gather_reals(dtype, bag->offsets, bag->scale_stride, rows, rows->offsets);
    if (in_f16) {
      sum_rows(TENON_U8, SUM_F16, bag, rows);
    } else if (factor_out(rows, offset)) {
      sum_rows(TENON_U8, SUM_FACTORED, bag, rows);
    } else {
      sum_rows(TENON_U8, SUM_VALUES, bag, rows);
    }
  }
}

INLINE void sum_bag(tenon_dtype dtype, const sparse_bag *bag) {
  batch rows;
  vf offsets = {0};
  for (int64_t i = 0; i < bag->dim; i += LANES)
    store_real(TENON_F32, bag->sums, i, LANES, splat(0));
  for (int64_t first = 0; first < bag->count; first += BATCH) {
    rows.indices = bag->indices + first;
    rows.count = tenon_min(bag->count - first, BATCH);
    rows.ahead = bag->ahead - first;
    for (int64_t i = 0; i < rows.count; i += LANES) {
      store_real(TENON_F32, rows.weights, i, LANES,
                 load_real(dtype, bag->weights, first + i, rows.count - i));
    }
    sum_batch(dtype, bag, &rows, &offsets);
  }
  float offset = 0;
  UNROLL for (int32_t lane = 0; lane < LANES; lane++) offset += offsets[lane];
  for (int64_t i = 0; i < bag->dim; i += LANES) {
    store_real(dtype, bag->y, i, bag->dim - i, load_real(TENON_F32, bag->sums, i, LANES) + offset);
  }
}

void FOR_ISA(sparse_bag)(const sparse_bag *bag) {
  const sparse_bag local = *bag;
  if (local.dtype == TENON_F16) {
    sum_bag(TENON_F16, &local);
  } else {
    sum_bag(TENON_F32, &local);
  }
}

int64_t FOR_ISA(first_bad_index)(const int64_t *indices, int64_t count, int64_t rows) {
  // The sign bit is set by an index below 0 or above the last row.
  uint64_t signs = 0;
  for (int64_t i = 0; i < count; i++)
    signs |= (uint64_t)indices[i] | ((uint64_t)rows - 1 - (uint64_t)indices[i]);
  for (int64_t i = 0; signs >> 63 != 0 && i < count; i++) {
    if (indices[i] < 0 || indices[i] >= rows) return i;
  }
  return -1;
}
