// sum, avg_pool2d, softmax and layer_norm.
#include "common/reduce_shape.h"
#include "common/walk.h"
#include "operators.h"

static const unsigned char sums_cl[] = {
#embed "kernels/sums.cl"
    , 0};

// Its operands are the first input and the result.
static launch start_launch(const tenon_step *step, const char *kernel, int64_t largest) {
  launch pass = {.program.sources = {sums_cl},
                 .kernel = kernel,
                 .group_size = usual_group_size(step->instance),
                 .operands = {{OPERAND_INPUT, 0}, {OPERAND_OUTPUT, 0}}};
  add_common_options(&pass, step->node, step->node->inputs[0]->type.dtype, largest);
  return pass;
}

// Enough work-items to keep the device busy.
static int64_t wanted_items(const device *on) {
  return on->compute_units * 1024;
}

// The size of a team that has `loads` to share. Along rows, a few members read a whole line of the
// cache together; across them, a few teams do.
static int32_t choose_lanes(const device *on, int64_t teams, int64_t loads, bool is_along_rows) {
  const int64_t most = usual_group_size(on) / (is_along_rows ? 1 : tenon_min(teams, 8));
  int32_t lanes = 1;
  while (INT64_C(2) * lanes <= tenon_min(most, loads) &&
         (teams * lanes < wanted_items(on) ||
          (is_along_rows && (lanes < 8 || loads > INT64_C(4) * lanes))))
    lanes *= 2;
  return lanes;
}

static sum_axes describe_axes(const reduce_axes *axes, bool is_innermost) {
  sum_axes made = {.total = 1, .count = axes->count};
  for (int32_t i = 0; i < axes->count; i++) {
    const int64_t step = i == 0 && is_innermost ? 4 : 1;
    made.sizes[i] = make_divisor(tenon_ceil_div(axes->sizes[i], step));
    made.strides[i] = axes->strides[i] * step;
    made.total *= tenon_ceil_div(axes->sizes[i], step);
  }
  return made;
}

static tenon_status prepare_sum(tenon_step *step) {
  const device *on = step->instance;
  const tenon_node *node = step->node;
  const reduce_shape shape = simplify_reduction(node);
  sum_params params = {
      .kept = describe_axes(&shape.kept, !shape.is_along_rows),
      .reduced = describe_axes(&shape.reduced, shape.is_along_rows),
      .width = (shape.is_along_rows ? shape.reduced : shape.kept).sizes[0],
      .results = shape.kept.total,
      .divisor = ((const tenon_sum_attrs *)node->attrs)->mean ? (float)shape.reduced.total : 1,
      .is_along_rows = shape.is_along_rows};
  const int64_t teams = params.kept.total;
  params.lanes = choose_lanes(on, teams, params.reduced.total, shape.is_along_rows);
  // A second launch pays only where each member would have many loads.
  int64_t parts = 1;
  while (teams * params.lanes * parts < wanted_items(on) &&
         params.reduced.total / (params.lanes * parts) >= (parts > 1 ? 16 : 64))
    parts *= 2;
  params.parts = make_divisor(parts);
  params.part_length = tenon_ceil_div(params.reduced.total, parts);
  launch pass = start_launch(step, "sum", 0);
  pass.operands[2] = (operand){OPERAND_WORKSPACE, 0};
  pass.groups = parts * tenon_ceil_div(teams * params.lanes, pass.group_size);
  if (parts == 1) return plan_launch(step, &pass, &params, sizeof params);

  step->workspace_bytes =
      parts * params.results * tenon_max(tenon_dtype_size(node->inputs[0]->type.dtype), 4);
  TENON_TRY(plan_launch(step, &pass, &params, sizeof params));
  params.lanes = choose_lanes(on, params.results, parts, false);
  pass.kernel = "add_parts";
  pass.groups = tenon_ceil_div(params.results * params.lanes, pass.group_size);
  return plan_launch(step, &pass, &params, sizeof params);
}

static tenon_status prepare_average(tenon_step *step) {
  const tenon_avg_pool2d_attrs *attrs = step->node->attrs;
  const int64_t *x = step->node->inputs[0]->type.shape;
  const int64_t *y = step->node->outputs[0]->type.shape;
  average_params params = {.items = y[0] * y[1] * y[2] * tenon_ceil_div(y[3], 4),
                           .channels = y[3],
                           .quads = make_divisor(tenon_ceil_div(y[3], 4)),
                           .count_pad = attrs->count_pad};
  memcpy(params.pad, attrs->pad, sizeof params.pad);
  int64_t largest = 0;
  for (int32_t axis = 0; axis < 2; axis++) {
    params.size[axis] = x[axis + 1];
    params.taps[axis] = attrs->kernel[axis];
    params.stride[axis] = attrs->stride[axis];
    params.out_size[axis] = make_divisor(y[axis + 1]);
    params.dilation[axis] = make_divisor(attrs->dilation[axis]);
    largest += x[axis + 1] + attrs->pad[axis] + attrs->pad[axis + 2] + attrs->overhang[axis] +
               attrs->dilation[axis];
  }
  launch pass = start_launch(step, "average", largest);
  pass.groups = tenon_ceil_div(params.items, pass.group_size);
  return plan_launch(step, &pass, &params, sizeof params);
}

// `params` has its length and stride.
static tenon_status plan_lines(tenon_step *step, launch *pass, line_params *params) {
  params->lines = step->node->outputs[0]->elements / params->length;
  // These kernels hold their lines in registers, so half as many work-items fill the device.
  params->lanes = choose_lanes(step->instance, 2 * params->lines, tenon_ceil_div(params->length, 4),
                               params->stride.value == 1);
  pass->groups = tenon_ceil_div(params->lines * params->lanes, pass->group_size);
  return plan_launch(step, pass, params, sizeof *params);
}

static tenon_status prepare_softmax(tenon_step *step) {
  const tenon_softmax_attrs *attrs = step->node->attrs;
  const tenon_type *x = &step->node->inputs[0]->type;
  launch pass = start_launch(step, "softmax", 0);
  return plan_lines(step, &pass,
                    &(line_params){.length = x->shape[attrs->axis],
                                   .stride = make_divisor(axis_stride(x, attrs->axis)),
                                   .takes_log = attrs->log});
}

static tenon_status prepare_layer_norm(tenon_step *step) {
  const tenon_layer_norm_attrs *attrs = step->node->attrs;
  const tenon_tensor *const *inputs = step->node->inputs;
  launch pass = start_launch(step, "layer_norm", 0);
  pass.operands[2] = (operand){OPERAND_INPUT, 1};
  pass.operands[3] = (operand){OPERAND_INPUT, 2};
  return plan_lines(step, &pass,
                    &(line_params){.length = axis_stride(&inputs[0]->type, attrs->axis - 1),
                                   .stride = make_divisor(1),
                                   .epsilon = (float)attrs->epsilon,
                                   .has_scale = inputs[1] != nullptr,
                                   .has_bias = inputs[2] != nullptr});
}

const tenon_kernel opencl_avg_pool2d = {.name = "standard",
                                        .op = "avg_pool2d",
                                        .dtypes = OPENCL_REAL_DTYPES,
                                        .prepare = prepare_average};
const tenon_kernel opencl_layer_norm = {.name = "standard",
                                        .op = "layer_norm",
                                        .dtypes = OPENCL_REAL_DTYPES,
                                        .prepare = prepare_layer_norm};
const tenon_kernel opencl_softmax = {
    .name = "standard", .op = "softmax", .dtypes = OPENCL_REAL_DTYPES, .prepare = prepare_softmax};
const tenon_kernel opencl_sum = {.name = "standard",
                                 .op = "sum",
                                 .dtypes = OPENCL_REAL_DTYPES | INTEGER_DTYPES,
                                 .prepare = prepare_sum};
