// Which pooling windows have a tap on an input row or column, for the cpu and opencl backends. The
// gradient gathers from those, so each element of dx is written once and in a fixed order.
#ifndef TENON_COMMON_POOL_WINDOWS_H
#define TENON_COMMON_POOL_WINDOWS_H

#include <string.h>

#include "tenon/backend.h"

#define POOL_DTYPES ((TENON_DTYPES_FLOAT & ~TENON_DTYPE_BIT(TENON_F64)) | TENON_DTYPE_BIT(TENON_I8))

// The windows first, first + step and so on, where the step is the same all along an axis.
typedef struct window_run {
  int64_t first, count;
} window_run;

static inline int64_t window_step(const tenon_pool_attrs *attrs, int32_t axis) {
  int64_t divisor = attrs->stride[axis];
  for (int64_t rest = attrs->dilation[axis]; rest != 0;) {
    const int64_t next = divisor % rest;
    divisor = rest;
    rest = next;
  }
  return attrs->dilation[axis] / divisor;
}

// Fills in a run for each of the input's rows, then for each of its columns.
static inline void list_windows(const tenon_node *gradient, window_run *runs) {
  const tenon_pool_attrs *attrs = gradient->attrs;
  for (int32_t axis = 0; axis < 2; runs += attrs->input[++axis]) {
    const int64_t size = attrs->input[axis + 1];
    const int64_t dilation = attrs->dilation[axis];
    memset(runs, 0, size * sizeof *runs);
    for (int64_t window = gradient->inputs[0]->type.shape[axis + 1] - 1; window >= 0; window--) {
      const int64_t start = window * attrs->stride[axis] - attrs->pad[axis];
      const int64_t end = tenon_min(start + (attrs->kernel[axis] - 1) * dilation + 1, size);
      for (int64_t at = start + tenon_round_up(tenon_max(-start, 0), dilation); at < end;
           at += dilation) {
        runs[at] = (window_run){window, runs[at].count + 1};
      }
    }
  }
}

#endif
