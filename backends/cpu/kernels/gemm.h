// What the GEMM driver asks of an instruction set.
//
// In every arithmetic, a row of A is a sequence of 32-bit words, each holding kr values of k. A
// microkernel spreads a word over a vector and multiplies it by one lane of B for each column.
// Packed B is a sequence of panels of nr columns, the last cut to whole vectors, each as
// [tap][word][column].
//
// A microkernel with `lanes` of 1 is for a few columns. It has words in the lanes of both operands
// and adds those up at the end, so its B is [column][tap][word].
#ifndef TENON_CPU_KERNELS_GEMM_H
#define TENON_CPU_KERNELS_GEMM_H

#include "kernels/declare.h"

typedef enum gemm_arithmetic {
  GEMM_F32,       // a word is an f32, and so is a lane
  GEMM_F16,       // a word is an f32, and a lane an f16
  GEMM_BF16,      // a word is an f32, and a lane a bf16
  GEMM_BF16_DOT,  // both are two bf16
  GEMM_I16,       // a word is two i16, less their zero point, and a lane two i8
  GEMM_I16_WIDE,  // a lane is like such a word
  GEMM_BYTES,     // a word is four u8, and a lane four i8
} gemm_arithmetic;

static inline bool gemm_is_integer(gemm_arithmetic arithmetic) {
  return arithmetic >= GEMM_I16;
}

static inline int32_t gemm_kr(gemm_arithmetic arithmetic) {
  if (arithmetic == GEMM_BYTES) return 4;
  return arithmetic >= GEMM_BF16_DOT ? 2 : 1;
}

// Bytes for one value of k in a word.
static inline int32_t gemm_value_bytes(gemm_arithmetic arithmetic) {
  return 4 >> gemm_kr(arithmetic) / 2;
}

static inline int32_t gemm_lane_bytes(gemm_arithmetic arithmetic) {
  return arithmetic == GEMM_F16 || arithmetic == GEMM_BF16 || arithmetic == GEMM_I16 ? 2 : 4;
}

// No tile takes more words in one turn of its loop, or has more rows.
enum { GEMM_UNROLL = 4, GEMM_MAX_MR = 8 };

// out = clamp(start + A·B + addend), as 32-bit sums. All but A are touched up to the end of a row's
// last vector. Strides are in bytes.
typedef struct gemm_block {
  int64_t rows, columns;
  const char *const *a;  // [tap][row]
  int64_t a_pitch;       // entries from one tap to the next
  int64_t a_offset;      // added to each of them
  int64_t taps, words;
  const char *b;
  int64_t b_stride;  // 0 if B is packed; else from one word to the next, or one column with 1 lane
  const char *start;
  int64_t start_stride;
  const char *addend;  // this and the clamp are for reals, and may be nullptr
  int64_t addend_stride;
  const float *clamp;
  char *out;
  int64_t out_stride;
  // In GEMM_F32, so many last rows of `out` and `addend` are touched only up to the last column.
  // Where earlier rows overrun into the next, those are written later.
  int64_t tight_rows;

  // For a microkernel with terms, whose `b_stride` is the size of a record. It takes all of k at
  // once and one row of `start`, and writes a multiple of 4 rows.
  char *room;
  const struct gemm_finish
      *finish;      // if not nullptr, it is in place of `out`, and has nothing to add
  int64_t a_bytes;  // of a tap, whose last word may be cut
  uint8_t a_flip;   // makes A's bytes unsigned

  // Memory that is wanted soon. A tile prefetches there, and moves on by the step for each word.
  // A step of more than one vector leaves gaps.
  uintptr_t ahead;
  int64_t ahead_step;
} gemm_block;

typedef struct gemm_microkernel {
  const char *name;  // nullptr ends a list
  gemm_arithmetic arithmetic;
  int32_t mr, nr, lanes;
  int32_t steps;                              // instructions to multiply and add
  bool has_terms;                             // its B is that of gemm_terms.h
  uintptr_t (*run)(const gemm_block *block);  // returns how far `ahead` got
} gemm_microkernel;

// A matrix as it lies in a tensor. One of the strides, which count elements, is 1.
typedef struct gemm_matrix {
  const char *data;
  tenon_dtype dtype;
  int32_t zero_point;
  int64_t rows, columns;
  int64_t row_stride, column_stride;
  const char *end;  // of the tensor; anything before it may be read
} gemm_matrix;

// Turns 32-bit sums into results. Strides are in bytes.
typedef struct gemm_finish {
  tenon_dtype dtype;
  int64_t rows, columns;
  const char *sums;  // with room for whole vectors
  int64_t sums_stride;
  char *y;
  int64_t y_stride;
  const char *addend;  // like y, but i32 where y is quantized; may be nullptr
  int64_t addend_stride;
  const float *clamp;  // may be nullptr

  // Quantized only: the true sum is sum + row_terms[i] - a_zero * column_sums[j].
  const int32_t *row_terms;    // may be nullptr
  const int32_t *column_sums;  // not read if a_zero is 0
  int32_t a_zero;
  const float *multipliers;
  const tenon_scaling *scaling;
  bool rndnu;
  bool has_real_sums;  // they are whole numbers in f32, with nothing to add and no rndnu
} gemm_finish;

// Writes rows of A, [row][k], as whole words, `to_stride` bytes apart.
typedef void gemm_stage_function(gemm_arithmetic arithmetic, const gemm_matrix *a, char *to,
                                 int64_t to_stride);

// Where one tap of B goes.
typedef struct gemm_panels {
  char *first;
  int64_t words;         // in each panel
  int64_t first_word;    // of this tap
  int32_t *column_sums;  // with VNNI, the tap is added to these
} gemm_panels;

// `b` is [k][column]. Not for microkernels with 1 lane.
typedef void gemm_pack_function(const gemm_microkernel *kernel, const gemm_matrix *b,
                                const gemm_panels *to);

// Adds up the first `depth` integers of every tap, for each row of a table of A.
typedef void gemm_sum_rows_function(gemm_arithmetic arithmetic, const char *const *table,
                                    int64_t rows, int64_t taps, int64_t depth, int32_t *sums);

typedef void gemm_finish_function(const gemm_finish *finish);

extern const gemm_microkernel gemm_microkernels_generic[], gemm_microkernels_avx2[],
    gemm_microkernels_avx2_terms[], gemm_microkernels_avx2_vnni[], gemm_microkernels_avx512[],
    gemm_microkernels_avx512_vnni[], gemm_microkernels_avx512_bf16[];

#define GEMM_KERNELS(KERNEL) \
  KERNEL(gemm_finish)        \
  KERNEL(gemm_pack)          \
  KERNEL(gemm_stage)         \
  KERNEL(gemm_sum_rows)
DECLARE_KERNELS(GEMM_KERNELS)

#endif
