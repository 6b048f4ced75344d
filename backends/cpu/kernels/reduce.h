// Searches for extremes.
#ifndef TENON_CPU_KERNELS_REDUCE_H
#define TENON_CPU_KERNELS_REDUCE_H

#include "kernels/declare.h"

// Puts `length` positions of each of `outputs` outputs against the winners so far. For amax, a
// winner may lose its sign.
typedef struct reduce_scan {
  const tenon_reduce_attrs *attrs;
  tenon_dtype dtype;
  bool is_far;         // from memory, which is quicker if it is asked in order
  bool is_along_rows;  // an output's positions lie side by side, or else a position's outputs do
  const char *x;
  const char *end;  // of the tensor; anything before it may be read
  int64_t stride;   // in bytes, along the other of the two
  int64_t outputs, length;
  int32_t first;  // the number of the first position; at 0 there are no winners yet
  char *winners;
  int32_t *positions;  // nullptr where they are not wanted
} reduce_scan;

typedef void reduce_scan_function(const reduce_scan *scan);
// Applies amax's magnitude, alpha and beta to the winners.
typedef void reduce_finish_function(const reduce_scan *scan, void *y);

#define REDUCE_KERNELS(KERNEL) \
  KERNEL(reduce_finish)        \
  KERNEL(reduce_scan)
DECLARE_KERNELS(REDUCE_KERNELS)

#endif
