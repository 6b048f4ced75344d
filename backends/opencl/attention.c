#include "operators.h"

static const unsigned char attention_cl[] = {
#embed "kernels/attention.cl"
    , 0};
static const unsigned char attention_common_cl[] = {
#embed "kernels/attention_common.cl"
    , 0};
static const unsigned char attention_mma_cl[] = {
#embed "kernels/attention_mma.cl"
    , 0};

enum { GROUP_SIZE = 256, LOCAL_BYTES = 44 << 10, RESULT = 4 };

typedef struct attention_variant {
  const unsigned char *source;
  int32_t queries;    // of a work-group
  double group_time;  // in microseconds for 128 keys, fitted on an H100
} attention_variant;

static const char *refuse(const tenon_step *step) {
  const device *on = step->instance;
  return on->max_group_size < GROUP_SIZE || on->local_bytes < LOCAL_BYTES
             ? "the device's work-groups are too small"
             : nullptr;
}

// Of [batch, head, row, column], and 0 where the tensor is broadcast.
static void find_strides(const tenon_type *type, bool is_swapped, int64_t strides[4]) {
  int64_t stride = 1;
  for (int32_t axis = 3, own = type->rank - 1; own >= 0; axis--, stride *= type->shape[own--])
    strides[is_swapped && axis % 3 != 0 ? 3 - axis : axis] = type->shape[own] > 1 ? stride : 0;
}

static attention_params describe(const tenon_step *step) {
  const attention_variant *variant = step->kernel->data;
  const tenon_node *node = step->node;
  const tenon_attention_attrs *attrs = node->attrs;
  const tenon_type *y = &node->outputs[0]->type;
  const int64_t *k = node->inputs[TENON_ATTENTION_K]->type.shape;
  attention_params params = {.m = y->shape[attrs->swap_y ? 1 : 2],
                             .n = k[attrs->swap_k ? 1 : 2],
                             .depth = k[3],
                             .width = y->shape[3],
                             .heads = make_divisor(y->shape[attrs->swap_y ? 2 : 1]),
                             .scale = (float)attrs->scale};
  params.bands[0] = make_divisor(tenon_ceil_div(params.m, variant->queries));
  params.bands[1] = make_divisor(tenon_ceil_div(params.width, ATTENTION_BAND));
  return params;
}

static int64_t count_groups(const tenon_step *step, const attention_params *p) {
  return step->node->outputs[0]->type.shape[0] * p->heads.value * p->bands[0].value *
         p->bands[1].value;
}

static double cost(const tenon_step *step) {
  const attention_params params = describe(step);
  const int64_t rounds =
      tenon_ceil_div(count_groups(step, &params), ((const device *)step->instance)->compute_units);
  return (double)rounds * ((const attention_variant *)step->kernel->data)->group_time;
}

static tenon_status prepare(tenon_step *step) {
  const tenon_node *node = step->node;
  const tenon_attention_attrs *attrs = node->attrs;
  const attention_variant *variant = step->kernel->data;
  const tenon_type *y = &node->outputs[0]->type;
  attention_params params = describe(step);
  launch pass = {.program.sources = {attention_common_cl, variant->source},
                 .kernel = "attention",
                 .groups = count_groups(step, &params),
                 .group_size = GROUP_SIZE,
                 .operands = {[RESULT] = {OPERAND_OUTPUT, 0}}};
  const bool swaps[] = {attrs->swap_q, attrs->swap_k, attrs->swap_v, false};
  for (int32_t i = 0; i < RESULT; i++) {
    pass.operands[i] = (operand){OPERAND_INPUT, i};
    if (node->inputs[i] != nullptr)
      find_strides(&node->inputs[i]->type, swaps[i], params.strides[i]);
  }
  find_strides(y, attrs->swap_y, params.strides[RESULT]);
  add_common_options(&pass, node, y->dtype, 0);
  add_options(&pass, " -DHAS_MASK=%d -DMASK_HAS_ROWS=%d",
              node->inputs[TENON_ATTENTION_MASK] != nullptr,
              params.strides[TENON_ATTENTION_MASK][2] != 0);
  return plan_launch(step, &pass, &params, sizeof params);
}

int32_t attention_rows(const device *on, tenon_kernel *rows) {
  static const attention_variant standard = {attention_cl, ATTENTION_BAND, 3.4};
  static const attention_variant on_tensor_cores = {attention_mma_cl, 128, 5};
  rows[0] = (tenon_kernel){.name = "standard",
                           .op = "attention",
                           .dtypes = OPENCL_REAL_DTYPES,
                           .data = &standard,
                           .refuse = refuse,
                           .cost = cost,
                           .prepare = prepare};
  if (on->nvidia_generation != 9) return 1;
  rows[1] = rows[0];
  rows[1].name = "mma";
  rows[1].dtypes = TENON_DTYPES_HALF;
  rows[1].data = &on_tensor_cores;
  return 2;
}
