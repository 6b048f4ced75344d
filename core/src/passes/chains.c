// Joins elementwise nodes into chains, each of which is one pass over memory, with the conversions
// from and to qs8 or qu8 around them.
#include "passes/rewrite.h"

// Integers wrap at each step, and a chain rounds only once, so it has none of those.
static bool is_chainable(const node *each) {
  const uint32_t dtypes =
      TENON_DTYPE_BIT(TENON_F32) | TENON_DTYPES_HALF | TENON_DTYPE_BIT(TENON_BOOL);
  return each->op == &op_chain || (tenon_dtype_in(each->inputs[0]->type.dtype, dtypes) &&
                                   link_of(each).fn != TENON_FN_COUNT);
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
  int32_t slots[TENON_CHAIN_INPUTS] = {};
  for (int32_t i = 0; i < source->abi.input_count && source->inputs[i] != nullptr; i++) {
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

// Makes `changed` the chain, if the filter accepts that.
static tenon_status try_chain(tenon_function *function, node *changed, const char *name,
                              const joined *chain, fusion_filter filter, bool *out_made) {
  joined *kept = region_copy(&function->module->region, chain, sizeof *chain);
  if (kept == nullptr) return fail_no_memory();
  node made = *changed;
  made.op = &op_chain;
  made.abi.op = op_chain.info.name;
  made.abi.name = name;
  made.abi.attrs = made.attrs = &kept->attrs;
  made.inputs = kept->inputs;
  made.abi.inputs = (const tenon_tensor *const *)kept->inputs;
  made.abi.input_count = kept->input_count;
  TENON_TRY(node_derive(&function->module->region, &made));
  *out_made = filter.accepts(filter.argument, &made.abi);
  if (!*out_made) return TENON_OK;
  count_reads(changed, -1);
  *changed = made;
  count_reads(changed, 1);
  return TENON_OK;
}

// A producer with a smaller result stays apart, or else its work would be repeated.
static tenon_status try_joining(tenon_function *function, node *consumer, tenon_tensor *inner,
                                fusion_filter filter, bool *out_joined) {
  node *producer = producer_of(inner);
  int64_t reads = 0;
  for (int32_t i = 0; i < consumer->abi.input_count; i++) reads += consumer->inputs[i] == inner;
  if (producer == nullptr || value_of(inner)->uses != reads ||
      inner->elements != consumer->outputs[0]->elements || !is_chainable(producer) ||
      is_codes(inner))
    return TENON_OK;
  joined chain = {.input_count = 0};
  if (!append(&chain, producer, nullptr) || !append(&chain, consumer, inner)) return TENON_OK;
  if (is_codes(consumer->outputs[0])) chain.attrs.quantized_to = consumer->outputs[0]->type.dtype;
  TENON_TRY(try_chain(function, consumer, producer->abi.name, &chain, filter, out_joined));
  if (*out_joined) count_reads(producer, -1);
  return TENON_OK;
}

// Codes are less to read than their reals, so each reader dequantizes them for itself.
static tenon_status read_codes(tenon_function *function, node *reader, fusion_filter filter) {
  joined chain = {tenon_chain_of(reader->abi.op, reader->attrs)};
  bool changes = false;
  for (int32_t i = 0; i < reader->abi.input_count && reader->inputs[i] != nullptr; i++) {
    const node *producer = producer_of(reader->inputs[i]);
    changes |= dequantizes(producer);
    chain.inputs[chain.input_count++] =
        dequantizes(producer) ? producer->inputs[0] : reader->inputs[i];
  }
  return changes ? try_chain(function, reader, reader->abi.name, &chain, filter, &changes)
                 : TENON_OK;
}

tenon_status join_chains(tenon_function *function, fusion_filter filter) {
  for (node *consumer = function->first; consumer != nullptr; consumer = consumer->next) {
    if (is_chainable(consumer)) TENON_TRY(read_codes(function, consumer, filter));
    for (bool grew = is_chainable(consumer) || quantizes(consumer); grew;) {
      grew = false;
      for (int32_t i = 0; !grew && i < consumer->abi.input_count && consumer->inputs[i] != nullptr;
           i++)
        TENON_TRY(try_joining(function, consumer, consumer->inputs[i], filter, &grew));
    }
  }
  return TENON_OK;
}
