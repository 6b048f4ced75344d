// Sums of table rows.
#ifndef TENON_CPU_KERNELS_SPARSE_H
#define TENON_CPU_KERNELS_SPARSE_H

#include "kernels/declare.h"

typedef struct sparse_bag {
  tenon_dtype dtype;  // of the weights and the result
  bool in_f16;
  const char *table;
  int64_t row_bytes, dim;
  const char *scales, *offsets;  // NULL for a plain table
  int64_t scale_stride;
  const int64_t *indices;
  const char *weights;
  int64_t count;
  int64_t ahead;  // how many indices, from the bag's first on, are known to be valid
  float *sums;    // room for dim, rounded up to whole vectors
  char *y;
} sparse_bag;

typedef void sparse_bag_function(const sparse_bag *bag);
// Returns -1 if all are rows of the table.
typedef int64_t first_bad_index_function(const int64_t *indices, int64_t count, int64_t rows);

#define SPARSE_KERNELS(KERNEL) \
  KERNEL(first_bad_index)      \
  KERNEL(sparse_bag)
DECLARE_KERNELS(SPARSE_KERNELS)

#endif
