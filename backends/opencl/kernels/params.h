// The kernels' parameter structs. The host includes this file, and every program starts with it.
// The 64-bit members come first, so that both compilers lay the structs out alike.
#ifndef TENON_OPENCL_KERNELS_PARAMS_H
#define TENON_OPENCL_KERNELS_PARAMS_H

#ifdef __OPENCL_VERSION__
#define int64_t long
#define int32_t int
#else
#include <stdint.h>
#endif

#define PLACE_SHIFT 56  // in an operand's word, the buffer's number is above the byte offset

#define MOST_AT_MEETING 1023  // work-groups; see common.cl

// Dividing by a multiplication and a shift, for numbers below 2^31.
typedef struct divisor {
  int64_t value;
  int32_t multiplier, shift;
} divisor;

// The first bad input value that a step's kernels met. `kind` is 0 while there is none.
#define FAULT_ROW 1  // the values of tenon_fault
#define FAULT_LENGTH 2
#define FAULT_TOTAL 3
#define FAULT_WINDOW 4
typedef struct fault_record {
  int64_t position, value;
  int32_t kind, unused;
} fault_record;

// Axes, innermost first, with their sizes counted in work-items or tiles.
typedef struct walked_rows {
  int64_t items;
  int64_t width;  // of the first axis, in elements
  int64_t rank;
  divisor sizes[8];
} walked_rows;

#define ANY_FN 63  // in a link: the function is a parameter
#define ELEMENTWISE_AXES(inputs) ((inputs) <= 3 ? 8 : 24 / (inputs))
typedef struct elementwise_params {
  walked_rows rows;
  int64_t strides[24];  // [input][axis]
  float alpha[16], beta[16];
  int32_t fn, inputs, result, unused;
} elementwise_params;

#define COPY_TILE 32
typedef struct copy_params {
  walked_rows rows;
  int64_t height;  // of the second axis, in elements
  int64_t starts[2], from[8], to[8];
} copy_params;

typedef struct fill_params {
  int64_t count, bits;
} fill_params;

typedef struct gather_params {
  int64_t items, width, rows, is_wide;
  divisor quads, count;
} gather_params;

typedef struct sum_axes {
  int64_t total, count;
  int64_t strides[4];
  divisor sizes[4];
} sum_axes;

typedef struct sum_params {
  sum_axes kept, reduced;
  int64_t width;  // of the innermost axis of all
  int64_t results, part_length;
  divisor parts;
  float divisor;
  int32_t lanes, is_along_rows, unused;
} sum_params;

typedef struct average_params {
  int64_t items, channels, count_pad;
  int64_t size[2], taps[2], stride[2], pad[4];
  divisor quads, out_size[2], dilation[2];
} average_params;

// Of softmax and layer_norm.
typedef struct line_params {
  int64_t lines, length;
  divisor stride;
  float epsilon;
  int32_t lanes, takes_log, has_scale, has_bias, unused;
} line_params;

#define ATTENTION_BAND 32
typedef struct attention_params {
  int64_t m, n, depth, width;
  int64_t strides[5][4];    // of q, k, v, the mask and y
  divisor heads, bands[2];  // of queries, and of the result's columns
  float scale;
  int32_t unused;
} attention_params;

// How the rows of A are found.
#define A_ROWS 0        // [m][k]
#define A_TRANSPOSED 1  // [k][m]
#define A_IMAGE 2       // the windows of a convolution
#define A_TABLE 3       // through a table
#define A_PANELS 4      // [m / width][k][width]

#define GEMM_BAND 8  // rows of tiles

// Who adds the parts of a split k.
#define JOIN_LATER 0     // a second launch
#define JOIN_BY_LAST 1   // the last of a tile's work-groups to finish
#define JOIN_TOGETHER 2  // all that stay for their meeting

// Strides count elements.
typedef struct gemm_params {
  int64_t m, n, k;
  int64_t batch, split_depth;
  divisor splits;             // k is cut into so many parts of `split_depth`
  divisor tiles, band_tiles;  // of a product, and of a whole band
  divisor last_band;          // its height
  int64_t whole_bands;
  int64_t a_batch, a_stride, b_batch, b_stride, y_batch, y_stride;
  int64_t column_batch;  // of the bias, the residual and the multipliers
  int64_t a_offset, residual_stride, y_block, y_block_stride;

  divisor depth;  // of one tap
  divisor out_height, out_width, kernel_width;
  divisor quads;  // of columns
  int64_t height, width;
  int64_t stride[2], pad[2], dilation[2];

  float low, high;  // less the zero point, where the result is quantized
  int32_t a_zero, b_zero, y_zero;
  int32_t has_bias, has_residual, rndnu;
  int32_t joins, unused;  // one of the JOIN_ values
} gemm_params;

// A matrix whose rows are copied further apart. Sizes count bytes.
typedef struct realigned {
  int64_t items;  // 0 if it is not
  int64_t length, stride;
  divisor chunks;  // of a row
} realigned;

typedef struct realign_params {
  realigned matrices[2];
} realign_params;

// Sizes count bytes.
typedef struct concat_input {
  int64_t start;   // its first column of the result
  int64_t offset;  // into the buffer in `slot`
  int64_t width;
  divisor by_width;
  float multiplier;
  int32_t zero_point, slot, unused;
} concat_input;

typedef struct concat_params {
  int64_t rows, width;
  int64_t first;   // the launch's first input
  divisor groups;  // for each input
  float low, high;
  int32_t zero_point, unused;
} concat_params;

typedef struct convert_params {
  int64_t count, channels, channel_stride;
  float multiplier;  // unless there is one for each channel
  float low, high;
  int32_t from, to, from_zero, to_zero, unused;
} convert_params;

// Each pair is for the height and the width.
typedef struct pool_params {
  int64_t images;
  divisor channels, quads, size[2], out_size[2];
  divisor blocks[2];     // of pixels, in the gradient
  divisor tap_steps[2];  // in elements of the input
  int64_t taps[2], stride[2], pad[2], dilation[2];
  int64_t steps[2];  // between the windows that share a tap
} pool_params;

typedef struct reduce_axes_params {
  divisor sizes[4];  // the innermost first
  int64_t strides[4];
  int64_t count;
} reduce_axes_params;

// The stages of a launch, as bits.
#define REDUCE_SCAN 1         // finds the winner of each part
#define REDUCE_JOIN 2         // picks among those, where there are several
#define REDUCE_JOIN_BY_MAX 4  // or each part raises a maximum in the counters
#define REDUCE_MAXIMA 1024    // the most of those. They follow as many counters.
typedef struct reduce_params {
  reduce_axes_params kept, reduced;
  divisor parts;
  int64_t outputs, length, part_length;
  int64_t infinity, alpha, beta;  // as bits
  int32_t lane_bits, stages, index_size;
  int32_t fn, skips_nan, blends, reads_old, unused;
} reduce_params;

#define SPARSE_BLOCK 8192  // bags
#define SPARSE_TEAMS 32    // the most bags of a work-group
#define SPARSE_BATCH 8     // rows that a work-item loads at once

typedef struct sparse_params {
  int64_t rows, pitch, dim, bags, count;
  divisor bands;  // of columns
  divisor lanes, slots;
  int32_t teams, is_fused;
} sparse_params;

// Strides and offsets count reals, of the input, the output and the factors.
#define FFT_PARAM_DIMS 6
#define FFT_MOST_STAGES 12  // which no tile that fits local memory exceeds
typedef struct fft_dim {
  divisor groups;  // along it
  int64_t length;
  int64_t strides[3];
  int64_t is_along;  // 1 in the dimension that the positions below are about
} fft_dim;

#define FFT_FORM_INTERLEAVED 0  // the values of fft_form
#define FFT_FORM_PLANAR 1
#define FFT_FORM_REAL 2
typedef struct fft_params {
  int64_t offsets[3], twiddles, tiles;
  int64_t loaded, stored, real_length;
  int64_t scale, bias;  // the bits of reals
  int32_t forms[2];
  int32_t is_inverse;
  int32_t drops_ends;  // the imaginary parts of a half spectrum's first and Nyquist bins
  fft_dim dims[FFT_PARAM_DIMS];
} fft_params;

#endif
