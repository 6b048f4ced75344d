// Sums of table rows.
#ifndef TENON_CPU_KERNELS_SPARSE_H
#define TENON_CPU_KERNELS_SPARSE_H

#include "kernels/declare.h"

typedef struct sparse_bags {
  tenon_dtype dtype;  // of the weights and the result
  tenon_table_format format;
  bool in_f16;
  const char *table;
  int64_t rows, row_bytes, dim;
  const char *scales, *offsets;  // of a rowwise table
  const int64_t *indices;
  const char *weights;
  const int64_t *starts;  // each bag's first index, and then the count of indices
  char *y;
} sparse_bags;

// Sums the bags from `begin` to before `end`. It gives up, and returns false, at an index that is
// no row of the table.
typedef bool sum_bags_function(const sparse_bags *bags, int64_t begin, int64_t end);

#define SPARSE_KERNELS(KERNEL) KERNEL(sum_bags)
DECLARE_KERNELS(SPARSE_KERNELS)

#endif
