// Cases on their way to a worker. A case travels as the values of its suite's axes. These point
// into the grids, which lie at the same addresses in a forked process.
#ifndef TENON_SWEEPS_RUN_BATCH_H
#define TENON_SWEEPS_RUN_BATCH_H

#include "report/text.h"
#include "run/plan.h"

// Comes before the deaths and the tasks of a batch.
typedef struct batch_head {
  int32_t first, count;  // the tasks before `first` are done already
  int32_t death_count;
  size_t task_bytes;
} batch_head;

tenon_status task_pack(const task *packed, byte_list *to);

// A task with all that it points to.
typedef struct unpacked_task {
  task task;
  sweep_case checked;
  scope scope;
  cJSON values[MAX_BINDINGS];
} unpacked_task;

// Both move `*from` past one task. The caller calls case_free even after a failure.
void task_skip(const char **from);
tenon_status task_unpack(const plan *agreed, const char **from, unpacked_task *out);

#endif
