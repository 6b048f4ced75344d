// reduce. A task has a block of outputs that are neighbours along the innermost kept axis. Where
// there are too few blocks for the threads, the reduced positions are split into parts too, and a
// second, small reduction over the parts picks among their winners.
#include <stdlib.h>
#include <string.h>

#include "common/reduce_shape.h"
#include "cpu.h"

enum { BLOCK = 1024, PADDING = 64, TASKS_PER_THREAD = 4 };

typedef struct reduce_plan {
  reduce_shape shape;
  int64_t blocks_across, block_count;
  int64_t parts, part_length;
  double cycles;
} reduce_plan;

typedef struct block {
  int64_t first_output;
  reduce_scan scan;
  int64_t positions[BLOCK + PADDING];
  _Alignas(64) char winners[BLOCK * sizeof(double) + PADDING];
} block;

static tenon_status prepare(tenon_step *step) {
  reduce_plan *plan = malloc(sizeof *plan);
  if (plan == NULL) return step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  step->state = plan;
  plan->shape = simplify_reduction(step->node);
  const reduce_axes *kept = &plan->shape.kept;
  const int64_t length = plan->shape.reduced.total;
  plan->blocks_across = tenon_ceil_div(kept->sizes[0], BLOCK);
  plan->block_count = kept->total / kept->sizes[0] * plan->blocks_across;
  plan->cycles = cpu_memory_cycles(2 * step->node->inputs[0]->bytes);
  const int64_t threads = cpu_threads_for(step->host, plan->cycles);
  const int64_t wanted =
      threads > 1 ? tenon_ceil_div(TASKS_PER_THREAD * threads, plan->block_count) : 1;
  plan->part_length = tenon_max(tenon_ceil_div(length, wanted), 16);
  plan->parts = tenon_ceil_div(length, plan->part_length);
  // [part][output]: first all positions, then all winners.
  if (plan->parts > 1) step->workspace_bytes = plan->parts * kept->total * 16;
  return TENON_OK;
}

static void start_block(const tenon_call *call, int64_t index, block *out) {
  const reduce_plan *plan = call->step->state;
  const int64_t across = plan->shape.kept.sizes[0];
  const int64_t left = index % plan->blocks_across * BLOCK;
  out->first_output = index / plan->blocks_across * across + left;
  out->scan = (reduce_scan){.attrs = call->step->node->attrs,
                            .dtype = call->step->node->inputs[0]->type.dtype,
                            .outputs = tenon_min(across - left, BLOCK),
                            .winners = out->winners,
                            .positions = out->positions};
}

// Makes the elements at x, `stride` apart, the winners so far.
static void seed_winners(const tenon_call *call, const reduce_scan *scan, const char *x,
                         int64_t stride, int64_t position) {
  const int64_t size = tenon_dtype_size(scan->dtype);
  const bool is_dense = stride == size;
  kernels_of(call)->copy_rows(&(row_copy){x, stride, scan->winners, size,
                                          is_dense ? 1 : scan->outputs,
                                          is_dense ? scan->outputs * size : size});
  memset(scan->winners + scan->outputs * size, 0, PADDING);
  for (int64_t i = 0; scan->attrs->index && i < scan->outputs; i++) scan->positions[i] = position;
}

static void finish_block(const tenon_call *call, const block *done) {
  const tenon_node *node = call->step->node;
  const tenon_dtype index_dtype = node->outputs[node->output_count - 1]->type.dtype;
  kernels_of(call)->reduce_finish(
      &done->scan,
      (char *)call->outputs[0].data + done->first_output * tenon_dtype_size(done->scan.dtype),
      (char *)call->outputs[node->output_count - 1].data +
          done->first_output * tenon_dtype_size(index_dtype),
      index_dtype);
}

static char *part_winners(const tenon_call *call, int64_t part, int64_t output) {
  const reduce_plan *plan = call->step->state;
  const int64_t outputs = plan->shape.kept.total;
  return (char *)call->workspace.data + 8 * plan->parts * outputs +
         (part * outputs + output) * tenon_dtype_size(call->step->node->inputs[0]->type.dtype);
}

static void scan_part(const tenon_call *call, block *work, int64_t part) {
  const reduce_plan *plan = call->step->state;
  const reduce_shape *shape = &plan->shape;
  const int64_t size = tenon_dtype_size(work->scan.dtype);
  const char *x =
      (const char *)call->inputs[0].data + reduce_offset(&shape->kept, work->first_output) * size;
  const int64_t end = tenon_min((part + 1) * plan->part_length, shape->reduced.total);
  reduce_scan *scan = &work->scan;
  scan->is_along_rows = shape->is_along_rows;
  scan->stride = (shape->is_along_rows ? shape->kept.strides[0] : shape->reduced.strides[0]) * size;
  scan->end = (const char *)call->inputs[0].data + call->step->node->inputs[0]->bytes;
  scan->first = part * plan->part_length;
  seed_winners(call, scan, x + reduce_offset(&shape->reduced, scan->first) * size,
               shape->kept.strides[0] * size, scan->first);
  for (; scan->first < end; scan->first += scan->length) {
    scan->x = x + reduce_offset(&shape->reduced, scan->first) * size;
    scan->length = tenon_min(shape->reduced.sizes[0] - scan->first % shape->reduced.sizes[0],
                             end - scan->first);
    kernels_of(call)->reduce_scan(scan);
  }
}

static void run_tasks(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const tenon_call *call = argument;
  const reduce_plan *plan = call->step->state;
  block work;
  for (int64_t task = begin; task < end; task++) {
    const int64_t part = task / plan->block_count;
    start_block(call, task % plan->block_count, &work);
    scan_part(call, &work, part);
    if (plan->parts == 1) {
      finish_block(call, &work);
      continue;
    }
    memcpy(part_winners(call, part, work.first_output), work.winners,
           work.scan.outputs * tenon_dtype_size(work.scan.dtype));
    memcpy((int64_t *)call->workspace.data + part * plan->shape.kept.total + work.first_output,
           work.positions, work.scan.outputs * sizeof(int64_t));
  }
}

static void merge_parts(const tenon_call *call, int64_t index) {
  const reduce_plan *plan = call->step->state;
  block work;
  start_block(call, index, &work);
  reduce_scan *scan = &work.scan;
  const int64_t size = tenon_dtype_size(scan->dtype);
  scan->x = part_winners(call, 0, work.first_output);
  scan->end = part_winners(call, plan->parts, 0);
  scan->stride = plan->shape.kept.total * size;
  scan->length = plan->parts;
  seed_winners(call, scan, scan->x, size, 0);
  kernels_of(call)->reduce_scan(scan);
  const int64_t *positions = (const int64_t *)call->workspace.data + work.first_output;
  for (int64_t i = 0; scan->attrs->index && i < scan->outputs; i++) {
    scan->positions[i] = positions[scan->positions[i] * plan->shape.kept.total + i];
  }
  finish_block(call, &work);
}

static tenon_status run(const tenon_call *call) {
  const reduce_plan *plan = call->step->state;
  cpu_for_ranges(call->step->host, plan->parts * plan->block_count, 1, plan->cycles, run_tasks,
                 call);
  for (int64_t i = 0; plan->parts > 1 && i < plan->block_count; i++) merge_parts(call, i);
  return TENON_OK;
}

const tenon_kernel cpu_reduce = {.op = "reduce",
                                 .dtypes = REDUCE_DTYPES,
                                 .features = TENON_FEATURE_OLD_OUTPUT,
                                 .prepare = prepare,
                                 .release = cpu_release,
                                 .run = run};
