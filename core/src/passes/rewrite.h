// What the passes that replace nodes share. They go by each value's `producer` and `uses`, and
// leave the nodes that they have made needless to drop_dead_nodes, which works those two out
// afresh.
#ifndef TENON_CORE_PASSES_REWRITE_H
#define TENON_CORE_PASSES_REWRITE_H

#include "ops/op.h"
#include "passes/passes.h"

static inline node *producer_of(tenon_tensor *tensor) {
  return value_of(tensor)->producer;
}

static inline bool has_one_use(tenon_tensor *tensor) {
  return value_of(tensor)->uses == 1;
}

static inline bool is_codes(const tenon_tensor *tensor) {
  return tensor->type.dtype == TENON_QS8 || tensor->type.dtype == TENON_QU8;
}

// Whether the node converts qs8 or qu8 to f32, and the other way round.
static inline bool dequantizes(const node *asked) {
  return asked != nullptr && asked->op == &op_convert && is_codes(asked->inputs[0]) &&
         asked->outputs[0]->type.dtype == TENON_F32;
}

static inline bool quantizes(const node *asked) {
  return asked->op == &op_convert && asked->inputs[0]->type.dtype == TENON_F32 &&
         is_codes(asked->outputs[0]);
}

static inline tenon_list shape_list(const tenon_type *type) {
  tenon_list shape = {type->rank};
  memcpy(shape.values, type->shape, sizeof shape.values);
  return shape;
}

// Checks a node and puts it before `place`, whose name it gets unless `options` has one.
tenon_status insert_node(tenon_function *function, node *place, tenon_node_options options,
                         tenon_tensor *const *inputs, node **out_node);
#define NODE(name, count, attributes)           \
  ((tenon_node_options){.op = (name),           \
                        .input_count = (count), \
                        .attrs = &(attributes), \
                        .attrs_size = sizeof(attributes)})

// Gives `tensor` in another shape, for a node at `place` to read.
tenon_status insert_reshape(tenon_function *function, node *place, tenon_list shape,
                            tenon_tensor **tensor);

// Removes a node, whose first result `successor` then gives in place of its own.
void replace_node(tenon_function *function, node *replaced, node *successor);

// The parts of fuse_nodes.
tenon_status fuse_attention(tenon_function *function, fusion_filter filter);
tenon_status keep_codes(tenon_function *function, fusion_filter filter);
tenon_status join_chains(tenon_function *function, fusion_filter filter);

// Whether the result is picked from the one input, and is no larger.
bool only_picks(const node *asked);

// If `product` is the second matmul of an attention, returns the first, and else nullptr.
const node *scoring_product(const node *product);

#endif
