// A trial compiled for one variant of a backend, with its tensors in the backend's memory.
#ifndef TENON_SWEEPS_CHECK_EXECUTION_H
#define TENON_SWEEPS_CHECK_EXECUTION_H

#include "check/slots.h"
#include "check/trial.h"
#include "check/view.h"

enum { FAULT_SIZE = 256 };

// A logical input or output of one clone.
typedef struct operand {
  const problem_input *input;  // nullptr for an output
  int32_t output, clone;
  slot *slots;
  int32_t slot_count;  // 2 where it is planar
  view view;
} operand;

typedef struct execution {
  pool owner;
  const trial *source;
  tenon_backend *backend;
  char *last_words;
  tenon_executable *executable;
  tenon_context *context;
  slot *slots;
  int32_t slot_count;
  operand *operands;
  int32_t operand_count;
  view results[TENON_MAX_OUTPUTS];  // of the first clone, until the next run
} execution;

// `variant` is nullptr for the best. A crash in a guard page is explained in `last_words`, which
// has FAULT_SIZE bytes or is nullptr. The caller calls execution_free even after a failure.
tenon_status execution_compile(const trial *source, tenon_backend *backend, const char *variant,
                               char *last_words, execution *out);
void execution_free(execution *freed);

// Places the tensors and runs once.
tenon_status execution_run(execution *run, workbench *bench);

// Returns whether the run left alone all that it should, and its clones agree. If not, says why.
bool execution_is_clean(const execution *run, char fault[FAULT_SIZE]);

// Runs again from the same start. `fault` is left alone if that gives the same bits.
tenon_status execution_repeat(const execution *run, char fault[FAULT_SIZE]);

// The median time of one run, among runs that are submitted back to back, and a clone's share of
// it.
tenon_status context_time(tenon_context *context, double *out_seconds);
tenon_status execution_time(const execution *timed, double *out_seconds);

#endif
