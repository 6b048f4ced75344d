// The vector kernels. The files of this folder are compiled once for each instruction set, and the
// drivers in the folder above reach them through a vector_kernels table.
#ifndef TENON_CPU_KERNELS_KERNELS_H
#define TENON_CPU_KERNELS_KERNELS_H

#include "common/pool_windows.h"
#include "common/reduce_shape.h"
#include "common/walk.h"
#include "kernels/fft.h"
#include "kernels/gemm.h"

typedef struct elementwise_plan {
  tenon_chain_attrs chain;
  walk over;
  int32_t buffers[TENON_CHAIN_LINKS];  // which one each link writes to
  double cycles;
} elementwise_plan;

typedef struct elementwise_job {
  const tenon_call *call;
  const elementwise_plan *plan;
} elementwise_job;

// These compute the elements of the result from `begin` to before `end`.
typedef void elementwise_reals_function(const elementwise_job *job, int64_t begin, int64_t end);
typedef elementwise_reals_function elementwise_integers_function;

// Each output's terms from `first` to before `end`, over the divisor.
typedef struct sum_job {
  const reduce_shape *shape;
  tenon_dtype from, to;
  const void *x;
  void *y;
  int64_t first, end;
  float divisor;
} sum_job;

typedef void sum_reals_function(const sum_job *job, int64_t begin, int64_t end);
typedef sum_reals_function sum_integers_function;

// Some pixels of avg_pool2d's result, lines of softmax's or rows of layer_norm's.
typedef void call_range_function(const tenon_call *call, int64_t begin, int64_t end);
typedef call_range_function average_pixels_function, softmax_lines_function,
    normalize_rows_function;

typedef struct conversion {
  tenon_dtype from, to;
  int32_t from_zero, to_zero;
  const float *multipliers;  // NULL where nothing is quantized
  bool per_element;          // or else the first is for all
} conversion;

typedef void convert_function(const conversion *how, const char *x, char *y, int64_t count);

// Strides are in bytes.
typedef struct row_copy {
  const char *from;
  int64_t from_stride;
  char *to;
  int64_t to_stride;
  int64_t rows, bytes;
} row_copy;

// Strides are in bytes: from one column to the next, and from one row.
typedef struct plane_copy {
  const char *from;
  char *to;
  int64_t from_strides[2], to_strides[2];
  int64_t columns, rows;
  int32_t size;  // of an element
} plane_copy;

typedef void copy_plane_function(const plane_copy *copy);
typedef void copy_rows_function(const row_copy *copy);
typedef void rescale_rows_function(const row_copy *copy, const tenon_type *from, float multiplier,
                                   const tenon_scaling *scaling);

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

// Some pixels of one row of a result: of y, or for the gradient of dx.
typedef struct pool_row {
  const tenon_pool_attrs *attrs;
  tenon_dtype dtype;
  bool is_wide;  // indices are i64
  const int64_t *x_shape, *y_shape;
  const void *from;
  void *to, *index;
  int64_t image, row, begin, end;

  // The gradient only.
  const window_run *columns;
  window_run down;
  int64_t steps[2];
} pool_row;

// The gradient returns how many indices it used.
typedef int64_t pool_row_function(const pool_row *row);

// Sums the taps of some pixels. Rows of weights and of sums are `pitch` floats apart.
typedef struct depthwise_block {
  tenon_dtype dtype;
  float zero_point;
  const char *const *table;  // [pixel][tap]
  const float *weights;
  const char *bias;  // f32, or i32 where the dtype is quantized, and the sums likewise
  float *sums;
  int64_t channels, pitch, taps, pixels;
  char *y;  // if not NULL, real sums are clamped and go straight here
  float clamp[2];
} depthwise_block;

typedef void depthwise_block_function(const depthwise_block *block);

// Kernel NAME has the type NAME_function.
#define VECTOR_KERNELS(KERNEL) \
  KERNEL(average_pixels)       \
  KERNEL(convert)              \
  KERNEL(copy_plane)           \
  KERNEL(copy_rows)            \
  KERNEL(depthwise_block)      \
  KERNEL(elementwise_integers) \
  KERNEL(elementwise_reals)    \
  KERNEL(fft_f32)              \
  KERNEL(fft_f64)              \
  KERNEL(first_bad_index)      \
  KERNEL(gemm_finish)          \
  KERNEL(gemm_pack)            \
  KERNEL(gemm_stage)           \
  KERNEL(normalize_rows)       \
  KERNEL(pool_row)             \
  KERNEL(reduce_finish)        \
  KERNEL(reduce_scan)          \
  KERNEL(rescale_rows)         \
  KERNEL(softmax_lines)        \
  KERNEL(sparse_bag)           \
  KERNEL(sum_integers)         \
  KERNEL(sum_reals)

#define KERNEL_MEMBER(name) name##_function *(name);
typedef struct vector_kernels {
  int32_t lanes;
  VECTOR_KERNELS(KERNEL_MEMBER)
} vector_kernels;

#ifdef ISA
#include "simd/simd.h"
#define DECLARE_KERNEL(name) name##_function FOR_ISA(name);
VECTOR_KERNELS(DECLARE_KERNEL)
#endif

extern const vector_kernels vector_kernels_generic, vector_kernels_avx2, vector_kernels_avx512;

extern const gemm_microkernel gemm_microkernels_generic[], gemm_microkernels_avx2[],
    gemm_microkernels_avx2_vnni[], gemm_microkernels_avx512[], gemm_microkernels_avx512_vnni[],
    gemm_microkernels_avx512_bf16[];

#endif
