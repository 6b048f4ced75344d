// Copies of strided planes.
#ifndef TENON_CPU_KERNELS_TRANSPOSE_H
#define TENON_CPU_KERNELS_TRANSPOSE_H

#include "kernels/declare.h"

// Strides are in bytes: from one column to the next, and from one row.
typedef struct plane_copy {
  const char *from;
  char *to;
  int64_t from_strides[2], to_strides[2];
  int64_t columns, rows;
  int32_t size;  // of an element
} plane_copy;

typedef void copy_plane_function(const plane_copy *copy);

#define TRANSPOSE_KERNELS(KERNEL) KERNEL(copy_plane)
DECLARE_KERNELS(TRANSPOSE_KERNELS)

#endif
