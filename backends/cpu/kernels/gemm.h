// What the GEMM driver asks of an instruction set.
//
// In every arithmetic, a row of A is a sequence of 32-bit words, each holding kr values of k. A
// microkernel spreads a word over a vector and multiplies it by one lane of B for each column.
// Packed B is a sequence of panels of nr columns, the last cut to whole vectors: first the 32-bit
// sum of each column, then [tap][word][column].
#ifndef TENON_CPU_KERNELS_GEMM_H
#define TENON_CPU_KERNELS_GEMM_H

#include "kernels/declare.h"

typedef enum gemm_arithmetic {
  GEMM_F32,       // a word is an f32, and so is a lane
  GEMM_F16,       // a word is an f32, and a lane an f16
  GEMM_BF16,      // a word is an f32, and a lane a bf16
  GEMM_BF16_DOT,  // both are two bf16
  GEMM_I16,       // a word is two i16, less their zero point, and a lane two i8
  GEMM_I16_WIDE,  // the same, with the lane widened to two i16 when it is packed
  GEMM_VNNI,      // a word is four u8, and a lane four i8
} gemm_arithmetic;

static inline bool gemm_is_integer(gemm_arithmetic arithmetic) {
  return arithmetic >= GEMM_I16;
}

// Bytes in one element of the tensors.
static inline int32_t gemm_element_bytes(gemm_arithmetic arithmetic) {
  if (arithmetic == GEMM_F32) return 4;
  return gemm_is_integer(arithmetic) ? 1 : 2;
}

static inline int32_t gemm_kr(gemm_arithmetic arithmetic) {
  if (arithmetic == GEMM_VNNI) return 4;
  return arithmetic == GEMM_BF16_DOT || gemm_is_integer(arithmetic) ? 2 : 1;
}

static inline int32_t gemm_lane_bytes(gemm_arithmetic arithmetic) {
  if (arithmetic == GEMM_I16_WIDE) return 4;
  return gemm_element_bytes(arithmetic) * gemm_kr(arithmetic);
}

enum { GEMM_UNROLL = 4, GEMM_MAX_MR = 12, GEMM_MAX_NR = 64 };

// out = start + A·B, for up to mr rows and a whole number of vectors. Strides are in bytes.
typedef struct gemm_tile {
  int32_t rows, vectors;
  const char *const *a;  // [tap][mr]
  int64_t a_offset;      // added to each of those
  int64_t taps, words;
  const char *b;
  const char *start;
  int64_t start_stride;
  char *out;
  int64_t out_stride;
  const float *clamp;  // NULL for none
} gemm_tile;

typedef struct gemm_microkernel {
  const char *name;  // NULL ends a list
  gemm_arithmetic arithmetic;
  int32_t mr, nr, lanes;
  void (*run)(const gemm_tile *tile);
} gemm_microkernel;

// A matrix as it lies in a tensor. One of the strides, which count elements, is 1.
typedef struct gemm_matrix {
  const char *data;
  int64_t rows, columns;
  int64_t row_stride, column_stride;
  bool is_unsigned;  // for 8-bit elements
  int32_t zero_point;
  bool wants_sums;  // of its rows, when it is staged
  const char *end;  // of the tensor; anything before it may be read
} gemm_matrix;

// Turns 32-bit sums into results. Strides are in bytes.
typedef struct gemm_finish {
  tenon_dtype dtype;
  int64_t rows, columns;
  const char *sums;
  int64_t sums_stride;
  char *y;
  int64_t y_stride;
  const char *addend;  // like y, but i32 where y is quantized; may be NULL
  int64_t addend_stride;
  const float *clamp;

  // Quantized only: the true sum is sum + row_terms[i] - a_zero * column_sums[j].
  const int32_t *row_terms;
  const int32_t *column_sums;
  int32_t a_zero;
  const float *multipliers;
  const tenon_scaling *scaling;
  bool rndnu;
} gemm_finish;

// Writes rows of A, [row][k], as words, `to_stride` bytes apart. In the integer arithmetics, one
// more word after each row has room for the row's sum.
typedef void gemm_stage_function(gemm_arithmetic arithmetic, const gemm_matrix *a, char *to,
                                 int64_t to_stride);

// Packs one tap of B, [k][column], into panels `panel_bytes` apart, from word `first_word` on. The
// column sums start afresh at word 0.
typedef void gemm_pack_function(const gemm_microkernel *kernel, const gemm_matrix *b,
                                int64_t first_word, char *panels, int64_t panel_bytes);

typedef void gemm_finish_function(const gemm_finish *finish);

extern const gemm_microkernel gemm_microkernels_generic[], gemm_microkernels_avx2[],
    gemm_microkernels_avx2_vnni[], gemm_microkernels_avx512[], gemm_microkernels_avx512_vnni[],
    gemm_microkernels_avx512_bf16[];

#define GEMM_KERNELS(KERNEL) \
  KERNEL(gemm_finish)        \
  KERNEL(gemm_pack)          \
  KERNEL(gemm_stage)
DECLARE_KERNELS(GEMM_KERNELS)

#endif
