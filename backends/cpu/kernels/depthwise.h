// Depthwise convolution.
#ifndef TENON_CPU_KERNELS_DEPTHWISE_H
#define TENON_CPU_KERNELS_DEPTHWISE_H

#include "kernels/declare.h"

// Sums the taps of some pixels. Rows of weights and of sums are `pitch` floats apart.
typedef struct depthwise_block {
  tenon_dtype dtype;
  float zero_point;
  const char *const *table;  // [pixel][tap]
  const float *weights;
  const char *bias;  // f32, or i32 where the dtype is quantized, and the sums likewise
  float *sums;
  int64_t channels, pitch, taps, pixels;
  char *y;  // if not NULL, real sums are clamped and go straight here
  float clamp[2];
} depthwise_block;

typedef void depthwise_block_function(const depthwise_block *block);

#define DEPTHWISE_KERNELS(KERNEL) KERNEL(depthwise_block)
DECLARE_KERNELS(DEPTHWISE_KERNELS)

#endif
