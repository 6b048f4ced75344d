// The one GEMM driver, under every operator that multiplies matrices. A is the node's first input
// and B its second.
//
// A is never packed: the microkernel reads its rows through a table of pointers, with one entry for
// each of a row's taps. A convolution is a table that points into the image. Only where A's
// elements are not the microkernel's words is a copy of it staged first.
#ifndef TENON_CPU_GEMM_H
#define TENON_CPU_GEMM_H

#include "cpu.h"

// A request for the table entries of some rows of the result.
typedef struct gemm_rows {
  const tenon_call *call;
  int64_t first, count;
  const char *a;      // source row 0
  int64_t row_bytes;  // from one source row to the next
  const char *zeros;  // the row that stands for padding
  int64_t mr, taps;
  const char **table;  // [strip of mr rows][tap][row of the strip]
} gemm_rows;

// Where a batch of matrices lies, in elements: (i, row, column) is at
// offset + i * batch + row * rows + column * columns.
typedef struct gemm_strides {
  int64_t batch, rows, columns, offset;
} gemm_strides;

// For each of `batch` products, y[m][n] = sum over taps and depth of A · B.
typedef struct gemm_problem {
  int64_t batch, m, n;
  int64_t taps, depth;
  int64_t source_rows;     // of A; each has `depth` elements
  gemm_strides a;          // [source row][depth]
  int64_t a_panel;         // if not 0, A's rows come in dense blocks of this many
  gemm_strides b;          // [tap * depth + k][n]
  gemm_strides y;          // columns is 1 within a block; the addend lies as y does without blocks
  int64_t y_block;         // if not 0, y's columns come in blocks this wide,
  int64_t y_block_stride;  // this far apart, and the addend is dense
  const double *clamp;     // NULL for none
  void (*find_rows)(const gemm_rows *rows);  // NULL: row i has one tap, source row i
} gemm_problem;

#define PRODUCT_FEATURES                                                                      \
  (TENON_FEATURE_BIAS | TENON_FEATURE_CLAMP | TENON_FEATURE_RESIDUAL | TENON_FEATURE_GROUPS | \
   TENON_FEATURE_DILATION | TENON_FEATURE_TRANSPOSE | TENON_FEATURE_RNDNU |                   \
   TENON_FEATURE_OLD_OUTPUT | TENON_FEATURE_PACKED_A)

// The table of a convolution, whose source rows are pixels.
void find_pixels(const gemm_rows *request);

// The estimated cycles on one core.
double gemm_cost(const tenon_step *step, const gemm_problem *problem);
// Sets step->state to a plan, for cpu_release.
tenon_status gemm_prepare(tenon_step *step, const gemm_problem *problem);
tenon_status gemm_run(const tenon_call *call);

#endif
