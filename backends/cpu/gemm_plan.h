// How a product is cut up. gemm_plan.c decides it, and gemm_run.c follows it.
//
// A task is some rows by some columns of one product. It goes through its columns a group at a
// time, and through k a slice at a time. One slice of one group is a chunk of B, which stays in L2
// while each strip of mr rows, in L1, passes over it.
#ifndef TENON_CPU_GEMM_PLAN_H
#define TENON_CPU_GEMM_PLAN_H

#include "gemm.h"

typedef enum gemm_b_form {
  B_PACKED,  // when compiling, as [product][slice][panel], and then the column sums
  B_PACKED_BY_TASKS,
  B_TERMS,     // when compiling, as [product][column]
  B_IN_PLACE,  // but for a chunk whose last vectors would leave the tensor
} gemm_b_form;

typedef struct gemm_plan {
  gemm_problem problem;
  const vector_kernels *kernels;
  gemm_microkernel micro;
  gemm_b_form b_form;
  gemm_matrix b;                       // with no data
  int64_t padded_n;                    // in whole vectors
  int64_t b_bytes;                     // of one product's packed panels
  int64_t record_bytes, column_bytes;  // with B_TERMS
  bool is_direct;                      // results go straight from the registers to y
  // The whole product, less the addresses of a run. The block has a table if it can run as it is.
  gemm_block block;
  gemm_finish finish;
  float clamp[2];
  int32_t a_zero, b_zero;  // the zero points of the values that the microkernel multiplies

  int64_t slice_taps, slice_words;  // a slice is whole taps, or a part of one
  int64_t group_columns, finish_rows;
  int64_t task_rows, task_columns;
  int64_t row_tasks, column_tasks;
  int64_t ahead_step;  // 0 where prefetching is of no use
  double cycles;

  // Each thread has a scratch area with these parts, after its table.
  int64_t scratch_bytes;
  int64_t row_terms_at, column_sums_at, sums_at, chunk_at, staged_at;
  int64_t sums_stride;

  char *zeros;  // a tap of real zeros, as words
  char *bias;   // [batch][padded_n], as 32-bit sums
  int64_t bias_stride;
} gemm_plan;

// The estimated cycles for one product: those that are spent once, and those for each pass over its
// rows or its columns. Each task makes a pass over its own.
typedef struct gemm_costs {
  double once, rows, columns;
} gemm_costs;

typedef struct gemm_chunk {
  int64_t product;
  int64_t left, columns;
  int64_t tap, taps;
  int64_t word, words;  // of each tap
} gemm_chunk;

static inline gemm_chunk gemm_first_slice(const gemm_plan *plan, int64_t product, int64_t left,
                                          int64_t columns) {
  return (gemm_chunk){product, left, columns, 0, plan->slice_taps, 0, plan->slice_words};
}

// Returns false after the last one.
static inline bool gemm_next_slice(const gemm_plan *plan, gemm_chunk *chunk) {
  const gemm_source *a = &plan->problem.a;
  chunk->word += chunk->words;
  if (chunk->word == a->words) {
    chunk->word = 0;
    chunk->tap += chunk->taps;
  }
  chunk->taps = tenon_min(plan->slice_taps, a->taps - chunk->tap);
  chunk->words = tenon_min(plan->slice_words, a->words - chunk->word);
  return chunk->taps > 0;
}

// These two count bytes from the start of a B that is B_PACKED.
static inline int64_t gemm_chunk_offset(const gemm_plan *plan, const gemm_chunk *chunk) {
  const int64_t before = chunk->tap * plan->problem.a.words + chunk->word;
  return chunk->product * plan->b_bytes +
         (before * plan->padded_n + chunk->left * chunk->taps * chunk->words) *
             gemm_lane_bytes(plan->micro.arithmetic);
}

static inline int64_t gemm_column_sums_offset(const gemm_plan *plan, const gemm_chunk *chunk) {
  return plan->problem.batch * plan->b_bytes + 4 * (chunk->product * plan->padded_n + chunk->left);
}

// One tap of a chunk, in the tensor at `data`.
gemm_matrix gemm_chunk_tap(const gemm_plan *plan, const char *data, const gemm_chunk *chunk,
                           int64_t tap);
// With VNNI, the first slice starts `column_sums` afresh, and the others add to them.
void gemm_pack_chunk(const gemm_plan *plan, const char *data, const gemm_chunk *chunk, char *to,
                     int32_t *column_sums);
tenon_status gemm_pack_weights(tenon_step *step);

// With B_TERMS, a group copies its rows anew, and has at most so many columns.
enum { GEMM_TERM_COLUMNS = 256 };
// Those of the microkernel alone.
gemm_costs gemm_terms_costs(const gemm_plan *plan);
// `layout` names all that decides the place of a weight.
tenon_status gemm_pack_terms(tenon_step *step, const char *layout);

#endif
