// Checking a random graph against the unoptimised interpreter.
#ifndef TENON_SWEEPS_CHECK_GRAPH_CHECK_H
#define TENON_SWEEPS_CHECK_GRAPH_CHECK_H

#include "check/check.h"

// The `check` of graph cases. A wrong result settles `open`, and any other failure is returned.
tenon_status check_random_graph(const checker *how, const sweep_case *checked, result *open);

// A graph has several operators, so it runs on the best kernels, but for those of a named variant.
tenon_status choose_graph_variant(const char *wanted, result *open, const char **out_name);

#endif
