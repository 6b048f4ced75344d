// Depthwise convolution.
#ifndef TENON_CPU_KERNELS_DEPTHWISE_H
#define TENON_CPU_KERNELS_DEPTHWISE_H

#include "kernels/gemm.h"

// The kernel takes the first number of pixels at once, until no more than the second are left. It
// reads the table as if its last group were whole.
enum { DEPTHWISE_PIXELS = 7, DEPTHWISE_FEW = 4 };

// Sums wait for their last store until there are so many bytes of them.
enum { DEPTHWISE_WAITING_BYTES = 6 << 10 };

// Some pixels side by side. Tap j of a line of the window, for pixel p, is entry p * stride + j of
// that line of the table.
typedef struct depthwise_run {
  const char *const *table;
  int64_t offset;          // added to each entry
  int64_t lines, entries;  // in each line
  int64_t width, stride;   // the stride is 1 or 2
  const float *weights;    // [line][j][pitch]
  const char *bias;        // f32, or i32 where `finish` takes integer sums
  int64_t pitch;
  bool is_wide;  // with 8 lanes: it takes two vectors of channels, and always the fewer pixels
  bool prefetches;
  char *sums;          // room for those that wait, and DEPTHWISE_PIXELS rows more
  gemm_finish finish;  // a row for each pixel
} depthwise_run;

typedef void depthwise_function(const depthwise_run *run);

#define DEPTHWISE_KERNELS(KERNEL) KERNEL(depthwise)
DECLARE_KERNELS(DEPTHWISE_KERNELS)

#endif
