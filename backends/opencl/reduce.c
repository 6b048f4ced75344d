#include <string.h>

#include "common/reduce_shape.h"
#include "operators.h"

extern const char source_reduce_cl[];

enum { BATCH = 8, ITEMS_PER_UNIT = 2048 };

static bool blends(const tenon_reduce_attrs *attrs) {
  return attrs->alpha != 1 || attrs->beta != 0;
}

static const char *refuse(const tenon_step *step) {
  const bool needs_f64 = step->node->inputs[0]->type.dtype == TENON_F64 && blends(step->node->attrs);
  return needs_f64 && !((const device *)step->instance)->has_f64 ? "the device has no f64" : NULL;
}

static reduce_axes_params axes_params(const reduce_axes *axes) {
  reduce_axes_params params = {.count = axes->count};
  memcpy(params.sizes, axes->sizes, sizeof params.sizes);
  memcpy(params.strides, axes->strides, sizeof params.strides);
  return params;
}

// In the bits of the type that the kernel multiplies in.
static int64_t factor_bits(double factor, tenon_dtype dtype) {
  int64_t bits = 0;
  memcpy(&bits, dtype == TENON_F64 ? (const void *)&factor : &(float){(float)factor}, dtype == TENON_F64 ? 8 : 4);
  return bits;
}

// Enough lanes for each output to fill the device, but few enough for each to have a batch of loads.
// Along rows, neighbouring lanes read neighbouring elements, so there are more.
static void share_out(const device *on, int64_t group_size, bool may_split, reduce_params *p) {
  const int64_t wanted = tenon_max(on->compute_units * ITEMS_PER_UNIT / p->outputs, p->is_along_rows ? 32 : 1);
  int64_t width = 1;
  while (!p->is_along_rows && width < tenon_min(p->kept.sizes[0], 16)) width *= 2;
  p->lane_bits = 0;
  while (width << (p->lane_bits + 1) <= group_size && 2 << p->lane_bits <= wanted && BATCH << (p->lane_bits + 1) <= p->length) p->lane_bits++;
  // A second launch costs as much as several batches.
  const int64_t batches = p->length / (BATCH << p->lane_bits);
  const int64_t parts = may_split && batches > 8 ? tenon_max(tenon_min(wanted >> p->lane_bits, batches / 2), 1) : 1;
  p->part_length = tenon_round_up(tenon_ceil_div(p->length, parts), BATCH << p->lane_bits);
  p->parts = tenon_ceil_div(p->length, p->part_length);
}

static tenon_status plan_pass(tenon_step *step, launch *pass, const reduce_params *p, bool several_runs) {
  pass->groups = tenon_ceil_div(p->outputs, pass->group_size >> p->lane_bits) * p->parts;
  pass->program.options[0] = '\0';
  add_common_options(pass, step->node, step->node->inputs[0]->type.dtype, 0);
  add_options(pass, " -DBATCH=%d -DSEVERAL_RUNS=%d", BATCH, several_runs);
  return plan_launch(step, pass, p, sizeof *p);
}

static tenon_status prepare(tenon_step *step) {
  const tenon_node *node = step->node;
  const tenon_reduce_attrs *attrs = node->attrs;
  const tenon_dtype dtype = node->inputs[0]->type.dtype;
  const reduce_shape shape = simplify_reduction(node);
  const bool several_runs = shape.reduced.count > 1;
  reduce_params p = {.kept = axes_params(&shape.kept),
                     .reduced = axes_params(&shape.reduced),
                     .outputs = shape.kept.total,
                     .length = shape.reduced.total,
                     .infinity = infinity_bits(dtype),
                     .alpha = factor_bits(attrs->alpha, dtype),
                     .beta = factor_bits(attrs->beta, dtype),
                     .is_along_rows = shape.is_along_rows,
                     .fn = attrs->fn,
                     .skips_nan = attrs->nan == TENON_NAN_SKIP,
                     .blends = blends(attrs),
                     .reads_old = attrs->beta != 0,
                     .index_size = attrs->index ? tenon_dtype_size(node->outputs[1]->type.dtype) : 0};
  launch pass = {.program.sources = {source_reduce_cl},
                 .kernel = "reduce",
                 .group_size = usual_group_size(step->instance),
                 .operands = {{OPERAND_INPUT, 0}, {OPERAND_WORKSPACE, 0}, {OPERAND_OUTPUT, 0}, {OPERAND_OUTPUT, 1}}};
  share_out(step->instance, pass.group_size, true, &p);
  if (p.parts == 1) return plan_pass(step, &pass, &p, several_runs);

  // The workspace is [output][part]: first all positions, then all winners.
  const operand winners = {OPERAND_WORKSPACE, 8 * p.outputs * p.parts};
  step->workspace_bytes = 2 * winners.index;
  launch first = pass;
  reduce_params partial = p;
  first.operands[2] = winners;
  first.operands[3] = first.operands[1];
  partial.index_size = 8;
  TENON_TRY(plan_pass(step, &first, &partial, several_runs));
  pass.operands[0] = winners;
  p.kept = (reduce_axes_params){{p.outputs}, {p.parts}, 1};
  p.reduced = (reduce_axes_params){{p.parts}, {1}, 1};
  p.length = p.parts;
  p.is_along_rows = p.has_positions = true;
  share_out(step->instance, pass.group_size, false, &p);
  return plan_pass(step, &pass, &p, several_runs);
}

const tenon_kernel opencl_reduce = {.name = "standard", .op = "reduce", .dtypes = REDUCE_DTYPES,
                                    .features = TENON_FEATURE_OLD_OUTPUT, .refuse = refuse, .prepare = prepare};
