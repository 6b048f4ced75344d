// What changed between a baseline and a later run.
#ifndef TENON_SWEEPS_REPORT_CHANGES_H
#define TENON_SWEEPS_REPORT_CHANGES_H

#include "report/records.h"

enum { SLOWDOWNS_SHOWN = 20 };

typedef struct changes {
  double slowdown;   // the ratio of times above which one counts
  key_table before;  // results, and each case on each backend
  int64_t results_before, results_met;
  int64_t new_failures, new_unsupported, slowdowns, fixed;
  double log_ratios;
  int64_t timed;
  struct slowdown {
    double ratio;
    char line[512];
  } worst[SLOWDOWNS_SHOWN];  // the largest first
} changes;

void changes_start(changes *found, double slowdown);
void changes_free(changes *found);
tenon_status changes_load(changes *found, const char *baseline);
// Prints new failures and newly unsupported cases as they come.
tenon_status changes_add(changes *found, const case_records *added);
// Returns whether anything got worse.
bool changes_print(const changes *found);

#endif
