#include <string.h>

#include "common/reduce_shape.h"
#include "operators.h"

extern const char source_reduce_cl[];

enum { BATCH = 4, ITEMS_PER_UNIT = 1024 };

static bool blends(const tenon_reduce_attrs *attrs) {
  return attrs->alpha != 1 || attrs->beta != 0;
}

static const char *refuse(const tenon_step *step) {
  const bool needs_f64 =
      step->node->inputs[0]->type.dtype == TENON_F64 && blends(step->node->attrs);
  return needs_f64 && !((const device *)step->instance)->has_f64 ? "the device has no f64" : NULL;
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

// Enough lanes for each output to fill the device, but few enough for each to have a batch of
// loads. Along rows, neighbouring lanes read neighbouring elements, so there are at least a few.
static void share_out(const device *on, bool is_along_rows, reduce_params *p) {
  const int64_t wanted =
      tenon_max(on->compute_units * ITEMS_PER_UNIT / p->outputs, is_along_rows ? 8 : 1);
  int64_t width = 1;
  while (!is_along_rows && width < tenon_min(p->kept.sizes[0].value, 8)) width *= 2;
  int64_t lanes = 1;
  for (p->lane_bits = 0; 2 * lanes * width <= usual_group_size(on) && 2 * lanes <= wanted &&
                         2 * lanes * BATCH <= p->length;
       lanes *= 2)
    p->lane_bits++;
  // Joining parts costs as much as several batches.
  const int64_t batches = p->length / (BATCH * lanes);
  const int64_t parts = batches > 6 ? tenon_max(tenon_min(wanted / lanes, batches / 2), 1) : 1;
  p->part_length = tenon_round_up(tenon_ceil_div(p->length, parts), BATCH * lanes);
  p->parts = make_divisor(tenon_ceil_div(p->length, p->part_length));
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
  share_out(step->instance, along_rows, p);
  launch pass = {.program.sources = {source_reduce_cl},
                 .kernel = "reduce",
                 .group_size = usual_group_size(step->instance),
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
