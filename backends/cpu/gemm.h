// The one GEMM driver, under every operator that multiplies matrices. A is the node's first input
// and B its second.
#ifndef TENON_CPU_GEMM_H
#define TENON_CPU_GEMM_H

#include "gemm_source.h"

// Where a batch of matrices lies, in elements: (i, row, column) is at
// i * batch + row * rows + column * columns.
typedef struct gemm_strides {
  int64_t batch, rows, columns;
} gemm_strides;

// For each of `batch` products, y[m][n] = sum over taps and depth of A · B.
typedef struct gemm_problem {
  int64_t batch, m, n;
  gemm_source a;
  gemm_strides b;          // [tap * depth + k][n]
  bool has_groups;         // the products lie side by side in y, or else one below the other
  int64_t y_stride;        // from one row to the next; the addend's rows are dense
  int64_t y_block;         // if not 0, y's columns come in blocks this wide,
  int64_t y_block_stride;  // this far apart
  const double *clamp;     // nullptr for none
} gemm_problem;

#define PRODUCT_FEATURES                                                                      \
  (TENON_FEATURE_BIAS | TENON_FEATURE_CLAMP | TENON_FEATURE_RESIDUAL | TENON_FEATURE_GROUPS | \
   TENON_FEATURE_DILATION | TENON_FEATURE_TRANSPOSE | TENON_FEATURE_RNDNU |                   \
   TENON_FEATURE_OLD_OUTPUT | TENON_FEATURE_PACKED_A)

// The estimated cycles on one core: for a gemm_block whose rows have so many words in all,
double gemm_block_cycles(const gemm_microkernel *micro, int64_t rows, int64_t columns,
                         int64_t words);
// for reading so many bytes of weights,
double gemm_fetch_cycles(int64_t bytes);
// and for a whole problem.
double gemm_cost(const tenon_step *step, const gemm_problem *problem);

// Has the block prefetch from `next` on, by at most `step` bytes for each word of a tile. It stays
// short of `end`, since a prefetch of an unmapped page walks the page tables every time.
static inline void gemm_fetch_ahead(const gemm_microkernel *micro, const char *next,
                                    const char *end, int64_t step, gemm_block *block) {
  const int64_t words = tenon_ceil_div(block->rows, micro->mr) *
                        tenon_ceil_div(block->columns, micro->nr) * block->taps * block->words;
  block->ahead_step = words * step <= end - next ? step : (end - next) / words;
  block->ahead = block->ahead_step > 0 && next < end ? (uintptr_t)next : 0;
}

// Writes `rows` rows of the node's bias, or of zeros, as 32-bit sums `pitch` elements apart.
void gemm_widen_bias(const tenon_step *step, int64_t rows, int64_t pitch, char *to);

// Sets step->state to a plan, for cpu_release.
tenon_status gemm_prepare(tenon_step *step, const gemm_problem *problem);
tenon_status gemm_run(const tenon_call *call);

#endif
