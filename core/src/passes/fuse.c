#include "ops/op.h"
#include "passes/usage.h"

// Replaces two nodes by a copy of one that has absorbed the other, if the filter accepts that. The
// copy stands in the consumer's place, where everything that it reads has been computed.
static tenon_status try_fusion(tenon_function *function, node *producer, node *consumer,
                               fusion_filter filter, bool *out_fused) {
  region *owner = &function->module->region;
  const bool keeps_producer = producer->op->absorb != NULL;
  if (!keeps_producer && consumer->op->absorb_input == NULL) return TENON_OK;
  const node *kept = keeps_producer ? producer : consumer;
  node fused = *kept;
  fused.attrs = region_copy(owner, kept->attrs, kept->op->info.attrs_size);
  fused.inputs = region_copy(owner, kept->inputs, kept->abi.input_count * sizeof(tenon_tensor *));
  if (fused.attrs == NULL || fused.inputs == NULL) return fail_no_memory();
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

tenon_status fuse_nodes(tenon_function *function, fusion_filter filter) {
  usage *uses =
      region_allocate(&function->module->region, function->module->value_count, sizeof *uses);
  if (uses == NULL) return fail_no_memory();
  for (const function_output *output = function->outputs; output != NULL; output = output->next) {
    uses[output->value->index].count++;
  }
  for (node *each = function->first; each != NULL; each = each->next) {
    if (each->abi.output_count == 1) uses[value_of(each->outputs[0])->index].producer = each;
    for (int32_t i = 0; i < each->abi.input_count; i++) {
      if (each->inputs[i] != NULL) uses[value_of(each->inputs[i])->index].count++;
    }
  }
  for (node *consumer = function->first; consumer != NULL; consumer = consumer->next) {
    bool fused = false;
    for (int32_t i = 0; !fused && i < consumer->abi.input_count; i++) {
      if (consumer->inputs[i] == NULL) continue;
      const usage *use = &uses[value_of(consumer->inputs[i])->index];
      if (use->count != 1 || use->producer == NULL) continue;
      TENON_TRY(try_fusion(function, use->producer, consumer, filter, &fused));
    }
  }
  return join_chains(function, uses, filter);
}
