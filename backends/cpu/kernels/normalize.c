// softmax and layer_norm.
#include "common/walk.h"
#include "kernels/sums.h"
#include "simd/functions.h"

// A row, in vectors of its neighbouring elements; or, across rows, a line in each lane.
typedef struct line {
  const void *x;
  void *y;
  int64_t first, step;
  int64_t vectors, lanes;  // all have `lanes` elements
  int64_t rest;            // the elements of one more
} line;

// Runs STATEMENT for each vector, which has `count` elements from `at` on.
#define FOR_VECTORS(of, STATEMENT)                                         \
  do {                                                                     \
    int64_t at = (of).first;                                               \
    for (int64_t left = (of).vectors; left > 0; left--, at += (of).step) { \
      const int64_t count = (of).lanes;                                    \
      STATEMENT;                                                           \
    }                                                                      \
    const int64_t count = (of).rest;                                       \
    if (count > 0) {                                                       \
      STATEMENT;                                                           \
    }                                                                      \
  } while (0)

INLINE vf load_or(tenon_dtype dtype, const void *x, int64_t at, int64_t count, vf others) {
  const vf loaded = load_real(dtype, x, at, count);
  return count >= LANES ? loaded : choose(first_lanes(count), loaded, others);
}

INLINE vf exp_at(tenon_dtype dtype, const line *of, int64_t at, int64_t count, vf most,
                 bool keeps) {
  const vf value = exp_normal(load_or(dtype, of->x, at, count, splat(-INFINITY)) - most);
  if (keeps) store_real(dtype, of->y, at, count, value);
  return value;
}

INLINE void softmax_line(tenon_dtype dtype, line of, bool is_row, bool takes_log) {
  // A NaN may be lost here, but not in the sum.
  vf most = splat(-INFINITY);
  FOR_VECTORS(of, most = at_least(most, load_or(dtype, of.x, at, count, most)));
  if (is_row) most = splat(greatest_lane(most));
  const bool keeps = dtype == TENON_F32;
  vf sum = {};
  FOR_VECTORS(of, sum += exp_at(dtype, &of, at, count, most, keeps));
  if (is_row) sum = splat(add_lanes(sum));
  if (takes_log) {
    const vf logarithm = log_lanes(sum);
    FOR_VECTORS(of, store_real(dtype, of.y, at, count,
                               load_real(dtype, of.x, at, count) - most - logarithm));
    return;
  }
  const vf scale = 1 / sum;
  FOR_VECTORS(of, store_real(dtype, of.y, at, count,
                             scale * (keeps ? load_real(dtype, of.y, at, count)
                                            : exp_at(dtype, &of, at, count, most, false))));
}

INLINE line row_at(const tenon_call *call, int64_t row, int64_t length) {
  return (line){
      call->inputs[0].data, call->outputs[0].data, row * length, LANES, length / LANES, LANES,
      length % LANES};
}

INLINE void softmax_lines(tenon_dtype dtype, const tenon_call *call, int64_t begin, int64_t end) {
  const tenon_softmax_attrs attrs = *(const tenon_softmax_attrs *)call->step->node->attrs;
  const tenon_type *x = &call->step->node->inputs[0]->type;
  const int64_t length = x->shape[attrs.axis];
  const int64_t stride = axis_stride(x, attrs.axis);
  for (; stride == 1 && begin < end; begin++)
    softmax_line(dtype, row_at(call, begin, length), true, attrs.log);
  for (int64_t lanes = 0; begin < end; begin += lanes) {
    lanes = tenon_min(tenon_min(end - begin, LANES), stride - begin % stride);
    const line across = {call->inputs[0].data,
                         call->outputs[0].data,
                         begin / stride * length * stride + begin % stride,
                         stride,
                         length,
                         lanes,
                         0};
    softmax_line(dtype, across, false, attrs.log);
  }
}

void FOR_ISA(softmax_lines)(const tenon_call *call, int64_t begin, int64_t end) {
  switch (call->step->node->inputs[0]->type.dtype) {
    case TENON_F16: softmax_lines(TENON_F16, call, begin, end); break;
    case TENON_BF16: softmax_lines(TENON_BF16, call, begin, end); break;
    default: softmax_lines(TENON_F32, call, begin, end); break;
  }
}

// The sum of a row's distances from `center`, or of their squares.
INLINE float add_distances(tenon_dtype dtype, line row, vf center, bool squares) {
  enum { WAYS = 4 };
  vf sums[WAYS] = {{0}};
  for (; row.vectors >= WAYS; row.vectors -= WAYS) {
    UNROLL for (int32_t way = 0; way < WAYS; way++, row.first += LANES) {
      const vf distance = load_real(dtype, row.x, row.first, LANES) - center;
      sums[way] = squares ? multiply_add(distance, distance, sums[way]) : sums[way] + distance;
    }
  }
  FOR_VECTORS(row, {
    const vf distance = load_or(dtype, row.x, at, count, center) - center;
    sums[0] += squares ? distance * distance : distance;
  });
  return add_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

INLINE void normalize_rows(tenon_dtype dtype, const tenon_call *call, int64_t begin, int64_t end) {
  const tenon_layer_norm_attrs *attrs = call->step->node->attrs;
  const int64_t length = axis_stride(&call->step->node->inputs[0]->type, attrs->axis - 1);
  const void *scale = call->step->node->inputs[1] != nullptr ? call->inputs[1].data : nullptr;
  const void *bias = call->step->node->inputs[2] != nullptr ? call->inputs[2].data : nullptr;
  for (; begin < end; begin++) {
    const line row = row_at(call, begin, length);
    const vf mean = splat(add_distances(dtype, row, splat(0), false) / (float)length);
    const float variance = add_distances(dtype, row, mean, true) / (float)length;
    const float factor = 1 / sqrtf(variance + (float)attrs->epsilon);
    FOR_VECTORS(row, {
      vf value = (load_real(dtype, row.x, at, count) - mean) * factor;
      if (scale != nullptr) value *= load_real(dtype, scale, at - row.first, count);
      if (bias != nullptr) value += load_real(dtype, bias, at - row.first, count);
      store_real(dtype, row.y, at, count, value);
    });
  }
}

void FOR_ISA(normalize_rows)(const tenon_call *call, int64_t begin, int64_t end) {
  switch (call->step->node->inputs[0]->type.dtype) {
    case TENON_F16: normalize_rows(TENON_F16, call, begin, end); break;
    case TENON_BF16: normalize_rows(TENON_BF16, call, begin, end); break;
    default: normalize_rows(TENON_F32, call, begin, end); break;
  }
}
