// concat. Each buffer argument adds to the cost of a launch, so inputs that lie in one buffer, as
// those in the arena do, share one argument.
#include <string.h>

#include "operators.h"

static const unsigned char concat_cl[] = {
#embed "kernels/concat.cl"
    , 0};

// Even an empty slot costs a little, so the first launch has few, and runs only if they are enough.
enum { FIRST_SLOT = 2, FEW_SLOTS = 4, MANY_SLOTS = 32 };

// Up to this size, an H100's cache holds the result beside the inputs.
enum { CACHED_BYTES = 20 << 20 };

// The pieces that a work-item loads at once.
static int32_t batch_of(const tenon_node *node) {
  return node->outputs[0]->bytes <= CACHED_BYTES ? 8 : 4;
}

// Gives the slots to inputs from `first` on, and returns the first input that they do not reach.
static int64_t fill_slots(const tenon_call *call, operand *slots, int64_t first,
                          concat_input *inputs) {
  int32_t used = 0;
  for (int64_t i = first; i < call->step->node->input_count; i++) {
    int32_t slot = 0;
    while (slot < used && call->inputs[slots[slot].index].data != call->inputs[i].data) slot++;
    if (FIRST_SLOT + slot == MAX_OPERANDS || slots[slot].kind == OPERAND_END) return i;
    if (slot == used) slots[used++].index = i;
    inputs[i].slot = slot;
  }
  return call->step->node->input_count;
}

static void arrange(const tenon_call *call, launch *adjusted, void *table, int64_t *progress) {
  const tenon_node *node = call->step->node;
  concat_input *inputs = table;
  concat_params params;
  memcpy(&params, adjusted->params, sizeof params);
  params.first = *progress;
  const int64_t end = fill_slots(call, adjusted->operands + FIRST_SLOT, params.first, inputs);
  if (end < node->input_count && adjusted->operands[FIRST_SLOT + FEW_SLOTS].kind == OPERAND_END)
    return;
  int64_t batches = 0;
  for (int64_t i = params.first; i < end; i++) {
    const int64_t width = node->inputs[i]->bytes / params.rows;
    inputs[i] =
        (concat_input){.start = i > 0 ? inputs[i - 1].start + inputs[i - 1].width : 0,
                       .offset = call->inputs[i].offset,
                       .width = width,
                       .by_width = make_divisor(width),
                       .multiplier = node->scaling.count > 0 ? node->scaling.multipliers[i] : 1,
                       .zero_point = node->inputs[i]->type.quantization.zero_point,
                       .slot = inputs[i].slot};
    const int64_t steps = 16 | width | inputs[i].start | inputs[i].offset |
                          call->outputs[0].offset | (params.rows > 1 ? params.width : 0);
    const int64_t piece = steps & -steps;
    batches = tenon_max(batches, tenon_ceil_div(node->inputs[i]->bytes, piece * batch_of(node)));
  }
  // A work-item moves one batch, or more where one input is so large that the others' idle
  // work-groups would cost.
  const int64_t count = end - params.first;
  const int64_t most = ((const device *)call->step->instance)->compute_units *
                       tenon_max(256 / tenon_max(count, 1), 8);
  params.groups = make_divisor(tenon_min(tenon_ceil_div(batches, adjusted->group_size), most));
  adjusted->groups = count * params.groups.value;
  memcpy(adjusted->params, &params, sizeof params);
  *progress = end;
}

static tenon_status plan_slots(tenon_step *step, const concat_params *params, int32_t slots) {
  const tenon_tensor *y = step->node->outputs[0];
  launch pass = {.program.sources = {concat_cl},
                 .kernel = "concat",
                 .group_size = usual_group_size(step->instance),
                 .operands = {{OPERAND_BOUND_TABLE}, {OPERAND_OUTPUT, 0}}};
  for (int32_t i = 0; i < slots; i++)
    pass.operands[FIRST_SLOT + i] = (operand){OPERAND_BUFFER, step->node->input_count};
  const bool rescales = y->type.dtype == TENON_QS8 || y->type.dtype == TENON_QU8;
  add_common_options(&pass, step->node, rescales ? y->type.dtype : TENON_U8, y->bytes);
  // Where the cache can hold only the result, the inputs pass it by.
  const bool passes_by = ((const device *)step->instance)->nvidia_generation == 9 &&
                         y->bytes > CACHED_BYTES && y->bytes < 48 << 20;
  add_options(&pass, " -DSLOTS=%d -DPASSES_BY=%d -DCONCAT_BATCH=%d", slots, passes_by,
              batch_of(step->node));
  return plan_launch(step, &pass, params, sizeof *params);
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
  params.width = y->bytes / params.rows;
  TENON_TRY(plan_slots(step, &params, FEW_SLOTS));
  // Enough launches for every input to have a buffer of its own.
  for (int32_t i = 0; node->input_count > FEW_SLOTS && i < node->input_count; i += MANY_SLOTS)
    TENON_TRY(plan_slots(step, &params, MANY_SLOTS));
  launch_plan *plan = step->state;
  plan->arrange = arrange;
  plan->bound_bytes = node->input_count * (int64_t)sizeof(concat_input);
  return TENON_OK;
}

const tenon_kernel opencl_concat = {
    .name = "standard", .op = "concat", .dtypes = TENON_DTYPES_ALL, .prepare = prepare};
