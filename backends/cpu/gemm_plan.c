#include "gemm_plan.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/gemm_terms.h"
#include "last_store.h"
#include "streaming.h"

enum {
  STRIP_BYTES = 15 << 10,   // a strip of a slice takes at most half of L1,
  FINISH_BYTES = 12 << 10,  // and so do the sums that wait for their last store
  DOT_SLICE_WORDS = 8192,
  IN_PLACE_SLICE_WORDS = 16,  // rows of B that hardware prefetchers can follow at once
  MAX_GROUP_COLUMNS = 512,
  MAX_TASK_ROWS = GEMM_MAX_REQUEST,
  MAX_KNOWN_ENTRIES = 1024,
  LINE = 64,
};

// The time of one multiplication with its addition, where a fused one of f32 takes 1.
static double multiplication_slots(const gemm_microkernel *micro) {
#ifdef __x86_64__
  if (micro->arithmetic == GEMM_BF16_DOT && __builtin_cpu_is("intel")) return 3.6;
#endif
  if (micro->steps == 1) return 1;
  return micro->lanes == 16 ? 1.6 : 1.35;
}

// Cycles for one word of a tile, or with 1 lane for a vector of them: its multiplications or its
// loads, at two a cycle.
static double word_cycles(const gemm_microkernel *micro, int64_t rows, int64_t vectors) {
  const gemm_arithmetic arithmetic = micro->arithmetic;
  const int64_t widenings = gemm_lane_bytes(arithmetic) < 4 ? vectors : 0;
  const double multiplications =
      (double)(rows * vectors) * multiplication_slots(micro) +
      (double)widenings * (micro->lanes == 16 || cpu_halves_vectors() ? 1 : 0.5);
  // With 1 lane, the loads are whole vectors that need not be aligned.
  const double loads = (double)(rows + vectors) * (micro->lanes == 1 ? 2.2 : 1);
  return fmax(fmax(multiplications, loads) / 2, 1) + 0.25;
}

static double block_cycles(const gemm_microkernel *micro, int64_t rows, int64_t columns,
                           double steps) {
  const int64_t wide = micro->nr / micro->lanes;
  const int64_t vectors = tenon_ceil_div(columns, micro->lanes);
  const int64_t heights[2][2] = {{micro->mr, rows / micro->mr}, {rows % micro->mr, 1}};
  const int64_t widths[2][2] = {{wide, vectors / wide}, {vectors % wide, 1}};
  double cycles = 0;
  for (int32_t i = 0; i < 4; i++) {
    const int64_t *height = heights[i / 2];
    const int64_t *width = widths[i % 2];
    const int64_t sums = height[0] * width[0];
    if (sums == 0) continue;
    const double ends = micro->lanes == 1 ? 25 + 5 * (double)sums : 10 + (double)sums;
    cycles += (double)height[1] * (double)width[1] *
              (word_cycles(micro, height[0], width[0]) * steps + ends);
  }
  return cycles;
}

double gemm_block_cycles(const gemm_microkernel *micro, int64_t rows, int64_t columns,
                         int64_t words) {
  return block_cycles(micro, rows, columns, (double)words);
}

double gemm_fetch_cycles(int64_t bytes) {
  // The largest come from memory, at least in a model that has several.
  if (bytes > 4 << 20) return 2 * cpu_memory_cycles(bytes);
  return cpu_memory_cycles(bytes) / (bytes <= cpu_cache_bytes() ? 4 : 1);
}

static gemm_b_form choose_b_form(const gemm_plan *plan, const tenon_tensor *b) {
  if (b->data != nullptr) return plan->micro.has_terms ? B_TERMS : B_PACKED;
  if (b->type.dtype != TENON_F32) return B_PACKED_BY_TASKS;
  if (plan->micro.lanes == 1) return plan->b.row_stride == 1 ? B_IN_PLACE : B_PACKED_BY_TASKS;
  const int64_t strips = tenon_ceil_div(plan->problem.m, plan->micro.mr);
  const bool is_near = plan->b.row_stride <= 64 && strips <= 16;
  return plan->b.column_stride == 1 && (strips <= 2 || is_near) ? B_IN_PLACE : B_PACKED_BY_TASKS;
}

static gemm_plan start_plan(const tenon_step *step, const gemm_problem *problem) {
  const tenon_type *a = &step->node->inputs[0]->type;
  const tenon_type *b = &step->node->inputs[1]->type;
  gemm_plan plan = {.problem = *problem,
                    .kernels = variant_of(step)->kernels,
                    .micro = *variant_of(step)->microkernel,
                    .b = {nullptr, b->dtype, b->quantization.zero_point,
                          .row_stride = problem->b.rows, .column_stride = problem->b.columns},
                    .clamp = {problem->clamp != nullptr ? (float)problem->clamp[0] : -INFINITY,
                              problem->clamp != nullptr ? (float)problem->clamp[1] : INFINITY}};
  const gemm_arithmetic arithmetic = plan.micro.arithmetic;
  gemm_source *source = &plan.problem.a;
  if (plan.micro.has_terms) {
    plan.micro.mr = plan.micro.lanes;  // tasks may have any number of its vectors of rows
    source->is_raw = true;
  }
  gemm_plan_source(step->node, arithmetic, source);
  plan.b_form = choose_b_form(&plan, step->node->inputs[1]);
  plan.padded_n = tenon_round_up(problem->n, plan.micro.lanes);
  plan.b_bytes = tenon_round_up(
      source->taps * source->words * plan.padded_n * gemm_lane_bytes(arithmetic), LINE);
  const bool is_plain =
      (step->node->features & (TENON_FEATURE_RESIDUAL | TENON_FEATURE_RNDNU)) == 0;
  plan.is_direct = (a->dtype == TENON_F32 || (plan.micro.has_terms && is_plain)) &&
                   (problem->y_block == 0 || problem->y_block >= problem->n);
  if (plan.micro.has_terms) return plan;
  if (arithmetic == GEMM_BYTES)
    plan.a_zero = a->quantization.zero_point + (a->dtype == TENON_QU8 ? 0 : 128);
  if (arithmetic == GEMM_BYTES || arithmetic == GEMM_I16)
    plan.b_zero = b->quantization.zero_point - (b->dtype == TENON_QU8 ? 128 : 0);
  return plan;
}

static gemm_costs costs_of(const gemm_plan *plan) {
  const gemm_problem *problem = &plan->problem;
  const gemm_source *a = &problem->a;
  const int32_t lanes = plan->kernels->lanes;
  const double vectors = (double)(a->taps * tenon_ceil_div(a->words, lanes));
  const double steps = plan->micro.lanes == 1 ? vectors : (double)(a->taps * a->words);
  gemm_costs costs = {};
  if (plan->b_form == B_TERMS) {
    costs = gemm_terms_costs(plan);
  } else {
    costs.once = block_cycles(&plan->micro, problem->m, problem->n, steps + 0.5 * (double)a->taps);
  }
  costs.rows +=
      (double)problem->m * (gemm_row_cycles(a) + (plan->b_zero != 0 ? 6 + 2 * vectors : 0));
  costs.columns = fmax(costs.columns, gemm_fetch_cycles(plan->b_bytes));
  if (plan->b_form == B_PACKED_BY_TASKS) {
    const bool turns = (plan->micro.lanes == 1 ? plan->b.row_stride : plan->b.column_stride) != 1;
    const int64_t columns = turns ? tenon_round_up(problem->n, lanes) : plan->padded_n;
    costs.columns += (double)columns * (double)a->depth / lanes * (turns ? 4.5 : 1.5);
  }
  const int64_t finished = plan->is_direct ? 0 : tenon_ceil_div(problem->n, lanes);
  costs.once += 3 * (double)(problem->m * finished) + 100;
  return costs;
}

// Over the columns of a task with so many rows.
static double passes(const gemm_plan *plan, int64_t rows) {
  return plan->b_form == B_TERMS ? (double)tenon_ceil_div(rows, TERM_ROWS) : 1;
}

static double cycles_of(const gemm_plan *plan, const gemm_costs *costs) {
  return costs->once + costs->rows + costs->columns * passes(plan, plan->problem.m);
}

double gemm_cost(const tenon_step *step, const gemm_problem *problem) {
  const gemm_plan plan = start_plan(step, problem);
  // The portable code handles ends of rows far more slowly than the others do.
  const double ends = plan.kernels->lanes == 4 ? 500 : 0;
  // Widened weights take twice the memory, so they have to gain something.
  const bool widens = plan.b_form == B_PACKED && tenon_dtype_in(plan.b.dtype, TENON_DTYPES_HALF) &&
                      plan.micro.arithmetic == GEMM_F32;
  const gemm_costs costs = costs_of(&plan);
  return (cycles_of(&plan, &costs) * (widens ? 1.08 : 1) + ends) * (double)problem->batch;
}

// The size of the parts when `total` is cut evenly into as few parts as `most` allows.
static int64_t even_part(int64_t total, int64_t most) {
  return total <= most ? tenon_max(total, 1) : tenon_ceil_div(total, tenon_ceil_div(total, most));
}

// The layout of packed weights follows the slices, so there they must not depend on m.
static void cut_slices(gemm_plan *plan) {
  const gemm_source *a = &plan->problem.a;
  int64_t most = STRIP_BYTES / 4 / plan->micro.mr;
  if (plan->b_form == B_IN_PLACE && plan->b.row_stride > 256) most = IN_PLACE_SLICE_WORDS;
  if (plan->micro.lanes == 1) most = DOT_SLICE_WORDS;
  if (plan->b_form == B_TERMS) most = tenon_max(a->taps * a->words, 1);
  plan->slice_words = tenon_min(tenon_round_up(even_part(a->words, most), 16), a->words);
  plan->slice_taps = 1;
  if (plan->slice_words == a->words)
    plan->slice_taps = even_part(a->taps, tenon_max(most / tenon_max(a->words, 1), 1));
}

static bool is_prepacked(const gemm_plan *plan) {
  return plan->b_form == B_PACKED || plan->b_form == B_TERMS;
}

static int64_t most_task_rows(const gemm_plan *plan) {
  const gemm_source *a = &plan->problem.a;
  const int64_t bytes =
      gemm_staged_bytes(a, MAX_TASK_ROWS) + MAX_TASK_ROWS * a->taps * (int64_t)sizeof(char *);
  // Staged rows and their table should stay in L2, unless B would then be fetched too often.
  const int64_t fitting = MAX_TASK_ROWS * (cpu_cache_bytes() / 4) / tenon_max(bytes, 1);
  return tenon_min(tenon_max(fitting, is_prepacked(plan) ? 96 : 256), MAX_TASK_ROWS);
}

// The cycles until the last thread ends, with tasks of so many rows by so many panels. Each task
// fetches or packs its columns and its rows anew, which argues for few. Cores may run at different
// speeds, and a quick one can take over only whole tasks, which argues for many.
static double grid_cycles(const gemm_plan *plan, const gemm_costs *cost, int32_t threads,
                          int64_t rows, int64_t width) {
  const gemm_problem *problem = &plan->problem;
  const int64_t panels = tenon_ceil_div(problem->n, plan->micro.nr);
  const int64_t tasks =
      problem->batch * tenon_ceil_div(problem->m, rows) * tenon_ceil_div(panels, width);
  // A low strip takes longer than its share.
  const double share = ((double)rows + (rows % plan->micro.mr != 0 ? 0.5 : 0)) / (double)problem->m;
  const double panel = (cost->once * share + cost->columns * passes(plan, rows)) / (double)panels;
  // Where tasks share a row of the result, prefetchers pass its lines from core to core.
  const double row = cost->rows / (double)problem->m + (width < panels ? 50 : 0) +
                     0.6 * cpu_memory_cycles(problem->a.taps * 4 * problem->a.words);
  const double turns = (double)tenon_ceil_div(tasks, threads);
  return ((double)width * panel + (double)rows * row + 200) * (turns + fmin(turns / 8, 0.3));
}

// Tries grids of tasks, and keeps the one that should end first. Tasks have whole strips, unless
// there are too few of those to share out evenly.
static void cut_tasks(gemm_plan *plan, const gemm_costs *cost, int32_t threads) {
  const gemm_problem *problem = &plan->problem;
  const gemm_microkernel *micro = &plan->micro;
  const int64_t strips = tenon_ceil_div(problem->m, micro->mr);
  const int64_t panels = tenon_ceil_div(problem->n, micro->nr);
  const int64_t fewest = tenon_ceil_div(strips, most_task_rows(plan) / micro->mr);
  const int64_t spread = threads > 1 ? 8 * threads : 1;
  double best = INFINITY;
  for (int64_t across = 1; across <= tenon_min(spread, panels); across += 1 + across / 32) {
    for (int64_t more = 0; more < spread && fewest + more <= strips; more += 1 + more / 32) {
      const int64_t width = tenon_ceil_div(panels, across);
      const int64_t even = tenon_ceil_div(problem->m, fewest + more);
      const bool cuts_strips = strips < spread && fewest + more <= threads && !micro->has_terms;
      const int64_t rows =
          cuts_strips ? even : tenon_min(tenon_round_up(even, micro->mr), problem->m);
      const double time = grid_cycles(plan, cost, threads, rows, width);
      if (time >= best) continue;
      best = time;
      plan->task_columns = width * micro->nr;
      plan->task_rows = rows;
    }
  }
  plan->row_tasks = tenon_ceil_div(problem->m, plan->task_rows);
  plan->column_tasks = tenon_ceil_div(problem->n, plan->task_columns);
}

static bool is_sliced(const gemm_plan *plan) {
  return plan->slice_taps < plan->problem.a.taps || plan->slice_words < plan->problem.a.words;
}

static void cut_groups(const tenon_step *step, gemm_plan *plan) {
  const gemm_microkernel *micro = &plan->micro;
  const int64_t word_bytes = (int64_t)micro->nr * gemm_lane_bytes(micro->arithmetic);
  const int64_t slice_bytes = tenon_max(plan->slice_taps * plan->slice_words, 1) * word_bytes;
  int64_t most = tenon_max(cpu_cache_bytes() / 4 / slice_bytes, 1);
  // A single strip that keeps no sums has nothing to come back to.
  if (!plan->is_direct || is_sliced(plan) || plan->task_rows > micro->mr)
    most = tenon_min(most, MAX_GROUP_COLUMNS / micro->nr);
  if (plan->b_form == B_TERMS) most = GEMM_TERM_COLUMNS / micro->nr;
  plan->group_columns = even_part(plan->task_columns / micro->nr, most) * micro->nr;
  // One more line keeps the rows out of each other's cache sets.
  plan->sums_stride =
      tenon_round_up(4 * tenon_min(plan->group_columns, plan->padded_n), LINE) | LINE;
  plan->finish_rows = tenon_max(FINISH_BYTES / plan->sums_stride / micro->mr, 1) * micro->mr;
  if (plan->b_form == B_TERMS) plan->finish_rows = TERM_ROWS;
  // A row or two go through B so fast that a second stream pays only from memory.
  if (plan->b_form == B_PACKED &&
      (plan->problem.m > 2 ? plan->b_bytes > cpu_cache_bytes() / 4 : outgrows_caches(step))) {
    const int64_t strips = tenon_ceil_div(plan->task_rows, micro->mr);
    plan->ahead_step = tenon_min(tenon_ceil_div(word_bytes, strips), INT64_C(4) * micro->lanes);
  }
}

static int64_t reserve(int64_t *end, int64_t bytes) {
  const int64_t start = *end;
  *end += tenon_round_up(bytes, LINE);
  return start;
}

static void lay_out_scratch(gemm_plan *plan) {
  const gemm_source *a = &plan->problem.a;
  int64_t sum_rows =
      is_sliced(plan) ? plan->task_rows : tenon_min(plan->finish_rows + 2, plan->task_rows);
  int64_t chunk_bytes = plan->group_columns * plan->slice_taps * plan->slice_words *
                        gemm_lane_bytes(plan->micro.arithmetic);
  if (plan->b_form == B_TERMS) {
    sum_rows = tenon_round_up(sum_rows, 4);
    chunk_bytes = term_room_bytes(plan->group_columns);
  }
  int64_t *end = &plan->scratch_bytes;
  reserve(end, plan->task_rows * a->taps * (int64_t)sizeof(char *));
  plan->row_terms_at = reserve(end, 4 * plan->task_rows);
  plan->column_sums_at = reserve(end, 4 * plan->group_columns);
  plan->sums_at = reserve(end, sum_rows * plan->sums_stride + LINE);
  plan->chunk_at = reserve(end, plan->b_form != B_PACKED ? chunk_bytes : 0);
  plan->staged_at = reserve(end, gemm_staged_bytes(a, plan->task_rows));
}

void gemm_widen_bias(const tenon_step *step, int64_t rows, int64_t pitch, char *to) {
  memset(to, 0, 4 * rows * pitch);
  if ((step->node->features & TENON_FEATURE_BIAS) == 0) return;
  const tenon_tensor *bias = step->node->inputs[TENON_INPUT_BIAS];
  const int64_t columns = bias->elements / rows;
  const char *data = bias->data;
  // An i32 is copied as if it were an f32.
  const gemm_matrix matrix = {data,    bias->type.dtype, 0, rows,
                              columns, columns,          1, data + bias->bytes};
  variant_of(step)->kernels->gemm_stage(GEMM_F32, &matrix, to, 4 * pitch);
}

// Whether there is nothing to cut up, and the table is short.
static bool is_one_block(const gemm_plan *plan) {
  const gemm_problem *problem = &plan->problem;
  return plan->b_form == B_PACKED && problem->batch * plan->row_tasks == 1 &&
         plan->group_columns >= problem->n && !is_sliced(plan) && problem->y_block == 0 &&
         (plan->is_direct || problem->m <= plan->finish_rows) &&
         problem->m * problem->a.taps <= MAX_KNOWN_ENTRIES;
}

static void describe_calls(gemm_plan *plan, const char **table) {
  gemm_problem *problem = &plan->problem;
  plan->block =
      (gemm_block){problem->m,
                   problem->n,
                   .a_pitch = problem->m,
                   .taps = problem->a.taps,
                   .words = problem->a.words,
                   .start = plan->bias,
                   .out_stride = plan->sums_stride,
                   .a_bytes = problem->a.depth,
                   .a_flip = problem->a.node->inputs[0]->type.dtype == TENON_QU8 ? 0 : 0x80};
  if (is_one_block(plan) && gemm_learn_rows(&problem->a, problem->m, table)) plan->block.a = table;
  plan->finish = finish_of(problem->a.node, problem->n * (problem->has_groups ? problem->batch : 1),
                           plan->clamp);
  plan->finish.rows = problem->m;
  plan->finish.y_stride = problem->y_stride * tenon_dtype_size(plan->finish.dtype);
  plan->finish.sums_stride = plan->sums_stride;
  plan->finish.a_zero = plan->a_zero;
}

tenon_status gemm_prepare(tenon_step *step, const gemm_problem *problem) {
  gemm_plan draft = start_plan(step, problem);
  const gemm_costs cost = costs_of(&draft);
  draft.cycles = cycles_of(&draft, &cost) * (double)problem->batch;
  const int32_t threads = cpu_threads_for(step->host, draft.cycles);
  cut_slices(&draft);
  cut_tasks(&draft, &cost, threads);
  cut_groups(step, &draft);
  lay_out_scratch(&draft);
  draft.scratch_bytes = cpu_scratch_bytes(draft.scratch_bytes, threads);
  step->workspace_bytes = threads * draft.scratch_bytes;

  const int64_t zeros_bytes = tenon_round_up(4 * draft.problem.a.words + 1, LINE);
  const int64_t biases = (step->node->features & TENON_FEATURE_BIAS) != 0 ? problem->batch : 1;
  const int64_t plan_bytes = tenon_round_up(sizeof draft, LINE);
  const int64_t bias_bytes = tenon_round_up(4 * biases * draft.padded_n, LINE);
  const int64_t entries = is_one_block(&draft) ? problem->m * draft.problem.a.taps : 0;
  const int64_t table_bytes = tenon_round_up(entries * (int64_t)sizeof(char *), LINE);
  gemm_plan *plan = aligned_alloc(LINE, plan_bytes + zeros_bytes + bias_bytes + table_bytes);
  if (plan == nullptr) return step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  step->state = plan;
  *plan = draft;
  const int32_t zero = plan->b_form == B_TERMS ? problem->a.a.zero_point : plan->a_zero;
  plan->zeros = memset((char *)plan + plan_bytes, zero, zeros_bytes);
  plan->bias = plan->zeros + zeros_bytes;
  plan->bias_stride = biases > 1 ? 4 * plan->padded_n : 0;
  gemm_widen_bias(step, biases, plan->padded_n, plan->bias);
  describe_calls(plan, (const char **)(plan->bias + bias_bytes));
  return is_prepacked(plan) ? gemm_pack_weights(step) : TENON_OK;
}
