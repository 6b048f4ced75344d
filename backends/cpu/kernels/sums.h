// Sums, averages and normalizations.
#ifndef TENON_CPU_KERNELS_SUMS_H
#define TENON_CPU_KERNELS_SUMS_H

#include "common/reduce_shape.h"
#include "kernels/declare.h"

// Each output's terms from `first` to before `end`, over the divisor.
typedef struct sum_job {
  const reduce_shape *shape;
  tenon_dtype from, to;
  const void *x;
  void *y;
  int64_t first, end;
  float divisor;
} sum_job;

typedef void sum_reals_function(const sum_job *job, int64_t begin, int64_t end);
typedef sum_reals_function sum_integers_function;

// Some pixels of avg_pool2d's result, lines of softmax's or rows of layer_norm's.
typedef void call_range_function(const tenon_call *call, int64_t begin, int64_t end);
typedef call_range_function average_pixels_function, softmax_lines_function,
    normalize_rows_function;

#define SUMS_KERNELS(KERNEL) \
  KERNEL(average_pixels)     \
  KERNEL(normalize_rows)     \
  KERNEL(softmax_lines)      \
  KERNEL(sum_integers)       \
  KERNEL(sum_reals)
DECLARE_KERNELS(SUMS_KERNELS)

#endif
