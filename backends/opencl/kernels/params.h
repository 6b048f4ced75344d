// The kernels' parameter structs. The host includes this file, and every program starts with it.
// The 64-bit members come first, so that both compilers lay the structs out alike.
#ifndef TENON_OPENCL_KERNELS_PARAMS_H
#define TENON_OPENCL_KERNELS_PARAMS_H

#ifdef __OPENCL_VERSION__
#define int64_t long
#define int32_t int
#else
#include <stdint.h>
#endif

// The first bad input value that a step's kernels met. `kind` is 0 while there is none.
typedef struct fault_record {
  int64_t position, value;
  int32_t kind, unused;
} fault_record;

typedef struct elementwise_params {
  int64_t count;
  int64_t period;  // of b; 0 where there is no b
  float low, high;
} elementwise_params;

// How the rows of A are found.
#define A_ROWS 0        // [m][k]
#define A_TRANSPOSED 1  // [k][m]
#define A_IMAGE 2       // the windows of a convolution

// Strides count elements.
typedef struct gemm_params {
  int64_t m, n, k;
  int64_t tiles_m, tiles_n;
  int64_t batch, splits, split_depth;  // k is cut into `splits` parts of `split_depth`
  int64_t a_batch, a_stride, b_batch, b_stride, y_batch, y_stride;
  int64_t column_batch;  // of the bias and the multipliers

  int64_t depth;  // of one tap
  int64_t height, width, out_height, out_width, kernel_width;
  int64_t stride[2], pad[2], dilation[2];

  float low, high;  // less the zero point, where the result is quantized
  int32_t a_zero, b_zero, y_zero;
  int32_t has_bias, has_residual, rndnu;
} gemm_params;

#endif
