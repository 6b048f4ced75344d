#include "gemm_plan.h"
#include "last_store.h"

// A task, and the chunk that it is at.
typedef struct task {
  const tenon_call *call;
  const gemm_plan *plan;
  char *scratch;
  int64_t top, rows;
  const int32_t *row_terms;  // may be nullptr
  gemm_chunk chunk;
  const int32_t *column_sums;  // of the chunk
  gemm_block block;
} task;

// Σ(a - za)(b - zb) = Σab - za·Σb + zb·(k·za - Σa). The last term is the same along a row.
static const int32_t *fill_row_terms(const gemm_plan *plan, char *scratch, int64_t rows) {
  const gemm_source *a = &plan->problem.a;
  int32_t *terms = (int32_t *)(scratch + plan->row_terms_at);
  plan->kernels->gemm_sum_rows(a->arithmetic, (const char *const *)scratch, rows, a->taps, a->depth,
                               terms);
  const uint32_t zeros = (uint32_t)(a->taps * a->depth * plan->a_zero);
  for (int64_t row = 0; row < rows; row++)
    terms[row] = (int32_t)((zeros - (uint32_t)terms[row]) * (uint32_t)plan->b_zero);
  return terms;
}

static void find_b(task *work) {
  const gemm_plan *plan = work->plan;
  const gemm_chunk *chunk = &work->chunk;
  const char *data = work->call->inputs[1].data;
  work->block.b_stride = 0;
  if (plan->b_form == B_PACKED) {
    work->block.b = data + gemm_chunk_offset(plan, chunk);
    if (plan->a_zero != 0)
      work->column_sums = (const int32_t *)(data + gemm_column_sums_offset(plan, chunk));
    return;
  }
  if (plan->b_form == B_TERMS) {
    work->block.b = data + (chunk->product * plan->problem.n + chunk->left) * plan->column_bytes;
    work->block.b_stride = plan->record_bytes;
    work->block.room = work->scratch + plan->chunk_at;
    return;
  }
  if (plan->b_form == B_IN_PLACE && chunk->words > 0) {
    const gemm_matrix b = gemm_chunk_tap(plan, data, chunk, 0);
    const int64_t reach = tenon_min(plan->group_columns, plan->padded_n - chunk->left);
    if (plan->micro.lanes == 1 || b.end - b.data >= 4 * ((b.rows - 1) * b.row_stride + reach)) {
      work->block.b = b.data;
      work->block.b_stride = 4 * (plan->micro.lanes == 1 ? b.column_stride : b.row_stride);
      return;
    }
  }
  int32_t *sums = (int32_t *)(work->scratch + plan->column_sums_at);
  gemm_pack_chunk(plan, data, chunk, work->scratch + plan->chunk_at, sums);
  work->block.b = work->scratch + plan->chunk_at;
  work->column_sums = sums;
}

// The products of a batch lie side by side if they are a convolution's groups, and else one below
// the other.
static void aim_at(const task *work, int64_t row, int64_t column, gemm_finish *finish) {
  const gemm_problem *problem = &work->plan->problem;
  const int64_t product = work->chunk.product;
  aim_finish(work->call, work->top + row + (problem->has_groups ? 0 : product * problem->m),
             column + (problem->has_groups ? product * problem->n : 0), finish);
}

// Stores the block's sums, which start at a row of the task.
static void finish_block(const task *work, int64_t row) {
  const gemm_plan *plan = work->plan;
  const gemm_problem *problem = &plan->problem;
  gemm_finish finish = plan->finish;
  finish.rows = work->block.rows;
  if (work->row_terms != nullptr) finish.row_terms = work->row_terms + row;
  for (int64_t done = 0; done < work->block.columns; done += finish.columns) {
    const int64_t left = work->chunk.left + done;
    aim_at(work, row, left, &finish);
    finish.columns = work->block.columns - done;
    if (problem->y_block > 0) {
      finish.columns = tenon_min(finish.columns, problem->y_block - left % problem->y_block);
      finish.y += left / problem->y_block * (problem->y_block_stride - problem->y_block) *
                  tenon_dtype_size(finish.dtype);
    }
    finish.sums = work->block.out + 4 * done;
    if (plan->a_zero != 0) finish.column_sums = work->column_sums + done;
    plan->kernels->gemm_finish(&finish);
  }
}

// Lets the microkernel do the last store.
static void aim_at_result(const gemm_plan *plan, const gemm_finish *finish, gemm_block *block) {
  const bool may_overrun = finish->y_stride == 4 * block->columns && finish->addend != finish->y;
  const int64_t lanes = plan->micro.lanes;
  block->out = finish->y;
  block->out_stride = finish->y_stride;
  block->addend = finish->addend;
  block->addend_stride = finish->addend_stride;
  block->clamp = finish->clamp;
  block->finish = finish;
  block->tight_rows = !may_overrun ? block->rows : 2 * block->columns >= lanes ? 1 : lanes;
}

// Sums that need a last store of their own get it a few rows at a time, while they are in L1.
static void run_last_slice(task *work) {
  const gemm_plan *plan = work->plan;
  gemm_block *block = &work->block;
  if (plan->is_direct) {
    gemm_finish finish = plan->finish;
    aim_at(work, 0, work->chunk.left, &finish);
    aim_at_result(plan, &finish, block);
    plan->micro.run(block);
    return;
  }
  for (int64_t row = 0; row < work->rows; row += block->rows) {
    block->rows = work->rows - row > plan->finish_rows + 2 ? plan->finish_rows : work->rows - row;
    block->ahead = plan->micro.run(block);
    finish_block(work, row);
    block->a += block->rows;
    block->start += block->rows * block->start_stride;
    block->out += block->rows * block->start_stride;
  }
}

// The next group of the task starts at `right`, if that is before `end`.
static void run_group(task *work, int64_t right, int64_t end) {
  const gemm_plan *plan = work->plan;
  gemm_chunk *chunk = &work->chunk;
  gemm_block *block = &work->block;
  block->rows = work->rows;
  block->columns = chunk->columns;
  block->start = plan->bias + chunk->product * plan->bias_stride + 4 * chunk->left;
  block->start_stride = 0;
  block->out = work->scratch + plan->sums_at;
  block->out_stride = plan->sums_stride;
  block->addend = nullptr;
  block->clamp = nullptr;
  block->tight_rows = 0;
  for (;;) {
    block->a = (const char *const *)work->scratch + chunk->tap * work->rows;
    block->a_offset = 4 * chunk->word;
    block->taps = chunk->taps;
    block->words = chunk->words;
    find_b(work);
    const bool is_last = !gemm_next_slice(plan, chunk);
    if (plan->ahead_step > 0) {
      const gemm_chunk next = is_last ? gemm_first_slice(plan, chunk->product, right, 0) : *chunk;
      const char *packed = work->call->inputs[1].data;
      gemm_fetch_ahead(&plan->micro, packed + gemm_chunk_offset(plan, &next),
                       packed + plan->problem.batch * plan->b_bytes,
                       is_last && right == end ? 0 : plan->ahead_step, block);
    }
    if (is_last) break;
    plan->micro.run(block);
    block->start = block->out;
    block->start_stride = block->out_stride;
  }
  run_last_slice(work);
}

// Tasks are numbered as [product][columns][rows].
static void run_tasks(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const tenon_call *call = argument;
  const gemm_plan *plan = call->step->state;
  const gemm_problem *problem = &plan->problem;
  char *scratch = (char *)call->workspace.data + thread * plan->scratch_bytes;
  task work;
  work.call = call;
  work.plan = plan;
  work.scratch = scratch;
  work.top = 0;
  work.block = plan->block;
  int64_t product = 0;
  int64_t left = 0;
  if (begin > 0) {
    work.top = begin % plan->row_tasks * plan->task_rows;
    left = begin / plan->row_tasks % plan->column_tasks * plan->task_columns;
    product = begin / plan->row_tasks / plan->column_tasks;
  }
  for (; begin < end; begin++) {
    work.rows = tenon_min(plan->task_rows, problem->m - work.top);
    work.block.a_pitch = work.rows;
    gemm_find_rows(&problem->a, &(gemm_rows){call, product, work.top, work.rows, plan->zeros,
                                             (const char **)scratch, scratch + plan->staged_at});
    work.row_terms = plan->b_zero != 0 ? fill_row_terms(plan, scratch, work.rows) : nullptr;
    const int64_t right = tenon_min(left + plan->task_columns, problem->n);
    for (int64_t column = left; column < right; column += plan->group_columns) {
      const int64_t columns = tenon_min(plan->group_columns, right - column);
      work.chunk = gemm_first_slice(plan, product, column, columns);
      run_group(&work, column + columns, right);
    }
    work.top += work.rows;
    if (work.top < problem->m) continue;
    work.top = 0;
    left = right < problem->n ? right : 0;
    product += left == 0;
  }
}

static tenon_status run_one_block(const tenon_call *call, const gemm_plan *plan) {
  const gemm_source *a = &plan->problem.a;
  char *scratch = call->workspace.data;
  gemm_block block = plan->block;
  gemm_finish finish = plan->finish;
  const char *origin = (const char *)call->inputs[0].data + a->offset * a->element_bytes;
  if (a->staging != STAGE_NOTHING) {
    gemm_stage_known_rows(a, call, plan->zeros, scratch + plan->staged_at);
    origin = scratch + plan->staged_at;
  }
  if (a->has_zero_rows || plan->b_zero != 0) {
    gemm_move_known_table(a, origin, plan->zeros, (const char **)scratch);
    block.a = (const char *const *)scratch;
    if (plan->b_zero != 0) finish.row_terms = fill_row_terms(plan, scratch, block.rows);
  } else {
    block.a_offset = (intptr_t)origin - GEMM_KNOWN_ORIGIN;
  }
  block.b = call->inputs[1].data;
  block.out = scratch + plan->sums_at;
  aim_finish(call, 0, 0, &finish);
  if (plan->is_direct) aim_at_result(plan, &finish, &block);
  plan->micro.run(&block);
  if (plan->is_direct) return TENON_OK;
  finish.sums = block.out;
  finish.column_sums = (const int32_t *)(block.b + plan->b_bytes);
  plan->kernels->gemm_finish(&finish);
  return TENON_OK;
}

tenon_status gemm_run(const tenon_call *call) {
  const gemm_plan *plan = call->step->state;
  if (plan->block.a != nullptr) return run_one_block(call, plan);
  cpu_for_ranges(call->step->host, plan->problem.batch * plan->row_tasks * plan->column_tasks, 1,
                 plan->cycles, run_tasks, call);
  return TENON_OK;
}
