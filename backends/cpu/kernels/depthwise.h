// Depthwise convolution.
#ifndef TENON_CPU_KERNELS_DEPTHWISE_H
#define TENON_CPU_KERNELS_DEPTHWISE_H

#include "kernels/gemm.h"

// The kernel takes so many pixels at once, and reads the table as if it had a multiple of them.
enum { DEPTHWISE_PIXELS = 7 };

// Some pixels side by side. Tap j of a line of the window, for pixel p, is entry p * stride + j of
// that line of the table.
typedef struct depthwise_run {
  const char *const *table;
  int64_t lines, entries;  // in each line
  int64_t width, stride;   // the stride is 1 or 2
  const float *weights;    // [line][j][pitch]
  const char *bias;        // f32, or i32 where the dtype is quantized
  int64_t pitch;
  bool prefetches;
  char *sums;          // room for DEPTHWISE_PIXELS rows
  gemm_finish finish;  // a row for each pixel
} depthwise_run;

typedef void depthwise_function(const depthwise_run *run);

#define DEPTHWISE_KERNELS(KERNEL) KERNEL(depthwise)
DECLARE_KERNELS(DEPTHWISE_KERNELS)

#endif
