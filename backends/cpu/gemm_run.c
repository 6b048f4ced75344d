#include <string.h>

#include "gemm_plan.h"

// Some rows by some panels of one product.
typedef struct block {
  const tenon_call *call;
  const gemm_plan *plan;
  char *scratch;
  int64_t product;
  int64_t first_row, rows;
  int64_t first_panel, panel_count;
  const char *panels;
} block;

static const char *source_of(const tenon_call *call, int64_t product, int64_t row) {
  const gemm_plan *plan = call->step->state;
  const gemm_strides *a = &plan->problem.a;
  const int64_t panel = plan->problem.a_panel;
  if (plan->a.rows == 0 || plan->words == 0) return plan->zeros;
  const int64_t start =
      panel > 0 ? row / panel * panel * plan->a.columns + row % panel : row * a->rows;
  return (const char *)call->inputs[0].data +
         (a->offset + product * a->batch + start) * gemm_element_bytes(plan->micro.arithmetic);
}

// Counts source rows through the whole batch.
static void stage_range(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const tenon_call *call = argument;
  const gemm_plan *plan = call->step->state;
  gemm_matrix a = plan->a;
  if (plan->words > 0)
    a.end = (const char *)call->inputs[0].data + call->step->node->inputs[0]->bytes;
  for (; begin < end; begin += a.rows) {
    const int64_t row = begin % plan->a.rows;
    a.rows = tenon_min(end - begin, plan->a.rows - row);
    if (plan->problem.a_panel > 0)
      a.rows = tenon_min(a.rows, plan->problem.a_panel - row % plan->problem.a_panel);
    a.data = source_of(call, begin / plan->a.rows, row);
    plan->kernels->gemm_stage(plan->micro.arithmetic, &a,
                              (char *)call->workspace.data + begin * plan->staged_bytes,
                              plan->staged_bytes);
  }
}

static void fill_table(const block *work) {
  const gemm_plan *plan = work->plan;
  gemm_rows rows = {.call = work->call,
                    .first = work->first_row,
                    .count = work->rows,
                    .a = source_of(work->call, work->product, 0),
                    .row_bytes = plan->words > 0 ? 4 * plan->problem.a.rows : 0,
                    .zeros = plan->zeros,
                    .mr = plan->micro.mr,
                    .taps = plan->problem.taps,
                    .table = (const char **)(work->scratch + plan->table_at)};
  if (plan->staged_bytes > 0 && plan->words > 0) {
    rows.row_bytes = plan->staged_bytes;
    rows.a =
        (const char *)work->call->workspace.data + work->product * plan->a.rows * rows.row_bytes;
  }
  if (plan->problem.find_rows != NULL) {
    plan->problem.find_rows(&rows);
    return;
  }
  for (int64_t i = 0; i < rows.count; i++)
    rows.table[i] = rows.a + (rows.first + i) * rows.row_bytes;
}

// Σ(a - za)(b - zb) = Σab - za·Σb + zb·(k·za - Σa). The last term is the same along a row.
static void fill_row_terms(const block *work) {
  const gemm_plan *plan = work->plan;
  const int64_t taps = plan->problem.taps;
  const int64_t mr = plan->micro.mr;
  const char *const *table = (const char *const *)(work->scratch + plan->table_at);
  uint32_t *terms = (uint32_t *)(work->scratch + plan->row_terms_at);
  for (int64_t top = 0; top < work->rows; top += mr, table += taps * mr) {
    for (int64_t row = 0; row < tenon_min(mr, work->rows - top); row++) {
      uint32_t term = (uint32_t)(taps * plan->problem.depth * plan->a_zero);
      for (int64_t tap = 0; plan->b_zero != 0 && tap < taps; tap++) {
        term -= ((const uint32_t *)table[tap * mr + row])[plan->words];
      }
      terms[top + row] = term * (uint32_t)plan->b_zero;
    }
  }
}

// The element of y at a row and a column, and how many columns follow it without a gap.
static int64_t locate_result(const block *work, int64_t row, int64_t column, int64_t *out_run) {
  const gemm_problem *problem = &work->plan->problem;
  *out_run = problem->n - column;
  if (problem->y_block > 0) {
    *out_run = tenon_min(*out_run, problem->y_block - column % problem->y_block);
    column = column / problem->y_block * problem->y_block_stride + column % problem->y_block;
  }
  return work->product * problem->y.batch + row * problem->y.rows + column;
}

static void finish_tile(const block *work, const gemm_tile *tile, int64_t top, int64_t panel) {
  const gemm_plan *plan = work->plan;
  const gemm_problem *problem = &plan->problem;
  const tenon_node *node = work->call->step->node;
  const bool is_integer = gemm_is_integer(plan->micro.arithmetic);
  const int64_t size = gemm_element_bytes(plan->micro.arithmetic);
  const int64_t addend_size = is_integer ? 4 : size;
  const int64_t row = work->first_row + top;
  const int64_t left = (work->first_panel + panel) * plan->micro.nr;
  const int64_t width = tenon_min(plan->micro.nr, problem->n - left);
  gemm_finish finish = {
      .dtype = node->outputs[0]->type.dtype,
      .rows = tile->rows,
      .sums_stride = tile->out_stride,
      .y_stride = problem->y.rows * size,
      .addend_stride = (problem->y_block > 0 ? problem->n : problem->y.rows) * addend_size,
      .clamp = plan->clamp,
      .row_terms = (const int32_t *)(work->scratch + plan->row_terms_at) + top,
      .a_zero = plan->a_zero,
      .scaling = &node->scaling,
      .rndnu = (node->features & TENON_FEATURE_RNDNU) != 0};
  for (int64_t done = 0; done < width; done += finish.columns) {
    const int64_t column = work->product * problem->y.batch + left + done;
    finish.y = (char *)work->call->outputs[0].data +
               locate_result(work, row, left + done, &finish.columns) * size;
    finish.columns = tenon_min(finish.columns, width - done);
    finish.sums = tile->out + 4 * done;
    if ((node->features & TENON_FEATURE_RESIDUAL) != 0) {
      finish.addend = (const char *)work->call->inputs[TENON_INPUT_RESIDUAL].data +
                      row * finish.addend_stride + column * addend_size;
    }
    if (is_integer) {
      finish.column_sums = (const int32_t *)(work->panels + panel * plan->panel_bytes) + done;
      finish.multipliers =
          node->scaling.multipliers + (node->scaling.count > problem->n ? column : left + done);
    }
    plan->kernels->gemm_finish(&finish);
  }
}

// In the last slice. Whole vectors of plain f32 results go straight from the registers to y.
static void run_last_tile(const block *work, gemm_tile *tile, int64_t top, int64_t panel) {
  const gemm_plan *plan = work->plan;
  const uint64_t features = work->call->step->node->features;
  int64_t run = 0;
  const int64_t at = locate_result(work, work->first_row + top,
                                   (work->first_panel + panel) * plan->micro.nr, &run);
  const bool direct = plan->micro.arithmetic == GEMM_F32 &&
                      (features & TENON_FEATURE_RESIDUAL) == 0 &&
                      run >= (int64_t)tile->vectors * plan->micro.lanes;
  tile->clamp = direct && (features & TENON_FEATURE_CLAMP) != 0 ? plan->clamp : NULL;
  if (direct) {
    tile->out = (char *)work->call->outputs[0].data + 4 * at;
    tile->out_stride = 4 * plan->problem.y.rows;
  }
  plan->micro.run(tile);
  if (!direct) finish_tile(work, tile, top, panel);
}

static void run_slice(const block *work, int64_t tap, int64_t word) {
  const gemm_plan *plan = work->plan;
  const gemm_problem *problem = &plan->problem;
  const gemm_microkernel *micro = &plan->micro;
  gemm_tile tile = {.a = (const char *const *)(work->scratch + plan->table_at) + tap * micro->mr,
                    .a_offset = 4 * word,
                    .taps = tenon_min(plan->slice_taps, problem->taps - tap),
                    .words = tenon_min(plan->slice_words, plan->words - word)};
  const bool is_first = tap == 0 && word == 0;
  const bool is_last = tap + tile.taps == problem->taps && word + tile.words == plan->words;
  const int64_t row_bytes = INT64_C(4) * micro->nr;
  const int64_t skipped =
      (tap * plan->words + word) * micro->lanes * gemm_lane_bytes(micro->arithmetic);
  const bool has_bias = (work->call->step->node->features & TENON_FEATURE_BIAS) != 0;
  const char *bias =
      plan->bias +
      ((has_bias ? work->product : 0) * plan->panel_count + work->first_panel) * row_bytes;
  char *sums = work->scratch + plan->sums_at;
  for (int64_t top = 0; top < work->rows; top += micro->mr, tile.a += problem->taps * micro->mr) {
    tile.rows = (int32_t)tenon_min(micro->mr, work->rows - top);
    for (int64_t panel = 0; panel < work->panel_count; panel++, sums += plan->sums_stride) {
      const bool is_edge = work->first_panel + panel == plan->panel_count - 1;
      tile.vectors = is_edge ? plan->edge_vectors : plan->vectors;
      tile.b = work->panels + panel * plan->panel_bytes + row_bytes + skipped * tile.vectors;
      tile.start = is_first ? bias + panel * row_bytes : sums;
      tile.start_stride = is_first ? 0 : row_bytes;
      tile.out = sums;
      tile.out_stride = row_bytes;
      if (is_last) {
        run_last_tile(work, &tile, top, panel);
      } else {
        micro->run(&tile);
      }
    }
  }
}

static void run_block(const block *work) {
  const gemm_plan *plan = work->plan;
  fill_table(work);
  if (gemm_is_integer(plan->micro.arithmetic)) fill_row_terms(work);
  for (int64_t tap = 0; tap < plan->problem.taps; tap += plan->slice_taps) {
    for (int64_t word = 0; word < tenon_max(plan->words, 1); word += plan->slice_words) {
      run_slice(work, tap, word);
    }
  }
}

static void run_task(void *argument, int64_t task, int32_t thread) {
  const tenon_call *call = *(const tenon_call *const *)argument;
  const gemm_plan *plan = call->step->state;
  block work = {
      .call = call,
      .plan = plan,
      .scratch = (char *)call->workspace.data + plan->scratch_start + thread * plan->scratch_bytes};
  if (task > 0) {
    work.first_row = task % plan->row_tasks * plan->task_rows;
    work.first_panel = task / plan->row_tasks % plan->panel_tasks * plan->task_panels;
    work.product = task / plan->row_tasks / plan->panel_tasks;
  }
  work.panel_count = tenon_min(plan->task_panels, plan->panel_count - work.first_panel);
  if (plan->packs_b) {
    work.panels = work.scratch + plan->panels_at;
    gemm_pack_panels(plan, call->inputs[1].data, work.product, work.first_panel, work.panel_count,
                     work.scratch + plan->panels_at);
  } else {
    work.panels = (const char *)call->inputs[1].data +
                  (work.product * plan->panel_count + work.first_panel) * plan->panel_bytes;
  }
  const int64_t end = tenon_min(work.first_row + plan->task_rows, plan->problem.m);
  for (; work.first_row < end; work.first_row += plan->block_rows) {
    work.rows = tenon_min(plan->block_rows, end - work.first_row);
    run_block(&work);
  }
}

tenon_status gemm_run(const tenon_call *call) {
  const tenon_host *host = call->step->host;
  const gemm_plan *plan = call->step->state;
  if (plan->staged_bytes > 0) {
    cpu_for_ranges(host, plan->problem.batch * plan->a.rows, plan->micro.lanes,
                   cpu_memory_cycles(2 * plan->scratch_start), stage_range, call);
  }
  host->parallel_for(host, plan->problem.batch * plan->row_tasks * plan->panel_tasks, plan->threads,
                     run_task, &call);
  return TENON_OK;
}
