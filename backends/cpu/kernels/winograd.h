// The transforms of Winograd's convolution F(size × size, 3 × 3), for a size of 2 or 4. A tile of
// (size + 2)² pixels becomes as many positions, each of which is a row of a matrix product.
//
// 8-bit operands become i16 with no rounding, and their sums wrap. Those come back times 4 for size
// 2 and times 64 for size 4, so they are exact if that multiple fits i32.
#ifndef TENON_CPU_KERNELS_WINOGRAD_H
#define TENON_CPU_KERNELS_WINOGRAD_H

#include "kernels/gemm.h"

enum { WINOGRAD_MAX_SIDE = 6 };

static inline int32_t winograd_spare_bits(int32_t size) {
  return size == 2 ? 2 : 6;
}

// Strides are in bytes.
typedef struct winograd_input {
  int32_t size;
  tenon_dtype dtype;
  int32_t zero_point;
  int64_t channels;  // at least a vector of them
  const char *pixels[WINOGRAD_MAX_SIDE][WINOGRAD_MAX_SIDE];
  char *to;  // words of A
  int64_t position_stride;
} winograd_input;

// Up to a vector of filters, for some channels.
typedef struct winograd_filters {
  int32_t size;
  gemm_matrix w;  // the first tap, as [channel][filter]
  int64_t tap_stride;
  char *to;  // lanes of B
  int64_t word_stride, position_stride;
} winograd_filters;

typedef struct winograd_output {
  int32_t size;
  const char *products;  // whole vectors
  int64_t position_stride;
  const char *bias;
  int64_t rows;        // of the tile that are inside the result
  int64_t row_pixels;  // from one of them to the next
  char *sums;          // room for the tile's
  gemm_finish finish;  // of the first row
} winograd_output;

typedef void winograd_transform_input_function(const winograd_input *tile);
typedef void winograd_transform_filters_function(const winograd_filters *filters);
typedef void winograd_transform_output_function(const winograd_output *tile);

#define WINOGRAD_KERNELS(KERNEL)     \
  KERNEL(winograd_transform_filters) \
  KERNEL(winograd_transform_input)   \
  KERNEL(winograd_transform_output)
DECLARE_KERNELS(WINOGRAD_KERNELS)

#endif
