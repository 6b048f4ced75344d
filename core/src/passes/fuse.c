#include "passes/rewrite.h"

// Replaces two nodes by a copy of one that has absorbed the other, if the filter accepts that. The
// copy stands in the consumer's place, where everything that it reads has been computed.
static tenon_status try_fusion(tenon_function *function, node *producer, node *consumer,
                               fusion_filter filter, bool *out_fused) {
  region *owner = &function->module->region;
  const bool keeps_producer = producer->op->absorb != nullptr;
  if (!keeps_producer && consumer->op->absorb_input == nullptr) return TENON_OK;
  const node *kept = keeps_producer ? producer : consumer;
  node fused = *kept;
  fused.attrs = region_copy(owner, kept->attrs, kept->op->info.attrs_size);
  fused.inputs = region_copy(owner, kept->inputs, kept->abi.input_count * sizeof(tenon_tensor *));
  if (fused.attrs == nullptr || fused.inputs == nullptr) return fail_no_memory();
  fused.abi.attrs = fused.attrs;
  fused.abi.inputs = (const tenon_tensor *const *)fused.inputs;
  if (!(keeps_producer ? producer->op->absorb(&fused, consumer)
                       : consumer->op->absorb_input(&fused, producer)))
    return TENON_OK;

  fused.outputs[0] = consumer->outputs[0];
  fused.abi.outputs = (const tenon_tensor *const *)fused.outputs;
  TENON_TRY(node_derive(owner, &fused));
  if (!filter.accepts(filter.argument, &fused.abi)) return TENON_OK;

  function_remove_node(function, producer);
  fused.previous = consumer->previous;
  fused.next = consumer->next;
  *consumer = fused;
  consumer->abi.outputs = (const tenon_tensor *const *)consumer->outputs;
  *out_fused = true;
  return TENON_OK;
}

static tenon_status merge_neighbours(tenon_function *function, fusion_filter filter) {
  for (node *consumer = function->first; consumer != nullptr; consumer = consumer->next) {
    bool fused = false;
    for (int32_t i = 0; !fused && i < consumer->abi.input_count; i++) {
      node *producer = consumer->inputs[i] != nullptr ? producer_of(consumer->inputs[i]) : nullptr;
      if (producer == nullptr || producer->abi.output_count > 1 ||
          !has_one_use(consumer->inputs[i]))
        continue;
      TENON_TRY(try_fusion(function, producer, consumer, filter, &fused));
    }
  }
  return TENON_OK;
}

tenon_status fuse_nodes(tenon_function *function, fusion_filter filter) {
  static tenon_status (*const parts[])(tenon_function *, fusion_filter) = {
      fuse_attention, keep_codes, merge_neighbours, join_chains};
  drop_dead_nodes(function);
  for (int32_t i = 0; i < TENON_COUNT(parts); i++) {
    TENON_TRY(parts[i](function, filter));
    drop_dead_nodes(function);
  }
  return TENON_OK;
}
