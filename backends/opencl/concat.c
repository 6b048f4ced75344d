#include <stdlib.h>

#include "operators.h"

extern const char source_concat_cl[];

// Each input is a pair of kernel arguments, of which a device takes only so many bytes.
static int32_t inputs_per_launch(const device *on, int32_t count) {
  if (count <= 8) return 8;
  return count <= 32 || on->max_argument_bytes < 2304 ? 32 : 128;
}

static tenon_status plan_inputs(tenon_step *step, concat_params params, int32_t slots) {
  const tenon_node *node = step->node;
  const device *on = step->instance;
  const int64_t count = tenon_min(slots, node->input_count - params.first);
  launch pass = {.program.sources = {source_concat_cl},
                 .kernel = "concat",
                 .group_size = usual_group_size(on),
                 .operands = {{OPERAND_TABLE}, {OPERAND_OUTPUT, 0}}};
  int64_t largest = 0;
  for (int32_t i = 0; i < slots; i++) {
    pass.operands[2 + i] = (operand){OPERAND_INPUT, params.first + i};
    if (i < count) largest = tenon_max(largest, node->inputs[params.first + i]->bytes);
  }
  if (largest == 0) return TENON_OK;
  // A work-item moves 64 bytes, or more where one input is so large that the others' idle
  // work-groups would cost.
  params.groups = tenon_min(tenon_ceil_div(largest, 64 * pass.group_size), on->compute_units * tenon_max(64 / count, 4));
  pass.groups = count * params.groups;
  add_common_options(&pass, node, node->outputs[0]->type.dtype, 0);
  add_options(&pass, " -DINPUTS=%d", slots);
  return plan_launch(step, &pass, &params, sizeof params);
}

static tenon_status prepare(tenon_step *step) {
  const tenon_node *node = step->node;
  const tenon_scaling *scaling = &node->scaling;
  concat_params params = {.rows = 1, .low = (float)scaling->low, .high = (float)scaling->high, .zero_point = scaling->zero_point};
  for (int64_t axis = 0; axis < ((const tenon_concat_attrs *)node->attrs)->axis; axis++) {
    params.rows *= node->outputs[0]->type.shape[axis];
  }
  concat_input *table = calloc(node->input_count, sizeof *table);
  if (table == NULL) return step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  for (int32_t i = 0; i < node->input_count; params.width += table[i++].width) {
    table[i] = (concat_input){params.width, node->inputs[i]->elements / params.rows, scaling->count > 0 ? scaling->multipliers[i] : 1,
                              (float)node->inputs[i]->type.quantization.zero_point};
  }
  const tenon_status status = plan_table(step, table, node->input_count * (int64_t)sizeof *table);
  free(table);
  TENON_TRY(status);
  const int32_t slots = inputs_per_launch(step->instance, node->input_count);
  for (; params.first < node->input_count; params.first += slots) TENON_TRY(plan_inputs(step, params, slots));
  return TENON_OK;
}

const tenon_kernel opencl_concat = {.name = "standard", .op = "concat", .dtypes = TENON_DTYPES_ALL, .prepare = prepare};
