// add, clamp, elementwise and chain.
#include "cpu.h"

enum { GRAIN = 64 };

// A link writes over a result that no later link reads, which keeps a chain in few cache lines.
static void share_buffers(elementwise_plan *plan) {
  const tenon_link *links = plan->chain.links;
  int32_t busy_until[TENON_CHAIN_LINKS] = {0};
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

static tenon_status prepare(tenon_step *step) {
  const tenon_node *node = step->node;
  elementwise_plan plan = {tenon_chain_of(node->op, node->attrs), walk_broadcast(node)};
  share_buffers(&plan);
  plan.cycles = cpu_memory_cycles(2 * node->outputs[0]->bytes);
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

#define ROW(name)                                                                           \
  {                                                                                         \
    .op = (name), .dtypes = ELEMENTWISE_DTYPES, .prepare = prepare, .release = cpu_release, \
    .run = run                                                                              \
  }

const tenon_kernel cpu_add = ROW("add");
const tenon_kernel cpu_chain = ROW("chain");
const tenon_kernel cpu_clamp = ROW("clamp");
const tenon_kernel cpu_elementwise = ROW("elementwise");
