// Joins elementwise nodes into chains, each of which is one pass over memory.
#include "ops/op.h"
#include "passes/usage.h"

// Integers wrap at each step, and a chain rounds only once, so it has none of those.
static bool is_chainable(const node *each) {
  const uint32_t dtypes =
      TENON_DTYPE_BIT(TENON_F32) | TENON_DTYPES_HALF | TENON_DTYPE_BIT(TENON_BOOL);
  return tenon_dtype_in(each->inputs[0]->type.dtype, dtypes) &&
         tenon_chain_of(each->abi.op, each->attrs).count > 0;
}

typedef struct joined {
  tenon_chain_attrs attrs;
  tenon_tensor *inputs[TENON_CHAIN_INPUTS];
  int32_t input_count;
} joined;

// Appends the links of `source`, where `inner` stands for the last link so far. Returns whether
// they fit.
static bool append(joined *chain, const node *source, const tenon_tensor *inner) {
  const tenon_chain_attrs added = tenon_chain_of(source->abi.op, source->attrs);
  const int32_t before = chain->attrs.count;
  if (before + added.count > TENON_CHAIN_LINKS) return false;
  int32_t slots[TENON_CHAIN_INPUTS] = {0};
  for (int32_t i = 0; i < source->abi.input_count && source->inputs[i] != NULL; i++) {
    slots[i] = TENON_CHAIN_INPUTS + before - 1;
    if (source->inputs[i] == inner) continue;
    slots[i] = 0;
    while (slots[i] < chain->input_count && chain->inputs[slots[i]] != source->inputs[i])
      slots[i]++;
    if (slots[i] == TENON_CHAIN_INPUTS) return false;
    if (slots[i] == chain->input_count) chain->inputs[chain->input_count++] = source->inputs[i];
  }
  for (int32_t i = 0; i < added.count; i++) {
    tenon_link *link = &chain->attrs.links[chain->attrs.count++];
    *link = added.links[i];
    for (int32_t j = 0; j < 3; j++) {
      const int32_t from = j < tenon_fn_operands(link->fn) ? link->operands[j] : 0;
      link->operands[j] = from < TENON_CHAIN_INPUTS ? slots[from] : from + before;
    }
  }
  return true;
}

static void count_reads(usage *uses, const node *reader, int64_t by) {
  for (int32_t i = 0; i < reader->abi.input_count; i++) {
    if (reader->inputs[i] != NULL) uses[value_of(reader->inputs[i])->index].count += by;
  }
}

// A producer with a smaller result stays apart, or else its work would be repeated.
static tenon_status try_joining(tenon_function *function, usage *uses, node *consumer,
                                tenon_tensor *inner, fusion_filter filter, bool *out_joined) {
  node *producer = uses[value_of(inner)->index].producer;
  int64_t reads = 0;
  for (int32_t i = 0; i < consumer->abi.input_count; i++) reads += consumer->inputs[i] == inner;
  if (producer == NULL || uses[value_of(inner)->index].count != reads ||
      inner->elements != consumer->outputs[0]->elements || !is_chainable(producer))
    return TENON_OK;
  joined chain = {.input_count = 0};
  if (!append(&chain, producer, NULL) || !append(&chain, consumer, inner)) return TENON_OK;
  tenon_node abi = consumer->abi;
  abi.op = op_chain.info.name;
  abi.name = producer->abi.name;
  abi.attrs = &chain.attrs;
  abi.inputs = (const tenon_tensor *const *)chain.inputs;
  abi.input_count = chain.input_count;
  if (!filter.accepts(filter.argument, &abi)) return TENON_OK;

  joined *kept = region_copy(&function->module->region, &chain, sizeof chain);
  if (kept == NULL) return fail_no_memory();
  count_reads(uses, producer, -1);
  count_reads(uses, consumer, -1);
  function_remove_node(function, producer);
  consumer->op = &op_chain;
  consumer->abi = abi;
  consumer->abi.attrs = consumer->attrs = &kept->attrs;
  consumer->inputs = kept->inputs;
  consumer->abi.inputs = (const tenon_tensor *const *)kept->inputs;
  count_reads(uses, consumer, 1);
  *out_joined = true;
  return TENON_OK;
}

tenon_status join_chains(tenon_function *function, usage *uses, fusion_filter filter) {
  for (node *consumer = function->first; consumer != NULL; consumer = consumer->next) {
    for (bool grew = is_chainable(consumer); grew;) {
      grew = false;
      for (int32_t i = 0; !grew && i < consumer->abi.input_count && consumer->inputs[i] != NULL;
           i++)
        TENON_TRY(try_joining(function, uses, consumer, consumer->inputs[i], filter, &grew));
    }
  }
  return TENON_OK;
}
