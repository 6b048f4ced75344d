// Copies and conversions.
#ifndef TENON_CPU_KERNELS_COPY_H
#define TENON_CPU_KERNELS_COPY_H

#include "kernels/declare.h"

typedef struct conversion {
  tenon_dtype from, to;
  int32_t from_zero, to_zero;
  const float *multipliers;  // nullptr where nothing is quantized
  bool per_element;          // or else the first is for all
  bool streams;              // whole lines may be written past the caches, if finish_copies follows
} conversion;

typedef void convert_function(const conversion *how, const char *x, char *y, int64_t count);

// Strides are in bytes.
typedef struct row_copy {
  const char *from;
  int64_t from_stride;
  char *to;
  int64_t to_stride;
  int64_t rows, bytes;
  bool streams;  // whole lines may be written past the caches, if finish_copies follows
} row_copy;

typedef void finish_copies_function(void);
typedef void copy_rows_function(const row_copy *copy);
typedef void rescale_rows_function(const row_copy *copy, const tenon_type *from, float multiplier,
                                   const tenon_scaling *scaling);

#define COPY_KERNELS(KERNEL) \
  KERNEL(convert)            \
  KERNEL(copy_rows)          \
  KERNEL(finish_copies)      \
  KERNEL(rescale_rows)
DECLARE_KERNELS(COPY_KERNELS)

#endif
