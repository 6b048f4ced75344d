// A constant B, packed with the bias and the multipliers behind it, since each buffer adds to the
// cost of a launch.
#ifndef TENON_OPENCL_GEMM_WEIGHTS_H
#define TENON_OPENCL_GEMM_WEIGHTS_H

#include "launch.h"

// B as `rows` of `length` elements, which become `stride` apart, or else become columns.
typedef struct weight_layout {
  int64_t rows, length, stride;
  bool is_transposed;
} weight_layout;

// Gives the operands for the bias and the multipliers. With no rows, B is left as it is.
tenon_status pack_weights(tenon_step *step, const weight_layout *layout, operand *out_bias,
                          operand *out_multipliers);

#endif
