// reduce. A task has a block of outputs that are neighbours along the innermost kept axis. Where
// there are too few blocks for the threads, the reduced positions are split into parts too, and a
// second, small reduction over the parts picks among their winners.
#include <string.h>

#include "common/reduce_shape.h"
#include "cpu.h"
#include "streaming.h"

enum {
  MAX_BLOCK_BYTES = 32 << 10,
  MAX_INDEXED_BLOCK = 4096,
  // Prefetchers overshoot each run that a block reads. So blocks are narrowed to the first size to
  // give each thread one, but only to the second to give it more.
  RUN_BYTES = 2048,
  LONG_RUN_BYTES = 16 << 10,
  TASKS_PER_THREAD = 4,
  MAX_PART = 1 << 30,  // so that a position in a part fits 32 bits
  CYCLES_PER_ROW = 20,
};

typedef struct reduce_plan {
  reduce_shape shape;
  int64_t block, blocks_across, block_count;
  int64_t parts, part_length;
  int64_t part_stride;  // the workspace has [part][output] winners, and then as many positions
  bool is_far;
  double cycles;
} reduce_plan;

// Room for the winners of a block that cannot be kept in y.
typedef struct block_winners {
  alignas(64) char bytes[MAX_BLOCK_BYTES];
  int32_t positions[MAX_INDEXED_BLOCK];
} block_winners;

static tenon_status prepare(tenon_step *step) {
  const tenon_tensor *x = step->node->inputs[0];
  const int64_t size = tenon_dtype_size(x->type.dtype);
  reduce_plan plan = {simplify_reduction(step->node), .is_far = outgrows_caches(step)};
  const reduce_axes *kept = &plan.shape.kept;
  const reduce_axes *reduced = &plan.shape.reduced;
  const int64_t rows = x->elements / (plan.shape.is_along_rows ? reduced : kept)->sizes[0];
  plan.cycles = cpu_memory_cycles(x->bytes + 8 * kept->total) +
                (double)rows * (plan.shape.is_along_rows ? CYCLES_PER_ROW : 1);
  const int64_t threads = cpu_threads_for(step->host, plan.cycles);
  const int64_t tasks = threads > 1 ? TASKS_PER_THREAD * threads : 1;

  const int64_t lines = kept->total / kept->sizes[0];
  const int64_t line_bytes = kept->sizes[0] * kept->strides[0] * size;
  const bool has_index = ((const tenon_reduce_attrs *)step->node->attrs)->index;
  const int64_t fewest =
      tenon_ceil_div(kept->sizes[0], has_index ? MAX_INDEXED_BLOCK : MAX_BLOCK_BYTES / size);
  const int64_t sharing =
      tenon_max(tenon_min(tenon_ceil_div(threads, lines), line_bytes / RUN_BYTES), 1);
  const int64_t wanted = tenon_min(tenon_ceil_div(tasks, lines), line_bytes / LONG_RUN_BYTES);
  const int64_t across = tenon_round_up(tenon_max(fewest, wanted), sharing);
  // Blocks do not share a line of y, unless it is seldom written.
  const bool has_long_rows = kept->strides[0] * size >= RUN_BYTES;
  plan.block =
      tenon_round_up(tenon_ceil_div(kept->sizes[0], across), has_long_rows ? 1 : 64 / size);
  plan.blocks_across = tenon_ceil_div(kept->sizes[0], plan.block);
  plan.block_count = lines * plan.blocks_across;
  // One thread merges the parts, so they are long enough for that to be a small share of the time.
  int64_t parts = 1;
  while (parts * plan.block_count < tasks && parts * plan.block_count % threads != 0) parts++;
  plan.part_length =
      tenon_min(tenon_max(tenon_ceil_div(reduced->total, parts), 16 * threads), MAX_PART);
  plan.parts = tenon_ceil_div(reduced->total, plan.part_length);
  plan.part_stride = tenon_round_up(kept->total, sizeof(int32_t));
  if (plan.parts > 1)
    step->workspace_bytes = plan.parts * plan.part_stride * (size + (int64_t)sizeof(int32_t));
  return cpu_keep_state(step, &plan, sizeof plan);
}

// Gives the block's first output, and a scan whose winners go straight into y if they can.
static reduce_scan start_block(const tenon_call *call, int64_t index, block_winners *room,
                               int64_t *out_output) {
  const reduce_plan *plan = call->step->state;
  const tenon_reduce_attrs *attrs = call->step->node->attrs;
  const tenon_dtype dtype = call->step->node->inputs[0]->type.dtype;
  const int64_t across = plan->shape.kept.sizes[0];
  const int64_t left = index % plan->blocks_across * plan->block;
  *out_output = index / plan->blocks_across * across + left;
  const bool is_plain = attrs->fn != TENON_REDUCE_AMAX && attrs->alpha == 1 && attrs->beta == 0;
  char *y = (char *)call->outputs[0].data + *out_output * tenon_dtype_size(dtype);
  return (reduce_scan){.attrs = attrs,
                       .dtype = dtype,
                       .outputs = tenon_min(across - left, plan->block),
                       .winners = is_plain ? y : room->bytes};
}

static void finish_block(const tenon_call *call, const reduce_scan *scan, int64_t output) {
  char *y = (char *)call->outputs[0].data + output * tenon_dtype_size(scan->dtype);
  if (scan->winners != y) kernels_of(call)->reduce_finish(scan, y);
}

static char *part_winners(const tenon_call *call, int64_t part, int64_t output) {
  const reduce_plan *plan = call->step->state;
  const int64_t size = tenon_dtype_size(call->step->node->inputs[0]->type.dtype);
  return (char *)call->workspace.data + (part * plan->part_stride + output) * size;
}

static int32_t *part_positions(const tenon_call *call, int64_t part, int64_t output) {
  const reduce_plan *plan = call->step->state;
  return (int32_t *)part_winners(call, plan->parts, 0) + part * plan->part_stride + output;
}

static void scan_part(const tenon_call *call, reduce_scan *scan, int64_t output, int64_t part) {
  const reduce_plan *plan = call->step->state;
  const reduce_shape *shape = &plan->shape;
  const int64_t size = tenon_dtype_size(scan->dtype);
  const char *x = (const char *)call->inputs[0].data + reduce_offset(&shape->kept, output) * size;
  const int64_t begin = part * plan->part_length;
  const int64_t end = tenon_min(begin + plan->part_length, shape->reduced.total);
  scan->is_far = plan->is_far;
  scan->is_along_rows = shape->is_along_rows;
  scan->stride = (shape->is_along_rows ? shape->kept.strides[0] : shape->reduced.strides[0]) * size;
  scan->end = (const char *)call->inputs[0].data + call->step->node->inputs[0]->bytes;
  for (int64_t at = begin; at < end; at += scan->length) {
    scan->x = x + reduce_offset(&shape->reduced, at) * size;
    scan->first = (int32_t)(at - begin);
    scan->length = tenon_min(shape->reduced.sizes[0] - at % shape->reduced.sizes[0], end - at);
    kernels_of(call)->reduce_scan(scan);
  }
}

static void run_tasks(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const tenon_call *call = argument;
  const reduce_plan *plan = call->step->state;
  block_winners room;
  for (int64_t task = begin; task < end; task++) {
    const int64_t part = task / plan->block_count;
    int64_t output = 0;
    reduce_scan scan = start_block(call, task % plan->block_count, &room, &output);
    if (plan->parts == 1) {
      if (scan.attrs->index) scan.positions = (int32_t *)call->outputs[1].data + output;
      scan_part(call, &scan, output, 0);
      finish_block(call, &scan, output);
      continue;
    }
    // In the workspace, a part's winners would be too near those that other threads keep writing.
    scan.winners = room.bytes;
    if (scan.attrs->index) scan.positions = room.positions;
    scan_part(call, &scan, output, part);
    memcpy(part_winners(call, part, output), room.bytes,
           scan.outputs * tenon_dtype_size(scan.dtype));
    if (scan.attrs->index)
      memcpy(part_positions(call, part, output), room.positions, scan.outputs * sizeof(int32_t));
  }
}

static void merge_parts(const tenon_call *call, int64_t index) {
  const reduce_plan *plan = call->step->state;
  block_winners room;
  int32_t *parts = room.positions;
  int64_t output = 0;
  reduce_scan scan = start_block(call, index, &room, &output);
  scan.x = part_winners(call, 0, output);
  scan.end = part_winners(call, plan->parts - 1, plan->shape.kept.total);
  scan.stride = plan->part_stride * tenon_dtype_size(scan.dtype);
  scan.length = plan->parts;
  if (scan.attrs->index) scan.positions = parts;
  kernels_of(call)->reduce_scan(&scan);
  finish_block(call, &scan, output);
  for (int64_t i = 0; scan.attrs->index && i < scan.outputs; i++) {
    const int64_t position =
        parts[i] * plan->part_length + *part_positions(call, parts[i], output + i);
    if (call->step->node->outputs[1]->type.dtype == TENON_I64) {
      ((int64_t *)call->outputs[1].data)[output + i] = position;
    } else {
      ((int32_t *)call->outputs[1].data)[output + i] = (int32_t)position;
    }
  }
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
