// The last store of a product: where the parts of a gemm_finish come from.
#ifndef TENON_CPU_LAST_STORE_H
#define TENON_CPU_LAST_STORE_H

#include "cpu.h"

// For a result with dense rows of `columns` elements. `clamp` must outlive it.
static inline gemm_finish finish_of(const tenon_node *node, int64_t columns, const float *clamp) {
  const tenon_dtype dtype = node->outputs[0]->type.dtype;
  const int64_t row_bytes = columns * tenon_dtype_size(dtype);
  return (gemm_finish){.dtype = dtype,
                       .columns = columns,
                       .y_stride = row_bytes,
                       .addend_stride = node->scaling.count > 0 ? 4 * columns : row_bytes,
                       .clamp = (node->features & TENON_FEATURE_CLAMP) != 0 ? clamp : nullptr,
                       .scaling = &node->scaling,
                       .rndnu = (node->features & TENON_FEATURE_RNDNU) != 0};
}

// Sets the addresses of what starts at a row and a column.
static inline void aim_finish(const tenon_call *call, int64_t row, int64_t column,
                              gemm_finish *finish) {
  const tenon_node *node = call->step->node;
  const int64_t size = tenon_dtype_size(finish->dtype);
  finish->y = (char *)call->outputs[0].data + row * finish->y_stride + column * size;
  if ((node->features & TENON_FEATURE_RESIDUAL) != 0) {
    finish->addend = (const char *)call->inputs[TENON_INPUT_RESIDUAL].data +
                     row * finish->addend_stride + column * (size == 1 ? 4 : size);
  }
  if (column < node->scaling.count) finish->multipliers = node->scaling.multipliers + column;
}

#endif
