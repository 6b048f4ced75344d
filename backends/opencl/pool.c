// max_pool2d and its gradient.
#include <stdlib.h>

#include "common/pool_windows.h"
#include "operators.h"

static const unsigned char pool_cl[] = {
#embed "kernels/pool.cl"
    , 0};

// Neighbouring pixels share windows, unless there is dilation.
static int64_t block_size(const tenon_pool_attrs *attrs) {
  return attrs->dilation[0] == 1 && attrs->dilation[1] == 1 ? 2 : 1;
}

// Turns the runs of `size` pixels into those of their blocks, and returns the end of these.
static window_run *merge_runs(const window_run *from, int64_t size, int64_t block, window_run *to) {
  for (int64_t i = 0; i < size; i += block) {
    const window_run first = from[i];
    const window_run last = from[tenon_min(i + block, size) - 1];
    if (first.count == 0 || last.count == 0) {
      *to++ = first.count > 0 ? first : last;
    } else {
      *to++ = (window_run){first.first, last.first + last.count - first.first};
    }
  }
  return to;
}

// `pass` has its kernel and operands. In a gradient, `span` is 2 if a block can have several
// windows along an axis, and else 1.
static tenon_status plan_pool(tenon_step *step, launch *pass, const int64_t *x,
                              const tenon_type *index, int32_t span) {
  const tenon_pool_attrs *attrs = step->node->attrs;
  pool_params params = {.images = x[0],
                        .channels = make_divisor(x[3]),
                        .quads = make_divisor(tenon_ceil_div(x[3], 4))};
  const int64_t block = block_size(attrs);
  int64_t largest = 0;
  for (int32_t axis = 0; axis < 2; axis++) {
    params.size[axis] = make_divisor(x[axis + 1]);
    params.out_size[axis] = make_divisor(index->shape[axis + 1]);
    params.blocks[axis] = make_divisor(tenon_ceil_div(x[axis + 1], block));
    params.taps[axis] = attrs->kernel[axis];
    params.stride[axis] = attrs->stride[axis];
    params.pad[axis] = attrs->pad[axis];
    params.dilation[axis] = attrs->dilation[axis];
    params.steps[axis] = window_step(attrs, axis);
    // Where a step leaves the image, a window has only one real tap.
    params.tap_steps[axis] =
        make_divisor(tenon_min(attrs->dilation[axis], x[axis + 1]) * (axis == 0 ? x[2] : 1) * x[3]);
    largest += x[axis + 1] + attrs->pad[axis] + attrs->pad[axis + 2] + attrs->dilation[axis];
  }
  pass->program.sources[0] = pool_cl;
  pass->group_size = tenon_min(usual_group_size(step->instance), span > 0 ? 128 : 256);
  const int64_t blocks = span > 0 ? params.blocks[0].value * params.blocks[1].value : 0;
  const int64_t items = params.quads.value * tenon_max(index->shape[1] * index->shape[2], blocks);
  pass->groups = tenon_ceil_div(x[0] * items, pass->group_size);
  add_common_options(pass, step->node, step->node->inputs[0]->type.dtype, largest);
  add_options(pass, " -DSTORED=%s -DBLOCK=%d -DSPAN=%d", index->dtype == TENON_I64 ? "long" : "int",
              (int)block, span > 1 ? 2 : 1);
  return plan_launch(step, pass, &params, sizeof params);
}

static tenon_status prepare_pool(tenon_step *step) {
  launch pass = {.kernel = "max_pool",
                 .operands = {{OPERAND_INPUT, 0}, {OPERAND_OUTPUT, 0}, {OPERAND_OUTPUT, 1}}};
  return plan_pool(step, &pass, step->node->inputs[0]->type.shape, &step->node->outputs[1]->type,
                   0);
}

static tenon_status prepare_gradient(tenon_step *step) {
  const int64_t *x = step->node->outputs[0]->type.shape;
  const int64_t bytes = (x[1] + x[2]) * (int64_t)sizeof(window_run);
  window_run *runs = malloc(bytes);
  if (runs == nullptr) return step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  list_windows(step->node, runs);
  const int64_t block = block_size(step->node->attrs);
  const window_run *end = merge_runs(runs + x[1], x[2], block, merge_runs(runs, x[1], block, runs));
  const tenon_status status = plan_copied_table(step, runs, (end - runs) * (int64_t)sizeof *runs);
  int32_t span = 1;
  for (const window_run *each = runs; each < end; each++) span = each->count > 1 ? 2 : span;
  free(runs);
  TENON_TRY(status);
  launch pass = {.kernel = "max_pool_grad",
                 .operands = {{OPERAND_INPUT, 0},
                              {OPERAND_INPUT, 1},
                              {OPERAND_COPIED_TABLE},
                              {OPERAND_OUTPUT, 0},
                              {OPERAND_FAULT}}};
  return plan_pool(step, &pass, x, &step->node->inputs[1]->type, span);
}

const tenon_kernel opencl_max_pool2d = {
    .name = "standard", .op = "max_pool2d", .dtypes = POOL_DTYPES, .prepare = prepare_pool};
const tenon_kernel opencl_max_pool2d_grad = {.name = "standard",
                                             .op = "max_pool2d_grad",
                                             .dtypes = POOL_DTYPES,
                                             .prepare = prepare_gradient};
