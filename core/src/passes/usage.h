// What the two kinds of fusion share.
#ifndef TENON_CORE_PASSES_USAGE_H
#define TENON_CORE_PASSES_USAGE_H

#include "passes/passes.h"

// Of one value. Being an output of the function counts as a use.
typedef struct usage {
  node *producer;  // if it has no other result
  int64_t count;
} usage;

// `uses` goes by value index.
tenon_status join_chains(tenon_function *function, usage *uses, fusion_filter filter);

#endif
