// sum, avg_pool2d, softmax and layer_norm.
#include "cpu.h"

// Few long sums are cut into parts, whose f32 results go to the workspace. The cut depends only on
// the shape, so the count of threads does not change the bits.
typedef struct sum_plan {
  reduce_shape shape;
  int64_t parts;
} sum_plan;

static tenon_status prepare_sum(tenon_step *step) {
  enum { MOST_PARTS = 64, LEAST_ELEMENTS = 16384, LEAST_TERMS = 64 };
  const tenon_tensor *x = step->node->inputs[0];
  sum_plan plan = {simplify_reduction(step->node), 1};
  const int64_t outputs = plan.shape.kept.total;
  if (tenon_dtype_in(x->type.dtype, CPU_REAL_DTYPES)) {
    plan.parts = tenon_min(x->elements / LEAST_ELEMENTS, plan.shape.reduced.total / LEAST_TERMS);
    plan.parts = tenon_max(
        tenon_min(
            plan.parts,
            MOST_PARTS / (plan.shape.is_along_rows ? outputs : tenon_ceil_div(outputs, 1024))),
        1);
  }
  if (plan.parts > 1) step->workspace_bytes = plan.parts * outputs * (int64_t)sizeof(float);
  return cpu_keep_state(step, &plan, sizeof plan);
}

static sum_job whole_sum(const tenon_call *call) {
  const reduce_shape *shape = &((const sum_plan *)call->step->state)->shape;
  const tenon_dtype dtype = call->step->node->inputs[0]->type.dtype;
  const bool is_mean = ((const tenon_sum_attrs *)call->step->node->attrs)->mean;
  return (sum_job){shape,
                   dtype,
                   dtype,
                   call->inputs[0].data,
                   call->outputs[0].data,
                   0,
                   shape->reduced.total,
                   is_mean ? (float)shape->reduced.total : 1};
}

static void sum_range(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const tenon_call *call = argument;
  const sum_job job = whole_sum(call);
  if (tenon_dtype_in(job.from, INTEGER_DTYPES)) {
    kernels_of(call)->sum_integers(&job, begin, end);
  } else {
    kernels_of(call)->sum_reals(&job, begin, end);
  }
}

static void sum_parts(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const tenon_call *call = argument;
  const sum_plan *plan = call->step->state;
  const int64_t terms = plan->shape.reduced.total;
  for (int64_t part = begin; part < end; part++) {
    sum_job job = whole_sum(call);
    job.to = TENON_F32;
    job.y = (float *)call->workspace.data + part * plan->shape.kept.total;
    job.first = terms * part / plan->parts;
    job.end = terms * (part + 1) / plan->parts;
    job.divisor = 1;
    kernels_of(call)->sum_reals(&job, 0, plan->shape.kept.total);
  }
}

static tenon_status run_sum(const tenon_call *call) {
  const sum_plan *plan = call->step->state;
  const int64_t outputs = plan->shape.kept.total;
  const double cycles = cpu_memory_cycles(call->step->node->inputs[0]->bytes);
  if (plan->parts == 1) {
    cpu_for_ranges(call->step->host, outputs, plan->shape.is_along_rows ? 1 : 128, cycles,
                   sum_range, call);
    return TENON_OK;
  }
  cpu_for_ranges(call->step->host, plan->parts, 1, cycles, sum_parts, call);
  const reduce_shape parts = {
      {{outputs}, {1}, outputs, 1}, {{plan->parts}, {outputs}, plan->parts, 1}, false};
  sum_job job = whole_sum(call);
  job.shape = &parts;
  job.from = TENON_F32;
  job.x = call->workspace.data;
  job.end = plan->parts;
  kernels_of(call)->sum_reals(&job, 0, outputs);
  return TENON_OK;
}

const tenon_kernel cpu_sum = {.op = "sum",
                              .dtypes = CPU_REAL_DTYPES | INTEGER_DTYPES,
                              .prepare = prepare_sum,
                              .release = cpu_release,
                              .run = run_sum};

typedef struct line_job {
  const tenon_call *call;
  call_range_function *kernel;
} line_job;

static void run_line_range(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const line_job *job = argument;
  job->kernel(job->call, begin, end);
}

// A line has `length` elements of the result, each of which takes `cycles`.
static tenon_status run_lines(const tenon_call *call, call_range_function *kernel, int64_t length,
                              int64_t grain, double cycles) {
  const int64_t elements = call->step->node->outputs[0]->elements;
  cpu_for_ranges(call->step->host, elements / length, grain, (double)elements * cycles,
                 run_line_range, &(line_job){call, kernel});
  return TENON_OK;
}

static tenon_status run_average(const tenon_call *call) {
  const int64_t *kernel = ((const tenon_avg_pool2d_attrs *)call->step->node->attrs)->kernel;
  return run_lines(call, kernels_of(call)->average_pixels,
                   call->step->node->outputs[0]->type.shape[3], 1,
                   0.5 + 0.1 * (double)kernel[0] * (double)kernel[1]);
}

static tenon_status run_softmax(const tenon_call *call) {
  const tenon_type *x = &call->step->node->inputs[0]->type;
  const int64_t axis = ((const tenon_softmax_attrs *)call->step->node->attrs)->axis;
  return run_lines(call, kernels_of(call)->softmax_lines, x->shape[axis],
                   axis_stride(x, axis) > 1 ? 16 : 1, 2);
}

static tenon_status run_layer_norm(const tenon_call *call) {
  const int64_t axis = ((const tenon_layer_norm_attrs *)call->step->node->attrs)->axis;
  return run_lines(call, kernels_of(call)->normalize_rows,
                   axis_stride(&call->step->node->inputs[0]->type, axis - 1), 1, 0.8);
}

const tenon_kernel cpu_avg_pool2d = {
    .op = "avg_pool2d", .dtypes = CPU_REAL_DTYPES, .run = run_average};
const tenon_kernel cpu_layer_norm = {
    .op = "layer_norm", .dtypes = CPU_REAL_DTYPES, .run = run_layer_norm};
const tenon_kernel cpu_softmax = {.op = "softmax", .dtypes = CPU_REAL_DTYPES, .run = run_softmax};
