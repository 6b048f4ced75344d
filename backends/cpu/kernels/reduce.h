// Searches for extremes.
#ifndef TENON_CPU_KERNELS_REDUCE_H
#define TENON_CPU_KERNELS_REDUCE_H

#include "kernels/declare.h"

// Puts `length` positions of each of `outputs` outputs against the winners so far.
typedef struct reduce_scan {
  const tenon_reduce_attrs *attrs;
  tenon_dtype dtype;
  bool is_along_rows;  // an output's positions lie side by side, or else a position's outputs do
  const char *x;
  const char *end;  // of the tensor; anything before it may be read
  int64_t stride;   // in bytes, along the other of the two
  int64_t outputs, length;
  int64_t first;       // the number of the first position
  char *winners;       // these two have room for one more vector of elements
  int64_t *positions;  // not kept unless the index is wanted
} reduce_scan;

typedef void reduce_scan_function(const reduce_scan *scan);
typedef void reduce_finish_function(const reduce_scan *scan, void *y, void *index,
                                    tenon_dtype index_dtype);

#define REDUCE_KERNELS(KERNEL) \
  KERNEL(reduce_finish)        \
  KERNEL(reduce_scan)
DECLARE_KERNELS(REDUCE_KERNELS)

#endif
