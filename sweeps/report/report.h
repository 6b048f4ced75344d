// What a sweep prints, and its JSONL file.
#ifndef TENON_SWEEPS_REPORT_REPORT_H
#define TENON_SWEEPS_REPORT_REPORT_H

#include "check/check.h"
#include "grid/grid.h"
#include "report/progress.h"

typedef struct report {
  const sweep_options *options;
  const suite *suite;  // that the current case is from, or NULL
  FILE *jsonl;
  progress bar;
  int64_t passed, failed, unsupported, skipped, weak, raised;
} report;

// Writes the headers.
tenon_status report_start(report *made, const checker *how, const grid *grids, int32_t grid_count,
                          int64_t case_count);
// Has the signature of checker.report.
tenon_status report_result(void *user, const sweep_case *checked, const result *found);
// Prints the summary.
void report_summary(report *made);
tenon_status report_close(report *made);

#endif
