// Seeded random graphs of several nodes. Every value in one is a whole number that each dtype holds
// exactly, so fusion and the order of sums cannot change a result, and no tolerance is needed.
#ifndef TENON_SWEEPS_CASES_RANDOM_GRAPH_H
#define TENON_SWEEPS_CASES_RANDOM_GRAPH_H

#include "check/problem.h"

enum { MAX_GRAPH_NODES = 256 };

typedef struct graph_params {
  int64_t number;  // which graph; one with fewer nodes is the start of one with more
  int64_t nodes;
  int64_t size;  // about the most channels, rows or columns
} graph_params;

// An input "x1", "x2", …, or the result "n1", "n2", … of a node.
typedef struct graph_value {
  char name[TENSOR_NAME_SIZE];
  const tenon_value *value;
  const tenon_tensor *tensor;
  const void *data;  // of an input
  int32_t node;      // counted from 1; 0 for an input
  int64_t bound;     // on the magnitudes
  bool is_read, is_output;
  char made_by[96];  // as in "add(n1, x2)"
} graph_value;

typedef struct random_graph {
  pool owner;
  tenon_module *module;
  tenon_function *function;
  graph_value *values;  // in the order that they were made in
  int32_t value_count;
} random_graph;

// Builds the first `nodes` nodes. The outputs are the results that none of those reads and a few
// more, or with `exposes_all` every result. The caller calls random_graph_free even after a
// failure.
tenon_status random_graph_build(const sweep_case *described, uint64_t seed, int32_t nodes,
                                bool exposes_all, random_graph *out);
void random_graph_free(random_graph *freed);

#endif
