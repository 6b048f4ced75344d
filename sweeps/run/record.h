// A result as a JSONL record.
#ifndef TENON_SWEEPS_RUN_RECORD_H
#define TENON_SWEEPS_RUN_RECORD_H

#include "check/check.h"
#include "report/text.h"
#include "run/plan.h"

// Returns NULL when memory runs out.
cJSON *record_make(const plan *agreed, const task *done, const result *found);

// Adds what depends on the case's other records, and appends their lines.
tenon_status records_finish(cJSON *list, byte_list *lines);

#endif
