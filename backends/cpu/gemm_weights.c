// Packing B.
#include <stdio.h>
#include <string.h>

#include "gemm_plan.h"

gemm_matrix gemm_chunk_tap(const gemm_plan *plan, const char *data, const gemm_chunk *chunk,
                           int64_t tap) {
  const gemm_problem *problem = &plan->problem;
  const int32_t kr = gemm_kr(plan->micro.arithmetic);
  const int64_t row = (chunk->tap + tap) * problem->a.depth + chunk->word * kr;
  gemm_matrix b = plan->b;
  b.rows = tenon_min(chunk->words * kr, problem->a.depth - chunk->word * kr);
  b.columns = chunk->columns;
  b.data = data + (chunk->product * problem->b.batch + row * b.row_stride +
                   chunk->left * b.column_stride) *
                      tenon_dtype_size(b.dtype);
  b.end = data + problem->a.node->inputs[1]->bytes;
  return b;
}

void gemm_pack_chunk(const gemm_plan *plan, const char *data, const gemm_chunk *chunk, char *to,
                     int32_t *column_sums) {
  const gemm_microkernel *micro = &plan->micro;
  if (micro->arithmetic == GEMM_BYTES && chunk->tap + chunk->word == 0)
    memset(column_sums, 0, 4 * tenon_round_up(chunk->columns, micro->lanes));
  for (int64_t tap = 0; chunk->words > 0 && tap < chunk->taps; tap++) {
    const gemm_matrix b = gemm_chunk_tap(plan, data, chunk, tap);
    const gemm_panels panels = {to, chunk->taps * chunk->words, tap * chunk->words, column_sums};
    if (micro->lanes > 1) {
      plan->kernels->gemm_pack(micro, &b, &panels);
      continue;
    }
    const gemm_matrix turned = {b.data, b.dtype,         b.zero_point, b.columns,
                                b.rows, b.column_stride, b.row_stride, b.end};
    plan->kernels->gemm_stage(micro->arithmetic, &turned, to + 4 * panels.first_word,
                              4 * panels.words);
  }
}

typedef struct weights_job {
  const tenon_step *step;
  char *packed;
} weights_job;

// Counts panels through the whole batch.
static void pack_panels(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const weights_job *job = argument;
  const gemm_plan *plan = job->step->state;
  const int64_t nr = plan->micro.nr;
  const int64_t panels = tenon_ceil_div(plan->problem.n, nr);
  while (begin < end) {
    const int64_t left = begin % panels * nr;
    const int64_t columns = tenon_min((end - begin) * nr, plan->problem.n - left);
    gemm_chunk chunk = gemm_first_slice(plan, begin / panels, left, columns);
    const bool has_sums = plan->micro.arithmetic == GEMM_BYTES;
    int32_t *sums =
        (int32_t *)(job->packed + (has_sums ? gemm_column_sums_offset(plan, &chunk) : 0));
    do {
      gemm_pack_chunk(plan, job->step->node->inputs[1]->data, &chunk,
                      job->packed + gemm_chunk_offset(plan, &chunk), sums);
    } while (gemm_next_slice(plan, &chunk));
    begin += tenon_ceil_div(columns, nr);
  }
}

static void fill_weights(const void *argument, void *packed) {
  const weights_job job = {argument, packed};
  const gemm_plan *plan = job.step->state;
  const int64_t batch = plan->problem.batch;
  cpu_for_ranges(job.step->host, batch * tenon_ceil_div(plan->problem.n, plan->micro.nr), 1,
                 cpu_memory_cycles(2 * batch * plan->b_bytes), pack_panels, &job);
}

tenon_status gemm_pack_weights(tenon_step *step) {
  const gemm_plan *plan = step->state;
  const gemm_problem *problem = &plan->problem;
  char layout[256];
  (void)snprintf(layout, sizeof layout, "%s %d %d %jd %jd %jd %jd %jd %jd", plan->micro.name,
                 (int)plan->b.dtype, plan->b.zero_point, (intmax_t)problem->batch,
                 (intmax_t)problem->n, (intmax_t)problem->a.taps, (intmax_t)problem->a.depth,
                 (intmax_t)problem->b.rows, (intmax_t)problem->b.columns);
  if (plan->b_form == B_TERMS) return gemm_pack_terms(step, layout);
  const int64_t sums_bytes = plan->micro.arithmetic == GEMM_BYTES ? 4 * plan->padded_n : 0;
  const tenon_packing packing = {
      layout, tenon_max(problem->batch * (plan->b_bytes + sums_bytes), 1), fill_weights, step};
  return step->host->pack(step, 1, &packing);
}
