// gather, and the strided copy under slice, transpose, expand, reshape and pad.
#include "operators.h"
#include "rows.h"

static const unsigned char movement_cl[] = {
#embed "kernels/movement.cl"
    , 0};

// Dtypes of one size share a program.
static tenon_status plan_move(tenon_step *step, launch *pass, int64_t items, const void *params,
                              size_t size) {
  static const tenon_dtype by_size[] = {
      [1] = TENON_U8, [2] = TENON_F16, [4] = TENON_F32, [8] = TENON_I64};
  pass->program.sources[0] = movement_cl;
  pass->group_size = usual_group_size(step->instance);
  pass->groups = tenon_ceil_div(items, pass->group_size);
  add_common_options(pass, step->node,
                     by_size[tenon_dtype_size(step->node->outputs[0]->type.dtype)], 0);
  add_options(pass, " -DGROUP=%d", (int)pass->group_size);
  return plan_launch(step, pass, params, size);
}

static tenon_status prepare_copy(tenon_step *step) {
  const walk over = walk_copy(step->node);
  const bool has_tiles =
      walk_transposes(&over) && tenon_min(over.sizes[0], over.sizes[1]) >= COPY_TILE / 4;
  copy_params params = {cut_rows(&over, has_tiles ? COPY_TILE : 4, has_tiles ? COPY_TILE : 1),
                        over.sizes[1],
                        {over.starts[WALK_FROM], over.starts[WALK_TO]}};
  memcpy(params.from, over.strides[WALK_FROM], sizeof params.from);
  memcpy(params.to, over.strides[WALK_TO], sizeof params.to);
  launch pass = {.kernel = has_tiles ? "copy_tiles" : "copy_rows",
                 .operands = {{OPERAND_INPUT, 0}, {OPERAND_OUTPUT, 0}}};
  return plan_move(step, &pass,
                   params.rows.items * (has_tiles ? usual_group_size(step->instance) : 1), &params,
                   sizeof params);
}

static tenon_status prepare_pad(tenon_step *step) {
  const fill_params params = {step->node->outputs[0]->elements, (int64_t)pad_bits(step)};
  launch pass = {.kernel = "fill", .operands = {{OPERAND_OUTPUT, 0}}};
  TENON_TRY(plan_move(step, &pass, tenon_ceil_div(params.count, 4), &params, sizeof params));
  return step->node->inputs[0]->elements > 0 ? prepare_copy(step) : TENON_OK;
}

static tenon_status prepare_gather(tenon_step *step) {
  const tenon_node *node = step->node;
  const int64_t axis = ((const tenon_gather_attrs *)node->attrs)->axis;
  const int64_t width = axis_stride(&node->inputs[0]->type, axis);
  const gather_params params = {
      .items = node->outputs[0]->elements / width * tenon_ceil_div(width, 4),
      .width = width,
      .rows = node->inputs[0]->type.shape[axis],
      .quads = make_divisor(tenon_ceil_div(width, 4)),
      .count = make_divisor(node->inputs[1]->elements),
      .is_wide = node->inputs[1]->type.dtype == TENON_I64};
  launch pass = {
      .kernel = "gather",
      .operands = {{OPERAND_INPUT, 0}, {OPERAND_INPUT, 1}, {OPERAND_OUTPUT, 0}, {OPERAND_FAULT}}};
  return plan_move(step, &pass, params.items, &params, sizeof params);
}

#define ROW(operator_name, preparing) \
  {.name = "standard", .op = (operator_name), .dtypes = TENON_DTYPES_ALL, .prepare = (preparing)}

const tenon_kernel opencl_expand = ROW("expand", prepare_copy);
const tenon_kernel opencl_gather = ROW("gather", prepare_gather);
const tenon_kernel opencl_pad = ROW("pad", prepare_pad);
const tenon_kernel opencl_reshape = ROW("reshape", prepare_copy);
const tenon_kernel opencl_slice = ROW("slice", prepare_copy);
const tenon_kernel opencl_transpose = ROW("transpose", prepare_copy);
