// A walk as kernels see it.
#ifndef TENON_OPENCL_ROWS_H
#define TENON_OPENCL_ROWS_H

#include "common/walk.h"
#include "launch.h"

// An item has `columns` positions along the first axis, and `rows` along the second.
static inline walked_rows cut_rows(const walk *over, int64_t columns, int64_t rows) {
  walked_rows cut = {.items = 1, .width = over->sizes[0], .rank = over->rank};
  for (int32_t axis = 0; axis < TENON_MAX_RANK; axis++) {
    const int64_t size =
        tenon_ceil_div(over->sizes[axis], axis == 0 ? columns : (axis == 1 ? rows : 1));
    cut.sizes[axis] = make_divisor(size);
    cut.items *= size;
  }
  return cut;
}

#endif
