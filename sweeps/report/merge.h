// sweep-report: the reports of several JSONL files together, and what changed since an earlier run.
#ifndef TENON_SWEEPS_REPORT_MERGE_H
#define TENON_SWEEPS_REPORT_MERGE_H

#include "sweep.h"

// docs/reports.md describes each option. Lists end with nullptr.
typedef struct merge_options {
  const char *const *inputs;
  const char *const *baselines;
  double slowdown;
  const char *reports[REPORT_KINDS];  // paths, or nullptr
} merge_options;

sweep_exit merge_run(const merge_options *options);

#endif
