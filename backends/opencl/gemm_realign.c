#include "gemm_realign.h"

static const unsigned char realign_cl[] = {
#embed "kernels/realign.cl"
    , 0};

bool realign_input(const tenon_node *node, int32_t input, gemm_problem *changed) {
  gemm_params *p = &changed->params;
  const tenon_tensor *matrix = node->inputs[input];
  const int64_t size = tenon_dtype_size(matrix->type.dtype);
  int64_t *stride = input == 0 ? &p->a_stride : &p->b_stride;
  int64_t *batch = input == 0 ? &p->a_batch : &p->b_batch;
  if (matrix->elements == 0 || *stride * size % LINE_BYTES == 0) return false;
  const int64_t rows = matrix->elements / *stride;
  const bool is_whole_rows = input == 1
                                 ? matrix->data == nullptr
                                 : changed->a_form <= A_TRANSPOSED && p->a_offset == 0 &&
                                       matrix->elements % *stride == 0 &&
                                       rows == p->batch * (changed->a_form == A_ROWS ? p->m : p->k);
  if (!is_whole_rows) return false;
  const int64_t length = *stride * size;
  const int64_t chunks = tenon_ceil_div(length, 16);
  const realigned copy = {rows * chunks, length, tenon_round_up(length, LINE_BYTES),
                          make_divisor(chunks)};
  changed->copies.matrices[input] = copy;
  *batch = *batch / *stride * (copy.stride / size);
  *stride = copy.stride / size;
  changed->largest = tenon_max(changed->largest, rows * copy.stride);
  return true;
}

double realigning_time(const gemm_problem *made) {
  const int64_t items = made->copies.matrices[0].items + made->copies.matrices[1].items;
  return items > 0 ? 2.3 + 16 * (double)items / 2.4e6 : 0;
}

tenon_status plan_realigning(tenon_step *step, const gemm_problem *made, operand operands[2]) {
  launch pass = {.program.sources = {realign_cl},
                 .kernel = "realign",
                 .group_size = usual_group_size(step->instance)};
  int64_t items = 0;
  for (int32_t input = 0; input < 2; input++) {
    const realigned *copy = &made->copies.matrices[input];
    pass.operands[input] = pass.operands[2 + input] = (operand){OPERAND_NONE};
    if (copy->items == 0) continue;
    const int64_t offset = tenon_round_up(step->workspace_bytes, LINE_BYTES);
    step->workspace_bytes = offset + copy->items / copy->chunks.value * copy->stride;
    pass.operands[input] = operands[input];
    pass.operands[2 + input] = operands[input] = (operand){OPERAND_WORKSPACE, 0, offset};
    items += copy->items;
  }
  if (items == 0) return TENON_OK;
  pass.groups = tenon_ceil_div(items, pass.group_size);
  add_common_options(&pass, step->node, step->node->inputs[0]->type.dtype, made->largest);
  return plan_launch(step, &pass, &made->copies, sizeof made->copies);
}
