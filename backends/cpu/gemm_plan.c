#include "gemm_plan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
  SLICE_WORDS = 640,  // a strip of a slice then takes at most half of L1
  BLOCK_STRIPS = 32,
  LINE = 64,
};

// Cycles for one word of a tile: its multiplications or its loads, at two a cycle, or the latency
// of a sum.
static double word_cycles(const gemm_microkernel *micro, int64_t rows, int64_t vectors) {
  if (rows == 0 || vectors == 0) return 0;
  const bool two_steps =
      micro->arithmetic == GEMM_I16 || micro->arithmetic == GEMM_I16_WIDE || micro->lanes == 4;
  const int64_t widenings = gemm_lane_bytes(micro->arithmetic) < 4 ? vectors : 0;
  const double multiplications =
      (double)(rows * vectors) * (two_steps ? 1.25 : 1) + (double)widenings / 2;
  return fmax(fmax(multiplications, (double)(rows + vectors)) / 2, 1) + 0.25;
}

double gemm_cost(const tenon_step *step, const gemm_problem *problem) {
  const gemm_microkernel *micro = variant_of(step)->microkernel;
  const int64_t wide = micro->nr / micro->lanes;
  const int64_t vectors = tenon_ceil_div(problem->n, micro->lanes);
  const int64_t heights[2][2] = {{micro->mr, problem->m / micro->mr}, {problem->m % micro->mr, 1}};
  const int64_t widths[2][2] = {{wide, vectors / wide}, {vectors % wide, 1}};
  const double words =
      (double)problem->taps * (double)tenon_ceil_div(problem->depth, gemm_kr(micro->arithmetic));
  double cycles = 0;
  for (int32_t i = 0; i < 4; i++) {
    const int64_t *height = heights[i / 2];
    const int64_t *width = widths[i % 2];
    const double each = word_cycles(micro, height[0], width[0]);
    if (each > 0) cycles += (double)height[1] * (double)width[1] * (each * (words + 4) + 30);
  }
  const double fetch =
      words * (double)problem->n * cpu_memory_cycles(gemm_lane_bytes(micro->arithmetic));
  return (cycles + fetch) * (double)problem->batch;
}

void gemm_pack_panels(const gemm_plan *plan, const char *data, int64_t product, int64_t first,
                      int64_t count, char *to) {
  const gemm_problem *problem = &plan->problem;
  const int64_t column = first * plan->micro.nr;
  gemm_matrix b = plan->b;
  if (data != NULL) b.end = data + plan->b_bytes;
  b.columns = tenon_min(count * plan->micro.nr, problem->n - column);
  for (int64_t tap = 0; tap < problem->taps; tap++) {
    const int64_t start =
        product * problem->b.batch + tap * b.rows * b.row_stride + column * b.column_stride;
    if (b.rows > 0) b.data = data + start * gemm_element_bytes(plan->micro.arithmetic);
    plan->kernels->gemm_pack(&plan->micro, &b, tap * plan->words, to, plan->panel_bytes);
  }
}

typedef struct weights_job {
  const tenon_step *step;
  char *packed;
} weights_job;

static void pack_weight_range(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const weights_job *job = argument;
  const gemm_plan *plan = job->step->state;
  while (begin < end) {
    const int64_t first = begin % plan->panel_count;
    const int64_t count = tenon_min(end - begin, plan->panel_count - first);
    gemm_pack_panels(plan, job->step->node->inputs[1]->data, begin / plan->panel_count, first,
                     count, job->packed + begin * plan->panel_bytes);
    begin += count;
  }
}

static void fill_weights(const void *argument, void *packed) {
  const weights_job job = {argument, packed};
  const gemm_plan *plan = job.step->state;
  const int64_t panels = plan->problem.batch * plan->panel_count;
  cpu_for_ranges(job.step->host, panels, 1, cpu_memory_cycles(2 * panels * plan->panel_bytes),
                 pack_weight_range, &job);
}

static tenon_status pack_weights(tenon_step *step) {
  const gemm_plan *plan = step->state;
  const gemm_problem *problem = &plan->problem;
  char layout[256];
  (void)snprintf(layout, sizeof layout, "%s %d %jd %jd %jd %jd %jd %jd", plan->micro.name,
                 plan->b.is_unsigned, (intmax_t)problem->batch, (intmax_t)problem->n,
                 (intmax_t)problem->taps, (intmax_t)problem->depth, (intmax_t)problem->b.rows,
                 (intmax_t)problem->b.columns);
  const tenon_packing packing = {layout, problem->batch * plan->panel_count * plan->panel_bytes,
                                 fill_weights, step};
  return step->host->pack(step, 1, &packing);
}

static void describe_operands(gemm_plan *plan, const tenon_node *node) {
  const gemm_problem *problem = &plan->problem;
  const gemm_arithmetic arithmetic = plan->micro.arithmetic;
  const tenon_type *a = &node->inputs[0]->type;
  const tenon_type *b = &node->inputs[1]->type;
  plan->a = (gemm_matrix){NULL,
                          problem->source_rows,
                          problem->depth,
                          problem->a.rows,
                          problem->a.columns,
                          a->dtype == TENON_QU8,
                          a->quantization.zero_point};
  plan->b = (gemm_matrix){NULL,
                          problem->depth,
                          problem->n,
                          problem->b.rows,
                          problem->b.columns,
                          b->dtype == TENON_QU8,
                          b->quantization.zero_point};
  if (arithmetic == GEMM_VNNI) plan->a_zero = plan->a.zero_point + (plan->a.is_unsigned ? 0 : 128);
  plan->b_zero = plan->b.zero_point - (plan->b.is_unsigned ? 128 : 0);
  plan->a.wants_sums = plan->b_zero != 0;
  plan->b_bytes = node->inputs[1]->bytes;
  plan->words = tenon_ceil_div(problem->depth, gemm_kr(arithmetic));
  plan->panel_count = tenon_ceil_div(problem->n, plan->micro.nr);
  plan->vectors = plan->micro.nr / plan->micro.lanes;
  plan->edge_vectors = (int32_t)((problem->n - 1) % plan->micro.nr / plan->micro.lanes + 1);
  const int64_t width = tenon_min(plan->micro.nr, tenon_round_up(problem->n, plan->micro.lanes));
  plan->panel_bytes =
      tenon_round_up(INT64_C(4) * plan->micro.nr +
                         problem->taps * plan->words * width * gemm_lane_bytes(arithmetic),
                     LINE);
  plan->packs_b = node->inputs[1]->data == NULL;
  if (arithmetic != GEMM_F32 || problem->a.columns != 1 || problem->a_panel > 0)
    plan->staged_bytes = 4 * plan->words + 4;
  plan->clamp[0] = problem->clamp != NULL ? (float)problem->clamp[0] : -INFINITY;
  plan->clamp[1] = problem->clamp != NULL ? (float)problem->clamp[1] : INFINITY;
}

// The size of the parts when `total` is cut evenly into as few parts as `most` allows.
static int64_t even_part(int64_t total, int64_t most) {
  return total <= most ? tenon_max(total, 1) : tenon_ceil_div(total, tenon_ceil_div(total, most));
}

static void cut_slices(gemm_plan *plan) {
  const int64_t most = SLICE_WORDS * 6 / plan->micro.mr;
  plan->slice_words = tenon_round_up(even_part(plan->words, most), GEMM_UNROLL);
  plan->slice_taps = even_part(plan->problem.taps, tenon_max(most / plan->slice_words, 1));
  if (plan->slice_words < plan->words) plan->slice_taps = 1;
}

// Tries grids of tasks, and keeps the one that should end first. Each task fetches or packs its
// panels and fetches its rows anew, which argues for few; the last task may run alone, which argues
// for many.
static void cut_tasks(gemm_plan *plan, double cycles) {
  const gemm_problem *problem = &plan->problem;
  const gemm_microkernel *micro = &plan->micro;
  const int64_t strips = tenon_ceil_div(problem->m, micro->mr);
  const int64_t slice_bytes =
      plan->slice_taps * plan->slice_words * micro->nr * gemm_lane_bytes(micro->arithmetic);
  const int64_t fewest =
      tenon_ceil_div(plan->panel_count, tenon_max(cpu_cache_bytes() / 2 / slice_bytes, 1));
  const double tile = cycles / (double)(problem->batch * strips * plan->panel_count);
  const double panel = cpu_memory_cycles(plan->panel_bytes) * (plan->packs_b ? 4 : 1);
  // Where tasks share a row of the result, prefetchers pass its lines from core to core.
  const double strip =
      cpu_memory_cycles(micro->mr * problem->taps * (4 * plan->words + 64)) + 100.0 * micro->mr;
  const int64_t spread = plan->threads > 1 ? 16 * plan->threads : 1;
  double best = INFINITY;
  plan->task_panels = plan->panel_count;
  plan->task_rows = strips * micro->mr;
  for (int64_t across = fewest; across < fewest + spread && across <= plan->panel_count;
       across += 1 + (across - fewest) / 32) {
    for (int64_t down = 1; down <= tenon_min(spread, strips); down += 1 + down / 32) {
      const int64_t panels = tenon_ceil_div(plan->panel_count, across);
      const int64_t height = tenon_ceil_div(strips, down);
      const int64_t tasks = problem->batch * tenon_ceil_div(plan->panel_count, panels) *
                            tenon_ceil_div(strips, height);
      const double each =
          (double)panels * ((double)height * tile + panel) + (double)height * strip + 200;
      const double time = each * ((double)tenon_ceil_div(tasks, plan->threads) + 0.25);
      if (time >= best) continue;
      best = time;
      plan->task_panels = panels;
      plan->task_rows = height * micro->mr;
    }
  }
  plan->row_tasks = tenon_ceil_div(problem->m, plan->task_rows);
  plan->panel_tasks = tenon_ceil_div(plan->panel_count, plan->task_panels);
  plan->block_rows = even_part(plan->task_rows / micro->mr, BLOCK_STRIPS) * micro->mr;
}

static int64_t reserve(int64_t *end, int64_t bytes) {
  const int64_t start = *end;
  *end += tenon_round_up(bytes, LINE);
  return start;
}

static int64_t lay_out_workspace(gemm_plan *plan) {
  const gemm_problem *problem = &plan->problem;
  // Between slices, a block's sums wait here. With one slice, only the tile in hand does.
  const bool sliced = plan->slice_taps < problem->taps || plan->slice_words < plan->words;
  const int64_t tile_bytes = INT64_C(4) * plan->micro.mr * plan->micro.nr;
  const int64_t tiles = sliced ? plan->block_rows / plan->micro.mr * plan->task_panels : 1;
  plan->sums_stride = sliced ? tile_bytes : 0;
  int64_t *end = &plan->scratch_bytes;
  plan->table_at = reserve(end, plan->block_rows * problem->taps * (int64_t)sizeof(char *));
  plan->row_terms_at = reserve(end, 4 * plan->block_rows);
  plan->sums_at = reserve(end, tiles * tile_bytes + LINE);
  plan->panels_at = reserve(end, plan->packs_b ? plan->task_panels * plan->panel_bytes : 0);
  reserve(&plan->scratch_start, problem->batch * problem->source_rows * plan->staged_bytes);
  return plan->scratch_start + plan->threads * plan->scratch_bytes;
}

static void fill_zeros_and_bias(gemm_plan *plan, const tenon_node *node) {
  const gemm_problem *problem = &plan->problem;
  const int32_t sum = (int32_t)(uint32_t)(plan->a_zero * problem->depth);
  memset(plan->zeros, plan->a_zero, 4 * plan->words);
  memcpy(plan->zeros + 4 * plan->words, &sum, sizeof sum);
  if ((node->features & TENON_FEATURE_BIAS) == 0) return;
  const tenon_tensor *bias = node->inputs[TENON_INPUT_BIAS];
  const gemm_matrix rows = {bias->data, problem->batch,
                            problem->n, problem->n,
                            1,          .end = (const char *)bias->data + bias->bytes};
  gemm_arithmetic widening = GEMM_F32;  // which also copies i32
  if (bias->type.dtype == TENON_F16) widening = GEMM_F16;
  if (bias->type.dtype == TENON_BF16) widening = GEMM_BF16;
  plan->kernels->gemm_stage(widening, &rows, plan->bias, 4 * plan->panel_count * plan->micro.nr);
}

tenon_status gemm_prepare(tenon_step *step, const gemm_problem *problem) {
  gemm_plan draft = {.problem = *problem,
                     .kernels = variant_of(step)->kernels,
                     .micro = *variant_of(step)->microkernel};
  describe_operands(&draft, step->node);
  const double cycles = gemm_cost(step, problem);
  draft.threads = cpu_threads_for(step->host, cycles);
  cut_slices(&draft);
  cut_tasks(&draft, cycles);
  step->workspace_bytes = lay_out_workspace(&draft);

  const int64_t zeros_bytes = 4 * draft.words + 4;
  const int64_t biases = (step->node->features & TENON_FEATURE_BIAS) != 0 ? problem->batch : 1;
  gemm_plan *plan =
      calloc(1, sizeof *plan + zeros_bytes + 4 * biases * draft.panel_count * draft.micro.nr);
  if (plan == NULL) return step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  step->state = plan;
  *plan = draft;
  plan->zeros = (char *)(plan + 1);
  plan->bias = plan->zeros + zeros_bytes;
  fill_zeros_and_bias(plan, step->node);
  return plan->packs_b ? TENON_OK : pack_weights(step);
}
