// The progress bar, which shows only where standard error is a terminal.
#ifndef TENON_SWEEPS_REPORT_PROGRESS_H
#define TENON_SWEEPS_REPORT_PROGRESS_H

#include "support.h"

typedef struct progress {
  int64_t total, done;
  double start, last_drawn;
  bool is_terminal, is_shown;
} progress;

void progress_start(progress *bar, int64_t total);
// Counts one case.
void progress_advance(progress *bar, int64_t failures);
// Comes before any other output.
void progress_hide(progress *bar);

#endif
