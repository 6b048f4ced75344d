#include "operators.h"

static const unsigned char sparse_cl[] = {
#embed "kernels/sparse.cl"
    , 0};

// Enough slots to fill the device, while each has a batch of an average bag.
static void share_out(const device *on, bool is_in_order, sparse_params *p) {
  const int64_t items = usual_group_size(on);
  const int64_t quads = tenon_ceil_div(p->dim, 4);
  p->bands = make_divisor(tenon_ceil_div(quads, tenon_min(items, 64)));
  const int64_t lanes = tenon_ceil_div(quads, p->bands.value);
  const int64_t wanted = tenon_ceil_div(on->compute_units * 256, p->bags * quads);
  const int64_t batches = tenon_ceil_div(p->count, p->bags * SPARSE_BATCH);
  const int64_t slots =
      is_in_order ? 1 : tenon_max(tenon_min(tenon_min(wanted, batches), items / lanes), 1);
  p->teams = (int32_t)tenon_min(tenon_min(items / (lanes * slots), SPARSE_TEAMS),
                                tenon_ceil_div(p->bags, on->compute_units));
  p->lanes = make_divisor(lanes);
  p->slots = make_divisor(is_in_order ? 1 : tenon_min(items / (lanes * p->teams), 2 * slots));
}

static tenon_status prepare(tenon_step *step) {
  const tenon_node *node = step->node;
  const tenon_sparse_lengths_sum_attrs *attrs = node->attrs;
  const tenon_type *table = &node->inputs[TENON_SPARSE_TABLE]->type;
  const tenon_type *y = &node->outputs[0]->type;
  sparse_params params = {.rows = table->shape[0],
                          .pitch = table->shape[1],
                          .dim = y->shape[1],
                          .bags = y->shape[0],
                          .count = node->inputs[TENON_SPARSE_INDICES]->elements,
                          .is_fused = attrs->format == TENON_TABLE_FUSED};
  const int64_t most = usual_group_size(step->instance);
  share_out(step->instance, attrs->accumulate == TENON_ACCUMULATE_F16, &params);

  // The workspace has the total of each whole block of lengths that has a bag after it.
  launch pass = {.program.sources = {sparse_cl},
                 .kernel = "sum_blocks",
                 .groups = (params.bags - 1) / SPARSE_BLOCK,
                 .group_size = most,
                 .operands = {{OPERAND_INPUT, TENON_SPARSE_LENGTHS}, {OPERAND_WORKSPACE, 0}}};
  step->workspace_bytes = pass.groups * (int64_t)sizeof(int64_t);
  add_common_options(&pass, node, y->dtype, 0);
  add_options(&pass, " -DCODES=%d -DIN_F16=%d", attrs->format != TENON_TABLE_PLAIN,
              attrs->accumulate == TENON_ACCUMULATE_F16);
  if (pass.groups > 0) TENON_TRY(plan_launch(step, &pass, &params, sizeof params));

  pass.kernel = "sparse_sum";
  pass.groups = tenon_ceil_div(params.bags, params.teams) * params.bands.value;
  for (int32_t i = 0; i <= TENON_SPARSE_OFFSETS; i++)
    pass.operands[i] = (operand){OPERAND_INPUT, i};
  pass.operands[6] = (operand){OPERAND_WORKSPACE, 0};
  pass.operands[7] = (operand){OPERAND_OUTPUT, 0};
  pass.operands[8] = (operand){OPERAND_FAULT, 0};
  return plan_launch(step, &pass, &params, sizeof params);
}

const tenon_kernel opencl_sparse_lengths_sum = {
    .name = "standard", .op = "sparse_lengths_sum", .dtypes = TENON_DTYPES_ALL, .prepare = prepare};
