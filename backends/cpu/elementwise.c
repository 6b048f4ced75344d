// add, clamp, elementwise and chain.
#include "cpu.h"

enum { GRAIN = 64 };

// A link writes over a result that no later link reads, which keeps a chain in few cache lines.
static void share_buffers(elementwise_plan *plan) {
  const tenon_link *links = plan->chain.links;
  int32_t busy_until[TENON_CHAIN_LINKS] = {};
  for (int32_t i = 0; i < plan->chain.count; i++) {
    int32_t buffer = 0;
    while (busy_until[buffer] > i) buffer++;
    plan->buffers[i] = buffer;
    for (int32_t later = i + 1; later < plan->chain.count; later++) {
      for (int32_t j = 0; j < tenon_fn_operands(links[later].fn); j++) {
        if (links[later].operands[j] == TENON_CHAIN_INPUTS + i) busy_until[buffer] = later;
      }
    }
  }
}

static bool is_whole_codes(const tenon_tensor *x, const tenon_tensor *y) {
  // Two values of such a scale have a finite sum.
  return tenon_dtype_in(x->type.dtype, TENON_DTYPES_QUANTIZED) && x->elements == y->elements &&
         x->type.quantization.scale < 0x1p118F;
}

static int32_t quantize_end(double end, const tenon_scaling *scaling) {
  const float steps = (float)end * scaling->multipliers[0];
  return (int32_t)nearbyintf(fminf(fmaxf(steps, (float)scaling->low), (float)scaling->high));
}

// Quantizing keeps the order of values, so a clamp before it only narrows its limits.
static tenon_scaling scale_sum(const tenon_node *node, const tenon_chain_attrs *chain) {
  const tenon_link *last = &chain->links[chain->count - 1];
  if (node->scaling.count == 0 || node->input_count != 2 || chain->links[0].fn != TENON_FN_ADD ||
      !is_whole_codes(node->inputs[0], node->outputs[0]) ||
      !is_whole_codes(node->inputs[1], node->outputs[0]) || chain->count > 2 ||
      (chain->count == 2 && last->fn != TENON_FN_RELU && last->fn != TENON_FN_CLAMP))
    return (tenon_scaling){nullptr};
  tenon_scaling scaling = node->scaling;
  if (chain->count == 2)
    scaling.low = quantize_end(last->fn == TENON_FN_CLAMP ? last->alpha : 0, &node->scaling);
  if (last->fn == TENON_FN_CLAMP) scaling.high = quantize_end(last->beta, &node->scaling);
  return scaling;
}

static tenon_status prepare(tenon_step *step) {
  const tenon_node *node = step->node;
  elementwise_plan plan = {tenon_chain_of(node->op, node->attrs), walk_broadcast(node)};
  share_buffers(&plan);
  plan.sum_scaling = scale_sum(node, &plan.chain);
  plan.cycles = cpu_memory_cycles(8 * plan.over.total);
  for (const tenon_link *link = plan.chain.links; link < plan.chain.links + plan.chain.count;
       link++) {
    const bool is_slow =
        (link->fn >= TENON_FN_EXP && link->fn <= TENON_FN_ELU) || link->fn == TENON_FN_POW;
    plan.cycles += (double)plan.over.total * (is_slow ? 1.5 : 0.1);
  }
  return cpu_keep_state(step, &plan, sizeof plan);
}

static void run_range(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const tenon_call *call = argument;
  const elementwise_job job = {call, call->step->state};
  if (tenon_dtype_in(call->step->node->inputs[0]->type.dtype, INTEGER_DTYPES)) {
    kernels_of(call)->elementwise_integers(&job, begin, end);
  } else {
    kernels_of(call)->elementwise_reals(&job, begin, end);
  }
}

static tenon_status run(const tenon_call *call) {
  const elementwise_plan *plan = call->step->state;
  cpu_for_ranges(call->step->host, plan->over.total, GRAIN, plan->cycles, run_range, call);
  return TENON_OK;
}

#define ROW(name, more_dtypes)                   \
  {.op = (name),                                 \
   .dtypes = ELEMENTWISE_DTYPES | (more_dtypes), \
   .features = TENON_FEATURE_QUANTIZED,          \
   .prepare = prepare,                           \
   .release = cpu_release,                       \
   .run = run}

const tenon_kernel cpu_add = ROW("add", 0);
const tenon_kernel cpu_chain = ROW("chain", TENON_DTYPES_QUANTIZED);
const tenon_kernel cpu_clamp = ROW("clamp", 0);
const tenon_kernel cpu_elementwise = ROW("elementwise", 0);
