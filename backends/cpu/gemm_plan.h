// How a product is cut up. gemm_plan.c decides it, and gemm_run.c follows it.
//
// A task is some rows by some panels of one product. It goes through its rows a block at a time,
// and through k a slice at a time, so that a slice of its panels stays in L2 while each strip of mr
// rows, in L1, passes over it.
#ifndef TENON_CPU_GEMM_PLAN_H
#define TENON_CPU_GEMM_PLAN_H

#include "gemm.h"

typedef struct gemm_plan {
  gemm_problem problem;
  const vector_kernels *kernels;
  gemm_microkernel micro;
  gemm_matrix a, b;     // with no data
  int64_t words;        // in one tap
  int64_t panel_count;  // in one product
  int64_t panel_bytes;
  int64_t b_bytes;                // of the tensor
  int32_t vectors, edge_vectors;  // across a panel, and across a product's last one
  bool packs_b;                   // in each run, since it is no constant
  int64_t staged_bytes;           // of one source row; 0 where A is read as it is
  float clamp[2];
  int32_t a_zero, b_zero;  // the zero points of the values that the microkernel multiplies

  int64_t slice_taps, slice_words;  // a slice is whole taps, or a part of one
  int64_t block_rows;
  int64_t task_rows, task_panels;
  int64_t row_tasks, panel_tasks;
  int32_t threads;

  // The workspace is staged A, then a scratch area for each thread with these parts.
  int64_t scratch_start, scratch_bytes;
  int64_t table_at, row_terms_at, sums_at, panels_at;
  int64_t sums_stride;

  char *zeros;  // a staged row of real zeros
  char *bias;   // [batch][panel_count * nr], as 32-bit sums
} gemm_plan;

// Packs some panels of one product's B, from the tensor at `data`.
void gemm_pack_panels(const gemm_plan *plan, const char *data, int64_t product, int64_t first,
                      int64_t count, char *to);

#endif
