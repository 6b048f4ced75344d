// The passes. Each rewrites a private copy of a function in place.
#ifndef TENON_CORE_PASSES_PASSES_H
#define TENON_CORE_PASSES_PASSES_H

#include "module.h"

// Drops the nodes that no output depends on, and those whose results are all empty, which become
// constants. Works out each value's producer and uses.
void drop_dead_nodes(tenon_function *function);

// Evaluates on the interpreter the nodes whose inputs are all constants: every one, or only those
// behind an input that has to be constant. Then checks that those inputs are.
tenon_status fold_constants(tenon_function *function, bool only_required);

typedef struct fusion_filter {
  bool (*accepts)(const void *argument, const tenon_node *fused);
  const void *argument;
} fusion_filter;

// Makes attention nodes, moves conversions, merges nodes into their neighbours, and joins
// elementwise ones into chains, each where the filter accepts the result.
tenon_status fuse_nodes(tenon_function *function, fusion_filter filter);

// Repeats stretches of nodes for parts of a batch, where their tensors would not fit the cache.
tenon_status split_batches(tenon_function *function, int64_t cache_bytes);

#endif
