// The last store of sums that the microkernel cannot write straight into the result.
#include "kernels/gemm.h"
#include "kernels/requantize.h"

INLINE void finish_reals(tenon_dtype dtype, const gemm_finish *finish, const float clamp[2],
                         int64_t row, int64_t column, int64_t count) {
  vf sum = load_real(TENON_F32, finish->sums + row * finish->sums_stride, column, LANES);
  if (finish->addend != nullptr)
    sum += load_real(dtype, finish->addend + row * finish->addend_stride, column, count);
  if (finish->clamp != nullptr) sum = clamp_lanes(sum, clamp[0], clamp[1]);
  store_real(dtype, finish->y + row * finish->y_stride, column, count, sum);
}

// A last vector that is not whole overlaps the one before it, if there is one.
INLINE void finish_real_rows(tenon_dtype dtype, const gemm_finish *finish) {
  float clamp[2] = {};
  if (finish->clamp != nullptr) memcpy(clamp, finish->clamp, sizeof clamp);
  const int64_t last = finish->columns - LANES;
  for (int64_t row = 0; last < 0 && row < finish->rows; row++)
    finish_reals(dtype, finish, clamp, row, 0, finish->columns);
  for (int64_t row = 0; last >= 0 && row < finish->rows; row++) {
    for (int64_t column = 0; column < last; column += LANES)
      finish_reals(dtype, finish, clamp, row, column, LANES);
    finish_reals(dtype, finish, clamp, row, last, LANES);
  }
}

typedef int64_t wide_lanes __attribute__((vector_size(8 * LANES)));

// The result is exact up to ±2^20, which is beyond every limit.
INLINE vf multiply_rndnu(vi sum, vf multiplier) {
  const wide_lanes significand =
      __builtin_convertvector(((vi)multiplier & 0x7fffff) | 0x800000, wide_lanes);
  const wide_lanes shift = __builtin_convertvector((150 - ((vi)multiplier >> 23)) & 63, wide_lanes);
  const wide_lanes half = (((wide_lanes){} + 1) << shift) >> 1;
  const wide_lanes rounded =
      (__builtin_convertvector(sum, wide_lanes) * significand + half) >> shift;
  const vf rough = __builtin_convertvector(sum, vf) * multiplier;
  const vf exact = __builtin_convertvector(__builtin_convertvector(rounded, vi), vf);
  return (vf)select_lanes(magnitude(rough) < 0x1p20F, (vi)exact, (vi)rough);
}

// The vectors that are done at once: one, or four in a rectangle. All are constants.
typedef struct integer_form {
  int32_t across, down;
  bool is_general;  // it may have terms to add, or rndnu
  bool has_real_sums;
} integer_form;

// `count` is of the columns in each vector.
INLINE void finish_integers(integer_form how, const gemm_finish *finish, int64_t column,
                            int64_t count) {
  const tenon_scaling scaling = *finish->scaling;
  const bool is_unsigned = finish->dtype == TENON_QU8;
  const int32_t vectors = how.across * how.down;
  vf multipliers[4];
  vu column_terms[4] = {{0}};
  UNROLL for (int64_t v = 0; v < how.across; v++) {
    multipliers[v] = load_real(TENON_F32, finish->multipliers, column + v * LANES, count);
    if (!how.is_general || finish->a_zero == 0) continue;
    column_terms[v] = (vu)load_lanes(finish->column_sums + column + v * LANES, 4, count) *
                      (uint32_t)finish->a_zero;
  }
  ROLLED for (int64_t next = 0; next < finish->rows; next += how.down) {
    const int64_t top = how.down == 1 ? next : tenon_min(next, finish->rows - how.down);
    vf scaled[4];
    UNROLL for (int64_t v = 0; v < vectors; v++) {
      const int64_t row = top + v / how.across;
      const int64_t offset = 4 * (column + v % how.across * LANES);
      const vf multiplier = multipliers[v % how.across];
      vu sum = (vu)load_lanes(finish->sums + row * finish->sums_stride + offset, 4, LANES) -
               column_terms[v % how.across];
      if (how.is_general && finish->row_terms != nullptr) sum += (uint32_t)finish->row_terms[row];
      if (how.is_general && finish->addend != nullptr)
        sum += (vu)load_lanes(finish->addend + row * finish->addend_stride + offset, 4, count);
      scaled[v] =
          how.is_general && vectors == 1 && finish->rndnu
              ? multiply_rndnu((vi)sum, multiplier)
              : (how.has_real_sums ? (vf)sum : __builtin_convertvector((vi)sum, vf)) * multiplier;
    }
    char *to = finish->y + top * finish->y_stride + column;
    if (how.down == 1) {
      store_scaled(&scaling, is_unsigned, scaled, count, vectors, to);
      continue;
    }
    const vi codes = four_codes(&scaling, is_unsigned, scaled);
    const int64_t width = (int64_t)how.across * LANES;
    UNROLL for (int64_t i = 0; i < how.down; i++)
        memcpy(to + i * finish->y_stride, (const char *)&codes + i * width, width);
  }
}

// Here too the last vector, or the last four rows, overlap those before.
INLINE void finish_integer_rows(bool is_general, bool has_real_sums, const gemm_finish *given) {
  const gemm_finish finish = *given;
  const int64_t four = finish.rndnu ? INT64_MAX : INT64_C(4) * LANES;
  int64_t next = 0;
  for (; finish.columns - next >= four; next += four)
    finish_integers((integer_form){4, 1, is_general, has_real_sums}, &finish, next, LANES);
  if (finish.columns - next >= four / 2 && finish.rows >= 2) {
    finish_integers((integer_form){2, 2, is_general, has_real_sums}, &finish, next, LANES);
    next += four / 2;
  }
  for (; finish.columns >= LANES && next < finish.columns; next += LANES) {
    const int64_t column = tenon_min(next, finish.columns - LANES);
    if (finish.rows >= 4 && !finish.rndnu) {
      finish_integers((integer_form){1, 4, is_general, has_real_sums}, &finish, column, LANES);
    } else {
      finish_integers((integer_form){1, 1, is_general, has_real_sums}, &finish, column, LANES);
    }
  }
  if (finish.columns < LANES)
    finish_integers((integer_form){1, 1, is_general, has_real_sums}, &finish, 0, finish.columns);
}

APART void finish_plain_integers(const gemm_finish *finish) {
  finish_integer_rows(false, false, finish);
}

APART void finish_whole_reals(const gemm_finish *finish) {
  finish_integer_rows(false, true, finish);
}

APART void finish_any_integers(const gemm_finish *finish) {
  finish_integer_rows(true, false, finish);
}

APART void finish_any_reals(const gemm_finish *given) {
  const gemm_finish finish = *given;
  if (finish.dtype == TENON_F32) finish_real_rows(TENON_F32, &finish);
  if (finish.dtype == TENON_F16) finish_real_rows(TENON_F16, &finish);
  if (finish.dtype == TENON_BF16) finish_real_rows(TENON_BF16, &finish);
}

void FOR_ISA(gemm_finish)(const gemm_finish *finish) {
  if (!tenon_dtype_in(finish->dtype, TENON_DTYPES_QUANTIZED)) {
    finish_any_reals(finish);
  } else if (finish->has_real_sums) {
    finish_whole_reals(finish);
  } else if (finish->rndnu || finish->a_zero != 0 || finish->row_terms != nullptr ||
             finish->addend != nullptr) {
    finish_any_integers(finish);
  } else {
    finish_plain_integers(finish);
  }
}
