// What --resume and --failed take from the JSONL file of an earlier sweep.
#ifndef TENON_SWEEPS_RUN_EARLIER_H
#define TENON_SWEEPS_RUN_EARLIER_H

#include "run/plan.h"

// Stands for the case and its tile.
uint64_t task_key(const task *asked);

// A grid can have a case more than once, so each is counted.
typedef struct finished {
  key_table counts;
  int64_t total;
  int32_t walk;  // another number gives all the counts back
} finished;

tenon_status finished_load(const char *path, finished *out);
// Returns whether the case is among them, and uses it up for this walk.
bool finished_take(finished *cases, const task *asked);

// Fails unless the sweep that wrote `path` got its results in the way that `header` describes.
tenon_status check_same_sweep(const char *path, const cJSON *header);

// Fills agreed->failures, and counts the cases. Known failures are left out.
tenon_status failures_load(plan *agreed, int64_t *out_count);
// Whether --failed reruns this variant of a case that failed, or any if `variant` is nullptr.
bool failures_want(const plan *agreed, const char *id, const char *backend, const char *variant);

#endif
