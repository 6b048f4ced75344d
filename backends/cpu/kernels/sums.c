// sum and avg_pool2d.
#include "kernels/sums.h"
#include "simd/functions.h"

enum { STRIP = 1024, WAYS = 4 };

static void store_result(const sum_job *job, int64_t at, int64_t count, vf sums) {
  sums /= job->divisor;
  switch (job->to) {
    case TENON_F16: store_real(TENON_F16, job->y, at, count, sums); break;
    case TENON_BF16: store_real(TENON_BF16, job->y, at, count, sums); break;
    default: store_real(TENON_F32, job->y, at, count, sums); break;
  }
}

// An output's terms lie side by side.
INLINE float sum_along(tenon_dtype dtype, const sum_job *job, int64_t start) {
  const reduce_axes *reduced = &job->shape->reduced;
  const void *x = job->x;
  vf sums[WAYS] = {{0}};
  for (int64_t at = job->first; at < job->end;) {
    const int64_t column = reduced->count > 1 ? at % reduced->sizes[0] : at;
    const int64_t count = tenon_min(reduced->sizes[0] - column, job->end - at);
    int64_t i = start + reduce_offset(reduced, at);
    const int64_t end = i + count;
    for (; i + (int64_t)WAYS * LANES <= end; i += (int64_t)WAYS * LANES) {
      UNROLL for (int64_t way = 0; way < WAYS; way++) sums[way] +=
          load_real(dtype, x, i + way * LANES, LANES);
    }
    for (; i < end; i += LANES) sums[0] += load_real(dtype, x, i, end - i);
    at += count;
  }
  return add_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

// Gives the sums of LANES short rows that follow each other, and may read a vector past them.
INLINE vf sum_short_rows(tenon_dtype dtype, const void *x, int64_t first, int64_t length) {
  const int64_t whole = (length - 1) / LANES * LANES;
  const vi inside = first_lanes(length - whole);
  vi sums[LANES];
  UNROLL for (int64_t row = 0; row < LANES; row++) sums[row] =
      (vi)load_real(dtype, x, first + row * length + whole, LANES) & inside;
  for (int64_t i = 0; i < whole; i += LANES) {
    UNROLL for (int64_t row = 0; row < LANES; row++) sums[row] =
        (vi)((vf)sums[row] + load_real(dtype, x, first + row * length + i, LANES));
  }
  transpose(sums);
  vf total = {};
  UNROLL for (int64_t i = 0; i < LANES; i++) total += (vf)sums[i];
  return total;
}

INLINE void add_rows(tenon_dtype dtype, const void *x, const int64_t *rows, int32_t row_count,
                     vf *sums, int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) {
    vf sum = sums[i / LANES];
    if (i + LANES <= count) {
      UNROLL for (int32_t row = 0; row < row_count; row++) sum +=
          load_real(dtype, x, rows[row] + i, LANES);
    } else {
      for (int32_t row = 0; row < row_count; row++)
        sum += load_real(dtype, x, rows[row] + i, count - i);
    }
    sums[i / LANES] = sum;
  }
}

// The terms of `count` outputs lie side by side.
INLINE void sum_across(tenon_dtype dtype, const sum_job *job, int64_t output, int64_t count) {
  const int64_t start = reduce_offset(&job->shape->kept, output);
  vf sums[STRIP / LANES];
  memset(sums, 0, tenon_round_up(count, LANES) * sizeof(float));
  int64_t rows[WAYS];
  int64_t at = job->first;
  for (; at + WAYS <= job->end; at += WAYS) {
    for (int32_t way = 0; way < WAYS; way++)
      rows[way] = start + reduce_offset(&job->shape->reduced, at + way);
    add_rows(dtype, job->x, rows, WAYS, sums, count);
  }
  for (; at < job->end; at++) {
    rows[0] = start + reduce_offset(&job->shape->reduced, at);
    add_rows(dtype, job->x, rows, 1, sums, count);
  }
  for (int64_t i = 0; i < count; i += LANES)
    store_result(job, output + i, count - i, sums[i / LANES]);
}

INLINE void sum_outputs(tenon_dtype dtype, const sum_job *job, int64_t begin, int64_t end) {
  const reduce_axes *kept = &job->shape->kept;
  const int64_t length = job->end;
  if (job->shape->is_along_rows && job->first == 0 && length == job->shape->reduced.sizes[0] &&
      length == job->shape->reduced.total && length > 0 && length <= INT64_C(8) * LANES) {
    const int64_t last = tenon_min(end, kept->total - tenon_ceil_div(LANES, length)) - LANES;
    for (; begin <= last; begin += LANES)
      store_result(job, begin, LANES, sum_short_rows(dtype, job->x, begin * length, length));
  }
  for (int64_t count = 0; begin < end; begin += count) {
    if (job->shape->is_along_rows) {
      count = tenon_min(end - begin, LANES);
      float sums[LANES] = {};
      for (int64_t i = 0; i < count; i++)
        sums[i] = sum_along(dtype, job, reduce_offset(kept, begin + i));
      store_result(job, begin, count, load_real(TENON_F32, sums, 0, LANES));
    } else {
      count = tenon_min(tenon_min(end - begin, STRIP), kept->sizes[0] - begin % kept->sizes[0]);
      sum_across(dtype, job, begin, count);
    }
  }
}

void FOR_ISA(sum_reals)(const sum_job *job, int64_t begin, int64_t end) {
  switch (job->from) {
    case TENON_F16: sum_outputs(TENON_F16, job, begin, end); break;
    case TENON_BF16: sum_outputs(TENON_BF16, job, begin, end); break;
    default: sum_outputs(TENON_F32, job, begin, end); break;
  }
}

// A window along one axis.
typedef struct taps {
  int64_t first, count;  // of those in the image
  int64_t counted;
} taps;

INLINE int64_t taps_before(const tenon_avg_pool2d_attrs *attrs, int32_t axis, int64_t distance) {
  if (distance <= 0) return 0;
  const int64_t step = attrs->dilation[axis];
  return tenon_min(step == 1 ? distance : tenon_ceil_div(distance, step), attrs->kernel[axis]);
}

INLINE taps taps_of(const tenon_avg_pool2d_attrs *attrs, int32_t axis, int64_t size,
                    int64_t window) {
  const int64_t start = window * attrs->stride[axis] - attrs->pad[axis];
  const int64_t skipped = taps_before(attrs, axis, -start);
  const int64_t count = taps_before(attrs, axis, size - start) - skipped;
  return (taps){
      start + skipped * attrs->dilation[axis], count,
      attrs->count_pad ? taps_before(attrs, axis, size + attrs->pad[axis + 2] - start) : count};
}

typedef struct window {
  const void *x;
  void *y;
  int64_t from, to;  // the first channel of the first tap, and of the result
  int64_t counts[2], strides[2];
  float divisor;
} window;

INLINE void average_channels(tenon_dtype dtype, const window *at, int64_t channel, int64_t ways,
                             int64_t count) {
  vf sums[WAYS] = {{0}};
  for (int64_t i = 0; i < at->counts[0]; i++) {
    for (int64_t j = 0; j < at->counts[1]; j++) {
      const int64_t tap = at->from + i * at->strides[0] + j * at->strides[1] + channel;
      UNROLL for (int64_t way = 0; way < ways; way++) sums[way] +=
          load_real(dtype, at->x, tap + way * LANES, count);
    }
  }
  UNROLL for (int64_t way = 0; way < ways; way++)
      store_real(dtype, at->y, at->to + channel + way * LANES, count, sums[way] / at->divisor);
}

INLINE void average_pixels(tenon_dtype dtype, const tenon_call *call, int64_t begin, int64_t end) {
  const tenon_avg_pool2d_attrs *attrs = call->step->node->attrs;
  const int64_t *x = call->step->node->inputs[0]->type.shape;
  const int64_t *y = call->step->node->outputs[0]->type.shape;
  for (int64_t pixel = begin; pixel < end;) {
    const int64_t row = pixel / y[2];
    const taps down = taps_of(attrs, 0, x[1], row % y[1]);
    const int64_t top = row / y[1] * x[1] + down.first;
    for (; pixel < tenon_min(end, (row + 1) * y[2]); pixel++) {
      const taps along = taps_of(attrs, 1, x[2], pixel - row * y[2]);
      const window at = {call->inputs[0].data,
                         call->outputs[0].data,
                         down.count > 0 && along.count > 0 ? (top * x[2] + along.first) * x[3] : 0,
                         pixel * x[3],
                         {down.count, along.count},
                         {down.count > 1 ? attrs->dilation[0] * x[2] * x[3] : 0,
                          along.count > 1 ? attrs->dilation[1] * x[3] : 0},
                         (float)down.counted * (float)along.counted};
      int64_t channel = 0;
      for (; channel + (int64_t)WAYS * LANES <= x[3]; channel += (int64_t)WAYS * LANES)
        average_channels(dtype, &at, channel, WAYS, LANES);
      for (; channel < x[3]; channel += LANES)
        average_channels(dtype, &at, channel, 1, x[3] - channel);
    }
  }
}

void FOR_ISA(average_pixels)(const tenon_call *call, int64_t begin, int64_t end) {
  switch (call->step->node->inputs[0]->type.dtype) {
    case TENON_F16: average_pixels(TENON_F16, call, begin, end); break;
    case TENON_BF16: average_pixels(TENON_BF16, call, begin, end); break;
    default: average_pixels(TENON_F32, call, begin, end); break;
  }
}
