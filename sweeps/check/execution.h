// A trial compiled for one variant of a backend, with its tensors in the backend's memory.
#ifndef TENON_SWEEPS_CHECK_EXECUTION_H
#define TENON_SWEEPS_CHECK_EXECUTION_H

#include "check/trial.h"

typedef struct execution {
  pool owner;
  tenon_executable *executable;
  tenon_context *context;
  tenon_buffer **buffers;  // the inputs, then the outputs
  int32_t buffer_count;
  void *results[TENON_MAX_OUTPUTS];
} execution;

// Compiles, runs once, and fetches the results. `variant` is NULL for the best. The caller calls
// execution_free even after a failure.
tenon_status execution_start(const trial *source, tenon_backend *backend, const char *variant,
                             execution *out);
void execution_free(execution *freed);

// The median time of one run, among runs that are submitted back to back.
tenon_status execution_time(const execution *timed, double *out_seconds);

#endif
