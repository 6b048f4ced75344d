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
  int64_t index_count;
  const int32_t *lengths;
  int64_t ahead;    // how many lookups early a row is prefetched; 0 where that does not pay
  bool is_far;      // the rows that are looked up do not fit the second cache
  int64_t vectors;  // of a strip of columns
  char *y;
} sparse_bags;

// The bags from `begin` to before `end`, whose indices start at `first`.
typedef struct bag_range {
  int64_t begin, end, first;
} bag_range;

// It gives up, and returns false, at an index that is no row of the table.
typedef bool sum_bags_function(const sparse_bags *bags, bag_range range);
// Sets `vectors`. It needs no addresses.
typedef sum_bags_function *choose_summing_function(sparse_bags *bags);
// Returns -1 if a length is negative.
typedef int64_t sum_lengths_function(const int32_t *lengths, int64_t count);

#define SPARSE_KERNELS(KERNEL) \
  KERNEL(choose_summing)       \
  KERNEL(sum_lengths)
DECLARE_KERNELS(SPARSE_KERNELS)

#endif
