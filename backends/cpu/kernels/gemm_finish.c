// The last store of sums that the microkernel cannot write straight into the result.
#include "kernels/gemm.h"
#include "kernels/requantize.h"

INLINE void finish_reals(tenon_dtype dtype, const gemm_finish *finish, const float clamp[2],
                         int64_t row, int64_t column, int64_t count) {
  vf sum = load_real(TENON_F32, finish->sums + row * finish->sums_stride, column, LANES);
  if (finish->addend != NULL)
    sum += load_real(dtype, finish->addend + row * finish->addend_stride, column, count);
  if (finish->clamp != NULL) sum = clamp_lanes(sum, clamp[0], clamp[1]);
  store_real(dtype, finish->y + row * finish->y_stride, column, count, sum);
}

// A last vector that is not whole overlaps the one before it, if there is one.
INLINE void finish_real_rows(tenon_dtype dtype, const gemm_finish *finish) {
  float clamp[2] = {0};
  if (finish->clamp != NULL) memcpy(clamp, finish->clamp, sizeof clamp);
  const int64_t last = finish->columns - LANES;
  for (int64_t row = 0; last < 0 && row < finish->rows; row++)
    finish_reals(dtype, finish, clamp, row, 0, finish->columns);
  for (int64_t row = 0; last >= 0 && row < finish->rows; row++) {
    for (int64_t column = 0; column < last; column += LANES)
      finish_reals(dtype, finish, clamp, row, column, LANES);
    finish_reals(dtype, finish, clamp, row, last, LANES);
  }
}

// `count` is of the columns in each vector.
INLINE void finish_integers(bool rndnu, int32_t vectors, const gemm_finish *finish, int64_t column,
                            int64_t count) {
  const tenon_scaling scaling = *finish->scaling;
  vf multipliers[4];
  vu column_terms[4] = {{0}};
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    multipliers[v] = load_real(TENON_F32, finish->multipliers, column + v * LANES, count);
    if (finish->a_zero == 0) continue;
    column_terms[v] = (vu)load_lanes(finish->column_sums + column + v * LANES, 4, count) *
                      (uint32_t)finish->a_zero;
  }
  for (int64_t row = 0; row < finish->rows; row++) {
    const char *from = finish->sums + row * finish->sums_stride + 4 * column;
    vu sums[4];
    vf scaled[4];
    UNROLL for (int64_t v = 0; v < vectors; v++) sums[v] =
        (vu)load_lanes(from + v * sizeof(vi), 4, LANES) - column_terms[v];
    if (finish->row_terms != NULL) {
      UNROLL for (int32_t v = 0; v < vectors; v++) sums[v] += (uint32_t)finish->row_terms[row];
    }
    if (finish->addend != NULL) {
      from = finish->addend + row * finish->addend_stride + 4 * column;
      UNROLL for (int64_t v = 0; v < vectors; v++) sums[v] +=
          (vu)load_lanes(from + v * sizeof(vi), 4, count);
    }
    UNROLL for (int32_t v = 0; v < vectors; v++) {
      scaled[v] = rndnu ? multiply_rndnu((vi)sums[v], multipliers[v])
                        : __builtin_convertvector((vi)sums[v], vf) * multipliers[v];
    }
    store_scaled(&scaling, finish->dtype == TENON_QU8, scaled, count, vectors,
                 finish->y + row * finish->y_stride + column);
  }
}

INLINE void finish_integer_rows(bool rndnu, const gemm_finish *finish) {
  int64_t column = 0;
  for (; !rndnu && column + INT64_C(4) * LANES <= finish->columns; column += INT64_C(4) * LANES)
    finish_integers(false, 4, finish, column, LANES);
  for (; finish->columns >= LANES && column < finish->columns; column += LANES)
    finish_integers(rndnu, 1, finish, tenon_min(column, finish->columns - LANES), LANES);
  if (finish->columns < LANES) finish_integers(rndnu, 1, finish, 0, finish->columns);
}

void FOR_ISA(gemm_finish)(const gemm_finish *finish) {
  const gemm_finish local = *finish;
  if (local.dtype == TENON_F32) {
    finish_real_rows(TENON_F32, &local);
  } else if (local.dtype == TENON_F16) {
    finish_real_rows(TENON_F16, &local);
  } else if (local.dtype == TENON_BF16) {
    finish_real_rows(TENON_BF16, &local);
  } else if (local.rndnu) {
    finish_integer_rows(true, &local);
  } else {
    finish_integer_rows(false, &local);
  }
}
