#include "operators.h"

extern const char source_elementwise_cl[];

static tenon_status plan_add_clamp(tenon_step *step, int64_t period, const double clamp[2]) {
  const tenon_tensor *y = step->node->outputs[0];
  const elementwise_params params = {y->elements, period, (float)clamp[0], (float)clamp[1]};
  launch pass = {.program.sources = {source_elementwise_cl},
                 .kernel = "add_clamp",
                 .group_size = usual_group_size(step->instance),
                 .operands = {{OPERAND_INPUT, 0}, {OPERAND_INPUT, 1}, {OPERAND_OUTPUT, 0}}};
  pass.groups = tenon_ceil_div(y->elements, 4 * pass.group_size);
  add_common_options(&pass, step->node, y->type.dtype, 0);
  return plan_launch(step, &pass, &params, sizeof params);
}

static tenon_status prepare_add(tenon_step *step) {
  return plan_add_clamp(step, step->node->inputs[1]->elements,
                        (const double[]){-INFINITY, INFINITY});
}

static tenon_status prepare_clamp(tenon_step *step) {
  return plan_add_clamp(step, 0, ((const tenon_clamp_attrs *)step->node->attrs)->clamp);
}

const tenon_kernel opencl_add = {
    .name = "standard", .op = "add", .dtypes = OPENCL_REAL_DTYPES, .prepare = prepare_add};
const tenon_kernel opencl_clamp = {
    .name = "standard", .op = "clamp", .dtypes = OPENCL_REAL_DTYPES, .prepare = prepare_clamp};
