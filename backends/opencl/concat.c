// concat. Each buffer argument adds to the cost of a launch, so inputs that lie in one buffer, as
// those in the arena do, share one argument.
#include <string.h>

#include "operators.h"

extern const char source_concat_cl[];

enum { FIRST_SLOT = 2 };

static int32_t slot_count(const tenon_node *node) {
  return node->input_count <= 8 ? 8 : 32;
}

// Gives a launch as many of the remaining inputs as its slots can reach.
static void arrange(const tenon_call *call, launch *adjusted, void *table, int64_t *progress) {
  const tenon_node *node = call->step->node;
  concat_input *inputs = table;
  operand *slots = adjusted->operands + FIRST_SLOT;
  concat_params params;
  memcpy(&params, adjusted->params, sizeof params);
  params.first = *progress;
  int32_t used = 0;
  int64_t largest = 0;
  for (int64_t i = params.first; i < node->input_count; *progress = ++i) {
    int32_t slot = 0;
    while (slot < used && call->inputs[slots[slot].index].data != call->inputs[i].data) slot++;
    if (slot == slot_count(node)) break;
    if (slot == used) slots[used++].index = i;
    const int64_t width = node->inputs[i]->elements / params.rows;
    inputs[i] =
        (concat_input){.start = i > 0 ? inputs[i - 1].start + inputs[i - 1].width : 0,
                       .width = width,
                       .offset = call->inputs[i].offset,
                       .by_width = make_divisor(width),
                       .multiplier = node->scaling.count > 0 ? node->scaling.multipliers[i] : 1,
                       .zero_point = node->inputs[i]->type.quantization.zero_point,
                       .slot = slot};
    largest = tenon_max(largest, node->inputs[i]->bytes);
  }
  // A work-item moves 64 bytes, or more where one input is so large that the others' idle
  // work-groups would cost.
  const int64_t count = *progress - params.first;
  const int64_t most = ((const device *)call->step->instance)->compute_units *
                       tenon_max(64 / tenon_max(count, 1), 4);
  params.groups = make_divisor(tenon_min(tenon_ceil_div(largest, 64 * adjusted->group_size), most));
  adjusted->groups = count * params.groups.value;
  memcpy(adjusted->params, &params, sizeof params);
}

static tenon_status prepare(tenon_step *step) {
  const tenon_node *node = step->node;
  const tenon_scaling *scaling = &node->scaling;
  const tenon_tensor *y = node->outputs[0];
  concat_params params = {.rows = 1,
                          .low = (float)scaling->low,
                          .high = (float)scaling->high,
                          .zero_point = scaling->zero_point};
  for (int64_t axis = 0; axis < ((const tenon_concat_attrs *)node->attrs)->axis; axis++)
    params.rows *= y->type.shape[axis];
  params.width = y->elements / params.rows;
  launch pass = {.program.sources = {source_concat_cl},
                 .kernel = "concat",
                 .group_size = usual_group_size(step->instance),
                 .operands = {{OPERAND_BOUND_TABLE}, {OPERAND_OUTPUT, 0}}};
  for (int32_t i = 0; i < slot_count(node); i++)
    pass.operands[FIRST_SLOT + i] = (operand){OPERAND_BUFFER, node->input_count};
  add_common_options(&pass, node, y->type.dtype, 0);
  add_options(&pass, " -DSLOTS=%d", slot_count(node));
  // Enough launches for every input to have a buffer of its own.
  for (int32_t i = 0; i < node->input_count; i += slot_count(node))
    TENON_TRY(plan_launch(step, &pass, &params, sizeof params));
  launch_plan *plan = step->state;
  plan->arrange = arrange;
  plan->bound_bytes = node->input_count * (int64_t)sizeof(concat_input);
  return TENON_OK;
}

const tenon_kernel opencl_concat = {
    .name = "standard", .op = "concat", .dtypes = TENON_DTYPES_ALL, .prepare = prepare};
