// A result as a JSONL record.
#ifndef TENON_SWEEPS_RUN_RECORD_H
#define TENON_SWEEPS_RUN_RECORD_H

#include "check/check.h"
#include "run/plan.h"

// `info` is about the result's backend. Returns nullptr when memory runs out.
cJSON *record_make(const plan *agreed, const task *done, const tenon_backend_info *info,
                   const result *found);

// Marks the fastest of a case's records on each backend.
void mark_fastest(cJSON *list);

#endif
