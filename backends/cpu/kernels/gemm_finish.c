// The last store of a tile that the microkernel cannot write straight into the result.
#include "kernels/gemm.h"
#include "simd/formats.h"

typedef int64_t wide_lanes __attribute__((vector_size(8 * LANES)));

INLINE void finish_reals(tenon_dtype dtype, const gemm_finish *finish, int64_t column,
                         int64_t count) {
  const float low = finish->clamp[0];
  const float high = finish->clamp[1];
  for (int64_t row = 0; row < finish->rows; row++) {
    vf sum = load_real(TENON_F32, finish->sums + row * finish->sums_stride, column, LANES);
    if (finish->addend != NULL)
      sum += load_real(dtype, finish->addend + row * finish->addend_stride, column, count);
    store_real(dtype, finish->y + row * finish->y_stride, column, count,
               clamp_lanes(sum, low, high));
  }
}

// The result is exact up to ±2^20, which is beyond every limit.
INLINE vf multiply_rndnu(vi sum, vf multiplier) {
  const wide_lanes significand =
      __builtin_convertvector(((vi)multiplier & 0x7fffff) | 0x800000, wide_lanes);
  const wide_lanes shift = __builtin_convertvector((150 - ((vi)multiplier >> 23)) & 63, wide_lanes);
  const wide_lanes half = (((wide_lanes){0} + 1) << shift) >> 1;
  const wide_lanes rounded =
      (__builtin_convertvector(sum, wide_lanes) * significand + half) >> shift;
  const vf rough = __builtin_convertvector(sum, vf) * multiplier;
  const vf exact = __builtin_convertvector(__builtin_convertvector(rounded, vi), vf);
  return (vf)select_lanes(magnitude(rough) < 0x1p20F, (vi)exact, (vi)rough);
}

INLINE void finish_integers(bool rndnu, const gemm_finish *finish, int64_t column, int64_t count) {
  const tenon_scaling scaling = *finish->scaling;
  const vf multiplier = load_real(TENON_F32, finish->multipliers, column, count);
  vu column_term = {0};
  if (finish->a_zero != 0)
    column_term = (vu)load_lanes(finish->column_sums + column, 4, count) * (uint32_t)finish->a_zero;
  for (int64_t row = 0; row < finish->rows; row++) {
    vu sum = (vu)load_lanes(finish->sums + row * finish->sums_stride + 4 * column, 4, LANES) +
             (uint32_t)finish->row_terms[row] - column_term;
    if (finish->addend != NULL)
      sum += (vu)load_lanes(finish->addend + row * finish->addend_stride + 4 * column, 4, count);
    const vf scaled = rndnu ? multiply_rndnu((vi)sum, multiplier)
                            : __builtin_convertvector((vi)sum, vf) * multiplier;
    store_lanes(finish->y + row * finish->y_stride + column, 1, count,
                round_number_within(scaled, scaling.low, scaling.high, scaling.zero_point));
  }
}

INLINE void finish_lanes(const gemm_finish *finish, int64_t column, int64_t count) {
  if (finish->dtype == TENON_F32) {
    finish_reals(TENON_F32, finish, column, count);
  } else if (finish->dtype == TENON_F16) {
    finish_reals(TENON_F16, finish, column, count);
  } else if (finish->dtype == TENON_BF16) {
    finish_reals(TENON_BF16, finish, column, count);
  } else if (finish->rndnu) {
    finish_integers(true, finish, column, count);
  } else {
    finish_integers(false, finish, column, count);
  }
}

void FOR_ISA(gemm_finish)(const gemm_finish *restrict finish) {
  int64_t column = 0;
  for (; column + LANES <= finish->columns; column += LANES) finish_lanes(finish, column, LANES);
  if (column < finish->columns) finish_lanes(finish, column, finish->columns - column);
}
