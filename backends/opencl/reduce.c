#include <string.h>

#include "common/reduce_shape.h"
#include "operators.h"

static const unsigned char reduce_cl[] = {
#embed "kernels/reduce.cl"
    , 0};

enum { BATCH = 4 };

// How the work is shared out.
typedef struct division {
  int64_t group_size, lanes, parts;
} division;

// What that is for.
typedef struct workload {
  const reduce_params *p;
  bool is_along_rows;
  int64_t unit, unit_bytes;
  bool joins_by_max;
} workload;

static_assert(3 * REDUCE_MAXIMA <= COUNTERS);

static bool blends(const tenon_reduce_attrs *attrs) {
  return attrs->alpha != 1 || attrs->beta != 0;
}

static const char *refuse(const tenon_step *step) {
  const bool needs_f64 =
      step->node->inputs[0]->type.dtype == TENON_F64 && blends(step->node->attrs);
  return needs_f64 && !((const device *)step->instance)->has_f64 ? "the device has no f64"
                                                                 : nullptr;
}

// Counts the innermost axis, and so all other strides, in units of several elements.
static reduce_axes_params axes_params(const reduce_axes *axes, bool is_innermost, int64_t unit) {
  reduce_axes_params params = {.count = axes->count};
  for (int32_t i = 0; i < axes->count; i++) {
    const bool is_split = is_innermost && i == 0;
    params.sizes[i] = make_divisor(axes->sizes[i] / (is_split ? unit : 1));
    params.strides[i] = axes->strides[i] / (is_split ? 1 : unit);
  }
  return params;
}

// In the bits of the type that the kernel multiplies in.
static int64_t factor_bits(double factor, tenon_dtype dtype) {
  int64_t bits = 0;
  memcpy(&bits, dtype == TENON_F64 ? (const void *)&factor : &(float){(float)factor},
         dtype == TENON_F64 ? 8 : 4);
  return bits;
}

static int64_t part_length(const reduce_params *p, division by) {
  return tenon_round_up(tenon_ceil_div(p->length, by.parts), by.lanes);
}

// In microseconds, fitted on an H100. A launch waits for one work-item's loads, for a compute
// unit's instructions, or for memory.
static double estimate(const device *on, const workload *work, division by) {
  const reduce_params *p = work->p;
  const int64_t width = by.group_size / by.lanes;
  const int64_t each =
      tenon_ceil_div(tenon_ceil_div(p->outputs, width) * by.parts, on->compute_units);
  const int64_t resident =
      (work->unit_bytes >= 16 ? 1280 : (work->unit_bytes >= 8 ? 1536 : 2048)) / by.group_size;
  const double batches = (double)tenon_ceil_div(part_length(p, by), by.lanes * BATCH);
  const double unit = (double)work->unit;
  const double waiting =
      (double)tenon_ceil_div(each, resident) * (1.08 + batches * (0.19 + 0.01 * unit));
  const int64_t run = work->is_along_rows ? by.lanes : tenon_min(width, p->kept.sizes[0].value);
  const double waste = 1 + 16.7 / (double)(run * work->unit_bytes);
  // Rows that leave most of a sector unused hold up each load too.
  const double per_batch = 2e-4 * fmax(unit, waste);
  const double computing = (double)(each * by.group_size) * (1.2e-3 + batches * per_batch);
  const double bytes = (double)(p->outputs * p->length * work->unit_bytes);
  const double moving = bytes * waste / (bytes < 3e7 ? 7.6e6 : 3.2e6);
  const double joining = work->joins_by_max
                             ? 1.5 + 4e-3 * (double)by.parts
                             : 3.1 + 0.32 * (double)tenon_ceil_div(by.parts, 4 * by.lanes);
  // Large work-groups end less evenly.
  return hypot(hypot(waiting, computing), moving) * (0.98 + 8e-5 * (double)by.group_size) +
         (by.parts > 1 ? joining : 0);
}

static division divide_work(const device *on, const workload *work) {
  const reduce_params *p = work->p;
  // Only there is a kernel known to take as many work-items as the device.
  const int64_t most = on->nvidia_generation == 9 ? 1024 : usual_group_size(on);
  division best = {usual_group_size(on), 1, 1};
  double least = INFINITY;
  for (division by = {usual_group_size(on)}; by.group_size <= most; by.group_size *= 2) {
    for (by.lanes = 1; by.lanes <= tenon_min(by.group_size, p->length); by.lanes *= 2) {
      const int64_t blocks = tenon_ceil_div(p->outputs, by.group_size / by.lanes);
      // One part, and then so many that each compute unit has some work-groups.
      for (int64_t each = 0; each <= tenon_min(2048 / by.group_size, 8); each++) {
        by.parts = tenon_max(each * on->compute_units / blocks, 1);
        by.parts = tenon_ceil_div(p->length, part_length(p, by));
        if (each > 0 && by.parts == 1) continue;
        const double time = estimate(on, work, by);
        if (time < least) best = by;
        least = fmin(least, time);
      }
    }
  }
  return best;
}

// A key and a place must fit 64 bits, of which the counters hold some.
static bool joins_by_max(const tenon_step *step, const reduce_shape *shape) {
  const tenon_tensor *x = step->node->inputs[0];
  return ((const device *)step->instance)->has_counters && x->type.dtype != TENON_F64 &&
         shape->reduced.total <= INT32_MAX && shape->kept.total <= REDUCE_MAXIMA;
}

// Sets the sizes in `p`, and starts a launch from the node's input to its outputs.
static launch start_pass(const tenon_step *step, const reduce_shape *shape, reduce_params *p) {
  const bool along_rows = shape->is_along_rows;
  const int64_t innermost = (along_rows ? &shape->reduced : &shape->kept)->sizes[0];
  const tenon_dtype dtype = step->node->inputs[0]->type.dtype;
  int32_t unit = 1;
  while (unit < 4 && unit * tenon_dtype_size(dtype) < 16 && innermost % (INT64_C(2) * unit) == 0)
    unit *= 2;
  p->kept = axes_params(&shape->kept, !along_rows, unit);
  p->reduced = axes_params(&shape->reduced, along_rows, unit);
  p->outputs = shape->kept.total / (along_rows ? 1 : unit);
  p->length = shape->reduced.total / (along_rows ? unit : 1);
  const workload work = {p, along_rows, unit, (int64_t)unit * tenon_dtype_size(dtype),
                         joins_by_max(step, shape)};
  const division by = divide_work(step->instance, &work);
  while (INT64_C(1) << p->lane_bits < by.lanes) p->lane_bits++;
  p->part_length = part_length(p, by);
  p->parts = make_divisor(tenon_ceil_div(p->length, p->part_length));
  launch pass = {.program.sources = {reduce_cl},
                 .kernel = "reduce",
                 .group_size = by.group_size,
                 .operands = {{OPERAND_INPUT, 0},
                              {OPERAND_OUTPUT, 0},
                              {OPERAND_OUTPUT, 1},
                              {OPERAND_WORKSPACE, 0},
                              {OPERAND_NONE}}};
  pass.groups = tenon_ceil_div(p->outputs, pass.group_size >> p->lane_bits) * p->parts.value;
  add_common_options(&pass, step->node, dtype, 0);
  add_options(&pass, " -DBATCH=%d -DUNIT=%d -DALONG_ROWS=%d -DSEVERAL_RUNS=%d -DHAS_COUNTERS=%d",
              BATCH, unit, along_rows, shape->reduced.count > 1,
              ((const device *)step->instance)->has_counters);
  add_options(&pass, " -DITEMS=%d -DBY_FLOATS=%d -DKEEPS_SUBNORMALS=%d", (int)pass.group_size,
              dtype != TENON_F64 && dtype != TENON_I8,
              ((const device *)step->instance)->keeps_subnormals);
  return pass;
}

static tenon_status prepare(tenon_step *step) {
  const tenon_node *node = step->node;
  const tenon_reduce_attrs *attrs = node->attrs;
  const tenon_dtype dtype = node->inputs[0]->type.dtype;
  const reduce_shape shape = simplify_reduction(node);
  reduce_params p = {
      .infinity = infinity_bits(dtype),
      .alpha = factor_bits(attrs->alpha, dtype),
      .beta = factor_bits(attrs->beta, dtype),
      .stages = REDUCE_SCAN | REDUCE_JOIN,
      .fn = attrs->fn,
      .skips_nan = attrs->nan == TENON_NAN_SKIP,
      .blends = blends(attrs),
      .reads_old = attrs->beta != 0,
      .index_size = attrs->index ? tenon_dtype_size(node->outputs[1]->type.dtype) : 0};
  launch pass = start_pass(step, &shape, &p);
  if (p.parts.value == 1) return plan_launch(step, &pass, &p, sizeof p);

  if (joins_by_max(step, &shape)) {
    p.stages = REDUCE_SCAN | REDUCE_JOIN_BY_MAX;
    pass.operands[4].kind = OPERAND_COUNTERS;
    return plan_launch(step, &pass, &p, sizeof p);
  }
  step->workspace_bytes = 16 * shape.kept.total * p.parts.value;
  const int64_t blocks = pass.groups / p.parts.value;
  if (((const device *)step->instance)->has_counters && blocks <= COUNTERS) {
    pass.operands[4].kind = OPERAND_COUNTERS;
    return plan_launch(step, &pass, &p, sizeof p);
  }
  p.stages = REDUCE_SCAN;
  TENON_TRY(plan_launch(step, &pass, &p, sizeof p));
  p.stages = REDUCE_JOIN;
  pass.groups = blocks;
  return plan_launch(step, &pass, &p, sizeof p);
}

const tenon_kernel opencl_reduce = {.name = "standard",
                                    .op = "reduce",
                                    .dtypes = REDUCE_DTYPES,
                                    .features = TENON_FEATURE_OLD_OUTPUT,
                                    .refuse = refuse,
                                    .prepare = prepare};
