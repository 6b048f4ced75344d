// All the reports of a sweep. Each is written as the results come, so none has to hold them.
#ifndef TENON_SWEEPS_REPORT_REPORT_H
#define TENON_SWEEPS_REPORT_REPORT_H

#include "report/console.h"

// One kind of file. `state` is the format's own; `close` is also called if `open` failed.
typedef struct report_format {
  size_t state_size;
  tenon_status (*open)(void *state, FILE *to, const cJSON *header);
  tenon_status (*add)(void *state, FILE *to, const case_records *added);
  tenon_status (*close)(void *state, FILE *to, const console *counts);
} report_format;

extern const report_format junit_format, html_format, tuning_format;

typedef struct report {
  console console;
  const cJSON *header;
  struct report_file {
    const char *path;
    FILE *stream;
    void *state;
  } files[REPORT_KINDS];
  char draft[PATH_MAX + 16];  // of the JSONL file, until it replaces the one that is carried on
} report;

typedef struct report_setup {
  const char *const *paths;   // for each kind, a path or nullptr
  const char *const *inputs;  // the files that must not be overwritten; ended by nullptr
  const char *carried_on;     // if not nullptr, a JSONL file whose results come first
  const cJSON *header;        // valid UTF-8; outlives the report
} report_setup;

// `made` starts as all zeros but for the console's settings. The caller calls report_close even
// after a failure.
tenon_status report_open(report *made, const report_setup *setup);
// `user` is the report.
tenon_status report_add(void *user, const case_records *added);
// Completes the files, however many results came.
tenon_status report_close(report *made);

#endif
