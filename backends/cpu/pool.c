// max_pool2d and its gradient. Threads share out the pixels of the result.
#include <stdatomic.h>
#include <stdlib.h>

#include "cpu.h"

typedef struct pool_job {
  const tenon_call *call;
  pool_row row;  // what all rows share
  _Atomic int64_t *used;
} pool_job;

static void run_pixels(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const pool_job *job = argument;
  const int64_t *shape = job->call->step->node->outputs[0]->type.shape;
  const window_run *runs = job->call->step->state;
  pool_row row = job->row;
  int64_t used = 0;
  for (; begin < end; begin += row.end - row.begin) {
    row.image = begin / shape[2] / shape[1];
    row.row = begin / shape[2] % shape[1];
    row.begin = begin % shape[2];
    row.end = tenon_min(shape[2], row.begin + end - begin);
    if (runs != NULL) row.down = runs[row.row];
    used += kernels_of(job->call)->pool_row(&row);
  }
  *job->used += used;
}

// Returns how many indices the gradient used.
static int64_t run_rows(const tenon_call *call, pool_row row, const tenon_tensor *index) {
  const tenon_tensor *result = call->step->node->outputs[0];
  _Atomic int64_t used = 0;
  row.attrs = call->step->node->attrs;
  row.dtype = result->type.dtype;
  row.is_wide = index->type.dtype == TENON_I64;
  row.y_shape = index->type.shape;
  row.from = call->inputs[0].data;
  row.to = call->outputs[0].data;
  const double taps =
      (double)index->elements * (double)row.attrs->kernel[0] * (double)row.attrs->kernel[1];
  cpu_for_ranges(call->step->host, result->elements / result->type.shape[3], 1,
                 taps / 4 + cpu_memory_cycles(result->bytes), run_pixels,
                 &(pool_job){call, row, &used});
  return used;
}

static tenon_status run_pool(const tenon_call *call) {
  const tenon_node *node = call->step->node;
  run_rows(call, (pool_row){.x_shape = node->inputs[0]->type.shape, .index = call->outputs[1].data},
           node->outputs[1]);
  return TENON_OK;
}

static tenon_status prepare_gradient(tenon_step *step) {
  const tenon_pool_attrs *attrs = step->node->attrs;
  step->state = malloc((attrs->input[1] + attrs->input[2]) * sizeof(window_run));
  if (step->state == NULL) return step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  list_windows(step->node, step->state);
  return TENON_OK;
}

static bool is_in_window(const tenon_node *node, int64_t output, int64_t index) {
  const tenon_pool_attrs *attrs = node->attrs;
  const int64_t *x = attrs->input;
  const int64_t *y = node->inputs[0]->type.shape;
  bool inside = index >= 0 && index % x[3] == output % x[3];
  index /= x[3];
  output /= x[3];
  for (int32_t axis = 1; axis >= 0; index /= x[axis + 1], output /= y[axis + 1], axis--) {
    const int64_t reach =
        index % x[axis + 1] - (output % y[axis + 1] * attrs->stride[axis] - attrs->pad[axis]);
    inside &= reach >= 0 && reach % attrs->dilation[axis] == 0 &&
              reach / attrs->dilation[axis] < attrs->kernel[axis];
  }
  return inside && index == output;
}

// Each valid index is used exactly once, so a count tells whether to look for a bad one.
static tenon_status run_gradient(const tenon_call *call) {
  const tenon_node *node = call->step->node;
  const tenon_pool_attrs *attrs = node->attrs;
  const tenon_tensor *index = node->inputs[1];
  const pool_row row = {.x_shape = attrs->input,
                        .index = call->inputs[1].data,
                        .columns = (const window_run *)call->step->state + attrs->input[1],
                        .steps = {window_step(attrs, 0), window_step(attrs, 1)}};
  if (run_rows(call, row, index) == index->elements) return TENON_OK;
  for (int64_t i = 0; i < index->elements; i++) {
    const int64_t value = index->type.dtype == TENON_I64 ? ((const int64_t *)row.index)[i]
                                                         : ((const int32_t *)row.index)[i];
    if (!is_in_window(node, i, value))
      return call->step->host->reject(node, TENON_FAULT_WINDOW, i, value);
  }
  return TENON_OK;
}

const tenon_kernel cpu_max_pool2d = {.op = "max_pool2d", .dtypes = POOL_DTYPES, .run = run_pool};
const tenon_kernel cpu_max_pool2d_grad = {.op = "max_pool2d_grad",
                                          .dtypes = POOL_DTYPES,
                                          .prepare = prepare_gradient,
                                          .release = cpu_release,
                                          .run = run_gradient};
