#include "operators.h"

static const unsigned char convert_cl[] = {
#embed "kernels/convert.cl"
    , 0};

static const char *refuse(const tenon_step *step) {
  const bool has_f64 = step->node->inputs[0]->type.dtype == TENON_F64 ||
                       step->node->outputs[0]->type.dtype == TENON_F64;
  return has_f64 && !((const device *)step->instance)->has_f64 ? "the device has no f64" : nullptr;
}

static tenon_status prepare(tenon_step *step) {
  const tenon_node *node = step->node;
  const tenon_scaling *scaling = &node->scaling;
  const tenon_type *x = &node->inputs[0]->type;
  const tenon_type *y = &node->outputs[0]->type;
  const convert_params params = {
      .count = node->inputs[0]->elements,
      .channels = scaling->count,
      .channel_stride = tenon_channel_stride(x->dtype == TENON_QC8 ? x : y),
      .multiplier = scaling->count > 0 ? scaling->multipliers[0] : 1,
      .low = (float)scaling->low,
      .high = (float)scaling->high,
      .from = x->dtype,
      .to = y->dtype,
      .from_zero = x->quantization.zero_point,
      .to_zero = scaling->zero_point};
  const bool has_channels = x->dtype == TENON_QC8 || y->dtype == TENON_QC8;
  if (has_channels) TENON_TRY(plan_multipliers(step));
  launch pass = {
      .program.sources = {convert_cl},
      .kernel = "convert",
      .group_size = usual_group_size(step->instance),
      .operands = {
          {OPERAND_INPUT, 0}, {has_channels ? OPERAND_TABLE : OPERAND_NONE}, {OPERAND_OUTPUT, 0}}};
  pass.groups = tenon_ceil_div(params.count, 4 * pass.group_size);
  add_common_options(&pass, node, TENON_F32, 0);
  if (x->dtype == TENON_F32 || y->dtype == TENON_F32) {
    add_options(&pass, " -DFROM=%d -DTO=%d", params.from, params.to);
  } else {
    add_options(&pass, " -DFROM=p.from -DTO=p.to");
  }
  return plan_launch(step, &pass, &params, sizeof params);
}

const tenon_kernel opencl_convert = {.name = "standard",
                                     .op = "convert",
                                     .dtypes = TENON_DTYPES_ALL,
                                     .refuse = refuse,
                                     .prepare = prepare};
