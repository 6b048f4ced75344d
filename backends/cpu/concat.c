// concat. The result is rows of bytes, of which each input has some columns. It is cut into tiles
// that stay in the cache while one input after another fills its columns.
#include <stdlib.h>

#include "streaming.h"

enum {
  TILE_BYTES = 32 << 10,
  RUN_BYTES = 4096,   // of an input, which the prefetchers can follow
  SHORT_BYTES = 512,  // the same for the result
};

typedef struct concat_plan {
  int64_t rows, tile_rows, tile_width, tiles_across;
  bool streams;
  int64_t starts[];  // each input's first column, then the width of a row
} concat_plan;

static tenon_status prepare(tenon_step *step) {
  const tenon_node *node = step->node;
  concat_plan *plan = malloc(sizeof *plan + (node->input_count + 1) * sizeof(int64_t));
  if (plan == nullptr) return step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  step->state = plan;
  plan->rows = 1;
  for (int64_t axis = 0; axis < ((const tenon_concat_attrs *)node->attrs)->axis; axis++) {
    plan->rows *= node->outputs[0]->type.shape[axis];
  }
  plan->starts[0] = 0;
  for (int32_t i = 0; i < node->input_count; i++)
    plan->starts[i + 1] = plan->starts[i] + node->inputs[i]->bytes / plan->rows;
  const int64_t width = plan->starts[node->input_count];
  const int64_t rows = tenon_min(tenon_ceil_div((int64_t)RUN_BYTES * node->input_count, width),
                                 TILE_BYTES / SHORT_BYTES);
  // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): no step has an empty result.
  plan->tile_rows = tenon_min(tenon_max(rows, TILE_BYTES / width), plan->rows);
  plan->tile_width = tenon_round_up(tenon_ceil_div(TILE_BYTES, plan->tile_rows), 64);
  // Short stores far apart are slower past the caches than through them.
  plan->streams = width / node->input_count >= SHORT_BYTES && outgrows_caches(step);
  plan->tiles_across = tenon_ceil_div(width, plan->tile_width);
  return TENON_OK;
}

// The last input that starts at or before a column.
static int32_t input_at(const concat_plan *plan, int32_t count, int64_t column) {
  int32_t low = 0;
  while (count - low > 1) {
    const int32_t middle = low + (count - low) / 2;
    *(plan->starts[middle] <= column ? &low : &count) = middle;
  }
  return low;
}

static void copy_tile(const tenon_call *call, int64_t top, int64_t left) {
  const tenon_node *node = call->step->node;
  const concat_plan *plan = call->step->state;
  const int64_t width = plan->starts[node->input_count];
  const int64_t right = tenon_min(left + plan->tile_width, width);
  row_copy copy = {.to = (char *)call->outputs[0].data + top * width + left,
                   .to_stride = width,
                   .rows = tenon_min(plan->tile_rows, plan->rows - top),
                   .streams = plan->streams};
  for (int32_t i = input_at(plan, node->input_count, left); left < right;
       left += copy.bytes, copy.to += copy.bytes, i++) {
    copy.bytes = tenon_min(plan->starts[i + 1], right) - left;
    if (copy.bytes == 0) continue;
    copy.from_stride = plan->starts[i + 1] - plan->starts[i];
    copy.from =
        (const char *)call->inputs[i].data + top * copy.from_stride + left - plan->starts[i];
    const tenon_scaling *scaling = &node->scaling;
    if (scaling->count == 0 ||
        (scaling->multipliers[i] == 1 &&
         node->inputs[i]->type.quantization.zero_point == scaling->zero_point)) {
      kernels_of(call)->copy_rows(&copy);
    } else {
      kernels_of(call)->rescale_rows(&copy, &node->inputs[i]->type, scaling->multipliers[i],
                                     scaling);
    }
  }
}

static void copy_tiles(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const tenon_call *call = argument;
  const concat_plan *plan = call->step->state;
  for (int64_t tile = begin; tile < end; tile++) {
    copy_tile(call, tile / plan->tiles_across * plan->tile_rows,
              tile % plan->tiles_across * plan->tile_width);
  }
  if (plan->streams) kernels_of(call)->finish_copies();
}

static tenon_status run(const tenon_call *call) {
  const concat_plan *plan = call->step->state;
  const tenon_node *node = call->step->node;
  const double cycles =
      cpu_memory_cycles(node->outputs[0]->bytes) * (node->scaling.count > 0 ? 6 : 1.5);
  cpu_for_ranges(call->step->host, tenon_ceil_div(plan->rows, plan->tile_rows) * plan->tiles_across,
                 1, cycles, copy_tiles, call);
  return TENON_OK;
}

const tenon_kernel cpu_concat = {.op = "concat",
                                 .dtypes = TENON_DTYPES_ALL,
                                 .prepare = prepare,
                                 .release = cpu_release,
                                 .run = run};
