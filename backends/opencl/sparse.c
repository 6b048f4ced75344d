#include "operators.h"

extern const char source_sparse_cl[];

static tenon_status prepare(tenon_step *step) {
  const tenon_node *node = step->node;
  const tenon_sparse_lengths_sum_attrs *attrs = node->attrs;
  const tenon_type *table = &node->inputs[TENON_SPARSE_TABLE]->type;
  const tenon_type *y = &node->outputs[0]->type;
  sparse_params params = {.rows = table->shape[0],
                          .row_bytes = table->shape[1] * tenon_dtype_size(table->dtype),
                          .dim = y->shape[1],
                          .bags = y->shape[0],
                          .count = node->inputs[TENON_SPARSE_INDICES]->elements,
                          .lanes = 1,
                          .is_fused = attrs->format == TENON_TABLE_FUSED};
  const int64_t most = usual_group_size(step->instance);
  while (params.lanes < tenon_min(tenon_ceil_div(params.dim, 4), tenon_min(most, 64)))
    params.lanes *= 2;
  params.bands = tenon_ceil_div(params.dim, INT64_C(4) * params.lanes);

  // The workspace has the total of each whole block of lengths that has a bag after it.
  launch pass = {.program.sources = {source_sparse_cl},
                 .kernel = "sum_blocks",
                 .groups = (params.bags - 1) / SPARSE_BLOCK,
                 .group_size = most,
                 .operands = {{OPERAND_INPUT, TENON_SPARSE_LENGTHS}, {OPERAND_WORKSPACE, 0}}};
  step->workspace_bytes = pass.groups * (int64_t)sizeof(int64_t);
  add_common_options(&pass, node, y->dtype, 0);
  add_options(&pass, " -DCODES=%d -DIN_F16=%d", attrs->format != TENON_TABLE_PLAIN,
              attrs->accumulate == TENON_ACCUMULATE_F16);
  if (pass.groups > 0) TENON_TRY(plan_launch(step, &pass, &params, sizeof params));

  // Enough slots for each to take one batch of an average bag.
  pass.group_size = tenon_min(tenon_max(params.lanes, 32), most);
  while (pass.group_size < most && 4 * pass.group_size / params.lanes < params.count / params.bags)
    pass.group_size *= 2;
  pass.kernel = "sparse_sum";
  pass.groups = params.bags * params.bands;
  for (int32_t i = 0; i <= TENON_SPARSE_OFFSETS; i++)
    pass.operands[i] = (operand){OPERAND_INPUT, i};
  pass.operands[6] = (operand){OPERAND_WORKSPACE, 0};
  pass.operands[7] = (operand){OPERAND_OUTPUT, 0};
  pass.operands[8] = (operand){OPERAND_FAULT, 0};
  return plan_launch(step, &pass, &params, sizeof params);
}

const tenon_kernel opencl_sparse_lengths_sum = {
    .name = "standard", .op = "sparse_lengths_sum", .dtypes = TENON_DTYPES_ALL, .prepare = prepare};
