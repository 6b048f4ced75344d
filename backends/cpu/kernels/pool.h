// Max pooling and its gradient.
#ifndef TENON_CPU_KERNELS_POOL_H
#define TENON_CPU_KERNELS_POOL_H

#include "common/pool_windows.h"
#include "kernels/declare.h"

// Some pixels of one row of a result: of y, or for the gradient of dx.
typedef struct pool_row {
  const tenon_pool_attrs *attrs;
  tenon_dtype dtype;
  bool is_wide;  // indices are i64
  const int64_t *x_shape, *y_shape;
  const void *from;
  void *to, *index;
  int64_t image, row, begin, end;

  // The gradient only.
  const window_run *columns;
  window_run down;
  int64_t steps[2];
} pool_row;

// The gradient returns how many indices it used.
typedef int64_t pool_row_function(const pool_row *row);

#define POOL_KERNELS(KERNEL) KERNEL(pool_row)
DECLARE_KERNELS(POOL_KERNELS)

#endif
