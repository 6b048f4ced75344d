// A problem as a function of one node, and running it.
#ifndef TENON_SWEEPS_CHECK_GRAPH_H
#define TENON_SWEEPS_CHECK_GRAPH_H

#include "check/problem.h"

typedef struct graph {
  tenon_module *module;  // the caller destroys it, even after a failure
  tenon_function *function;
  const tenon_value *outputs[TENON_MAX_OUTPUTS];  // of the last clone
} graph;

typedef struct port_name {
  char text[32];
} port_name;

// Clones count from 0, and the first has the plain names.
port_name name_in_clone(const char *name, int32_t clone);

// Adds the node `clones` times, each with ports of its own. Borrows the constants' data. Before the
// draw, constants are placeholders.
tenon_status graph_build(const problem *source, int32_t clones, graph *out);

// Builds `plain`, and has the precision pass turn it into `dtype`, with narrow inputs and outputs.
tenon_status graph_build_converted(const problem *plain, int32_t clones, tenon_dtype dtype,
                                   tenon_backend *interpreter, graph *out);

// Runs a problem unoptimised on host memory. Results that are nullptr are allocated from its pool.
tenon_status run_reference(const problem *source, tenon_backend *interpreter,
                           void *results[TENON_MAX_OUTPUTS]);

// The input that gives the first output's contents before a run, or nullptr.
const problem_input *old_output(const problem *source);

// Whether a run binds the input.
static inline bool is_port(const problem_input *input) {
  return !input->is_absent && !input->is_constant && input->role != ROLE_OLD_OUTPUT;
}

#endif
