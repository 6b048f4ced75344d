// attention. A thread packs one head's keys and values, and takes its queries through both products
// a strip at a time, so the scores never leave its cache.
#include "common/walk.h"
#include "cpu.h"

// In elements: to the next batch, head and row.
typedef struct layout {
  int64_t strides[3];
} layout;

enum { FEW_QUERIES = 4 };

// The parts of a thread's workspace.
enum { KEYS, VALUES, QUERIES, SCORES, MEANS, ZEROS, PARTS };

typedef struct attention_plan {
  const gemm_microkernel *micro;
  const gemm_microkernel
      *dots;  // for so few queries that keys are best read in place; else nullptr
  bool packs_values;
  int64_t heads, m, n, depth, width;
  int64_t strips;  // of one head
  layout q, k, v, mask, y;
  int64_t mask_step;
  int64_t scores_stride, means_stride;
  int64_t offsets[PARTS + 1], scratch_bytes;
  double cycles;
} attention_plan;

static layout layout_of(const tenon_tensor *operand, bool is_swapped) {
  const tenon_type *type = &operand->type;
  return (layout){{axis_stride(type, 0), axis_stride(type, is_swapped ? 2 : 1),
                   axis_stride(type, is_swapped ? 1 : 2)}};
}

static void plan_workspace(attention_plan *plan) {
  enum { LINE = 64 };
  // An odd count of cache lines keeps the rows of a strip out of each other's sets.
  plan->scores_stride = (tenon_ceil_div(4 * plan->n, LINE) | 1) * LINE / 4;
  plan->means_stride = tenon_round_up(plan->width, plan->micro->lanes);
  const int64_t bytes[PARTS] = {[KEYS] = 4 * plan->scores_stride * plan->depth,
                                [VALUES] = 4 * plan->means_stride * plan->n,
                                [QUERIES] = 4 * plan->depth * ATTENTION_ROWS,
                                [SCORES] = 4 * plan->scores_stride * ATTENTION_ROWS,
                                [MEANS] = 4 * plan->means_stride * ATTENTION_ROWS,
                                [ZEROS] = 4 * tenon_max(plan->scores_stride, plan->means_stride)};
  for (int32_t i = 0; i < PARTS; i++)
    plan->offsets[i + 1] = plan->offsets[i] + tenon_round_up(bytes[i], LINE);
}

static tenon_status prepare(tenon_step *step) {
  const tenon_node *node = step->node;
  const tenon_attention_attrs *attrs = node->attrs;
  const int64_t *q = node->inputs[TENON_ATTENTION_Q]->type.shape;
  const int64_t *v = node->inputs[TENON_ATTENTION_V]->type.shape;
  const tenon_tensor *y = node->outputs[0];
  attention_plan plan = {variant_of(step)->microkernel,
                         .heads = q[attrs->swap_q ? 2 : 1],
                         q[attrs->swap_q ? 1 : 2],
                         v[attrs->swap_v ? 1 : 2],
                         q[3],
                         v[3],
                         .q = layout_of(node->inputs[TENON_ATTENTION_Q], attrs->swap_q),
                         .k = layout_of(node->inputs[TENON_ATTENTION_K], attrs->swap_k),
                         .v = layout_of(node->inputs[TENON_ATTENTION_V], attrs->swap_v),
                         .y = layout_of(y, attrs->swap_y)};
  const tenon_tensor *mask = node->inputs[TENON_ATTENTION_MASK];
  const tenon_type scores = {.rank = 4};
  for (int32_t axis = 0; mask != nullptr && axis < 4; axis++)
    *(axis < 3 ? &plan.mask.strides[axis] : &plan.mask_step) =
        broadcast_stride(&mask->type, &scores, axis);
  const bool has_few = plan.m <= FEW_QUERIES && y->type.dtype == TENON_F32 && plan.depth > 0;
  for (const gemm_microkernel *each = plan.micro; has_few && each->name != nullptr; each++) {
    if (each->arithmetic == GEMM_F32 && each->lanes == 1) plan.dots = each;
  }
  plan.packs_values = !has_few || plan.width % plan.micro->lanes != 0;
  plan.strips = tenon_ceil_div(plan.m, ATTENTION_ROWS);
  plan.cycles = (double)(q[0] * plan.heads) * (double)(plan.m + 16) * (double)plan.n *
                (double)(plan.depth + plan.width + 24) / (2 * plan.micro->lanes);
  plan_workspace(&plan);
  const int32_t threads = cpu_threads_for(step->host, plan.cycles);
  plan.scratch_bytes = cpu_scratch_bytes(tenon_min(plan.offsets[PARTS], TENON_MAX_BYTES), threads);
  step->workspace_bytes = threads * plan.scratch_bytes;
  return cpu_keep_state(step, &plan, sizeof plan);
}

// A thread's view of one head.
typedef struct head_job {
  const tenon_call *call;
  const attention_plan *plan;
  char *parts[PARTS];
  int64_t batch, head;
} head_job;

static int64_t bytes_to(const head_job *job, const layout *of, int64_t row) {
  return (job->batch * of->strides[0] + job->head * of->strides[1] + row * of->strides[2]) *
         tenon_dtype_size(job->call->step->node->outputs[0]->type.dtype);
}

static gemm_matrix matrix_at(const head_job *job, int32_t input, const layout *of, int64_t row,
                             int64_t rows) {
  const tenon_tensor *tensor = job->call->step->node->inputs[input];
  const char *data = job->call->inputs[input].data;
  return (gemm_matrix){.data = data + bytes_to(job, of, row),
                       .dtype = tensor->type.dtype,
                       .rows = rows,
                       .columns = tensor->type.shape[3],
                       .row_stride = of->strides[2],
                       .column_stride = 1,
                       .end = data + tensor->bytes};
}

static void pack_head(const head_job *job) {
  const attention_plan *plan = job->plan;
  gemm_pack_function *pack = kernels_of(job->call)->gemm_pack;
  const gemm_matrix values = matrix_at(job, TENON_ATTENTION_V, &plan->v, 0, plan->n);
  if (plan->packs_values)
    pack(plan->micro, &values, &(gemm_panels){.first = job->parts[VALUES], .words = plan->n});
  if (plan->depth == 0 || plan->dots != nullptr) return;
  gemm_matrix keys = matrix_at(job, TENON_ATTENTION_K, &plan->k, 0, plan->depth);
  keys.columns = plan->n;
  keys.column_stride = keys.row_stride;
  keys.row_stride = 1;
  pack(plan->micro, &keys, &(gemm_panels){.first = job->parts[KEYS], .words = plan->depth});
}

// `block` has the sizes, B and the result.
static void multiply(const head_job *job, const gemm_microkernel *micro, gemm_block block,
                     const char *a, int64_t a_stride) {
  const char *rows[ATTENTION_ROWS];
  for (int64_t i = 0; i < block.rows; i++) rows[i] = a + i * a_stride;
  block.a = rows;
  block.taps = 1;
  block.start = job->parts[ZEROS];
  micro->run(&block);
}

static void read_in_place(const head_job *job, int32_t input, const layout *of, gemm_block *block) {
  block->b = (const char *)job->call->inputs[input].data + bytes_to(job, of, 0);
  block->b_stride = 4 * of->strides[2];
}

static void attend(const head_job *job, int64_t first, int64_t rows) {
  const attention_plan *plan = job->plan;
  const tenon_node *node = job->call->step->node;
  const vector_kernels *kernels = kernels_of(job->call);
  const char *queries = job->parts[QUERIES];
  int64_t queries_stride = 4 * plan->depth;
  if (plan->depth > 0) {
    const gemm_matrix q = matrix_at(job, TENON_ATTENTION_Q, &plan->q, first, rows);
    if (q.dtype == TENON_F32) {
      queries = q.data;
      queries_stride = 4 * q.row_stride;
    } else {
      kernels->gemm_stage(GEMM_F32, &q, job->parts[QUERIES], queries_stride);
    }
  }
  gemm_block scores = {rows,
                       plan->n,
                       .words = plan->depth,
                       .b = job->parts[KEYS],
                       .out = job->parts[SCORES],
                       .out_stride = 4 * plan->scores_stride};
  if (plan->dots != nullptr) read_in_place(job, TENON_ATTENTION_K, &plan->k, &scores);
  multiply(job, plan->dots != nullptr ? plan->dots : plan->micro, scores, queries, queries_stride);
  const char *mask = node->inputs[TENON_ATTENTION_MASK] != nullptr
                         ? job->call->inputs[TENON_ATTENTION_MASK].data
                         : job->parts[ZEROS];
  attention_strip strip = {node->outputs[0]->type.dtype,
                           rows,
                           plan->n,
                           plan->width,
                           (float)((const tenon_attention_attrs *)node->attrs)->scale,
                           mask + bytes_to(job, &plan->mask, first),
                           {plan->mask.strides[2], plan->mask_step},
                           (float *)job->parts[SCORES],
                           plan->scores_stride,
                           (float *)job->parts[MEANS],
                           plan->means_stride,
                           (char *)job->call->outputs[0].data + bytes_to(job, &plan->y, first),
                           plan->y.strides[2]};
  kernels->attention_weigh(&strip);
  gemm_block means = {rows,
                      plan->width,
                      .words = plan->n,
                      .b = job->parts[VALUES],
                      .out = job->parts[MEANS],
                      .out_stride = 4 * plan->means_stride};
  if (!plan->packs_values) read_in_place(job, TENON_ATTENTION_V, &plan->v, &means);
  multiply(job, plan->micro, means, job->parts[SCORES], 4 * plan->scores_stride);
  kernels->attention_store(&strip);
}

static void run_strips(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const tenon_call *call = argument;
  const attention_plan *plan = call->step->state;
  head_job job = {call, plan};
  for (int32_t i = 0; i < PARTS; i++)
    job.parts[i] = (char *)call->workspace.data + thread * plan->scratch_bytes + plan->offsets[i];
  memset(job.parts[ZEROS], 0, plan->offsets[ZEROS + 1] - plan->offsets[ZEROS]);
  for (int64_t strip = begin; strip < end; strip++) {
    const int64_t first = strip % plan->strips * ATTENTION_ROWS;
    job.batch = strip / plan->strips / plan->heads;
    job.head = strip / plan->strips % plan->heads;
    if (strip == begin || first == 0) pack_head(&job);
    attend(&job, first, tenon_min(plan->m - first, ATTENTION_ROWS));
  }
}

static tenon_status run(const tenon_call *call) {
  const attention_plan *plan = call->step->state;
  const tenon_tensor *y = call->step->node->outputs[0];
  if (plan->n == 0) {
    memset(call->outputs[0].data, 0, y->bytes);
    return TENON_OK;
  }
  // Threads get whole heads where that shares the work evenly enough.
  const int64_t heads = y->type.shape[0] * plan->heads;
  const int32_t threads = cpu_threads_for(call->step->host, plan->cycles);
  const bool are_whole = 8 * tenon_round_up(heads, threads) <= 9 * heads;
  cpu_for_ranges(call->step->host, heads * plan->strips, are_whole ? plan->strips : 1, plan->cycles,
                 run_strips, call);
  return TENON_OK;
}

const tenon_kernel cpu_attention = {.op = "attention",
                                    .dtypes = CPU_REAL_DTYPES,
                                    .prepare = prepare,
                                    .release = cpu_release,
                                    .run = run};
