// add, clamp, elementwise and chain.
#include "operators.h"
#include "rows.h"

static const unsigned char elementwise_cl[] = {
#embed "kernels/elementwise.cl"
    , 0};

static_assert(TENON_FN_COUNT == 58 && TENON_CHAIN_INPUTS == 8 && TENON_CHAIN_LINKS == 16,
              "kernels/elementwise.cl has these too");
static_assert(sizeof(elementwise_params) <= MAX_PARAMS_SIZE, "the parameters must fit a launch");

// Any other single function is an argument of one program that has them all, which saves builds.
static bool has_own_program(const tenon_chain_attrs *chain, tenon_dtype dtype) {
  const tenon_fn fn = chain->links[0].fn;
  const bool is_usual = fn == TENON_FN_RELU || fn == TENON_FN_CLAMP || fn == TENON_FN_TANH ||
                        (fn >= TENON_FN_SIGMOID && fn <= TENON_FN_GELU_TANH) ||
                        (fn >= TENON_FN_ADD && fn <= TENON_FN_DIV) || fn == TENON_FN_WHERE;
  return chain->count > 1 || (is_usual && tenon_dtype_in(dtype, OPENCL_REAL_DTYPES));
}

static const char *refuse_chain(const tenon_step *step) {
  return walk_broadcast(step->node).rank > ELEMENTWISE_AXES(step->node->input_count)
             ? "its inputs are broadcast in too many ways"
             : nullptr;
}

static tenon_status prepare(tenon_step *step) {
  const tenon_node *node = step->node;
  const tenon_chain_attrs chain = tenon_chain_of(node->op, node->attrs);
  const walk over = walk_broadcast(node);
  elementwise_params params = {cut_rows(&over, 4, 1), .fn = chain.links[0].fn,
                               .result = node->outputs[0]->type.dtype};
  launch pass = {.program.sources = {elementwise_cl},
                 .kernel = "elementwise",
                 .group_size = usual_group_size(step->instance),
                 .operands = {{OPERAND_OUTPUT, 0}}};
  pass.groups = tenon_ceil_div(params.rows.items, pass.group_size);
  tenon_dtype dtype = TENON_BOOL;
  uint32_t types = 0;
  for (int32_t i = 0; i < TENON_CHAIN_INPUTS; i++) {
    pass.operands[i + 1] = (operand){OPERAND_INPUT, i};
    if (i >= node->input_count || node->inputs[i] == nullptr) continue;
    if (dtype == TENON_BOOL) dtype = node->inputs[i]->type.dtype;
    types |= (uint32_t)node->inputs[i]->type.dtype << 4 * params.inputs++;
  }
  const int32_t axes = ELEMENTWISE_AXES(params.inputs);
  for (int32_t i = 0; i < params.inputs * axes; i++)
    params.strides[i] = over.strides[i / axes][i % axes];

  add_common_options(&pass, node, dtype, 0);
  // A chain from the caller may name its inputs in any order.
  const bool is_own = has_own_program(&chain, dtype) || strcmp(node->op, "chain") == 0;
  if (is_own) {
    add_options(&pass, " -DINPUTS=%d -DTYPES=%uU -DRESULT=%d", params.inputs, types, params.result);
  } else {
    add_options(&pass, " -DINPUTS=3 -DTYPES=%uU -DRESULT=p.result -DLINK0=%d",
                dtype * 0x11U | TENON_BOOL << 8, ANY_FN << 15 | 2 << 10 | 1 << 5);
  }
  add_options(&pass, " -DLINKS=%d", chain.count);
  for (int32_t i = 0; i < chain.count; i++) {
    const tenon_link *link = &chain.links[i];
    params.alpha[i] = (float)link->alpha;
    params.beta[i] = (float)link->beta;
    int32_t code = (int32_t)link->fn << 15;
    for (int32_t j = 0; j < tenon_fn_operands(link->fn); j++) code |= link->operands[j] << 5 * j;
    if (is_own) add_options(&pass, " -DLINK%d=%d", i, code);
  }
  return plan_launch(step, &pass, &params, sizeof params);
}

#define ROW(operator_name, refusing) \
  {.name = "standard",               \
   .op = (operator_name),            \
   .dtypes = ELEMENTWISE_DTYPES,     \
   .refuse = (refusing),             \
   .prepare = prepare}

const tenon_kernel opencl_add = ROW("add", nullptr);
const tenon_kernel opencl_chain = ROW("chain", refuse_chain);
const tenon_kernel opencl_clamp = ROW("clamp", nullptr);
const tenon_kernel opencl_elementwise = ROW("elementwise", nullptr);
