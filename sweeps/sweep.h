// A whole sweep, as sweep-runner runs it. It prints to standard output and standard error.
#ifndef TENON_SWEEPS_SWEEP_H
#define TENON_SWEEPS_SWEEP_H

#include "tenon/tenon.h"

typedef enum sweep_exit {
  SWEEP_PASSED = 0,
  SWEEP_FAILED = 1,
  SWEEP_BAD_USAGE = 2,
  SWEEP_NOTHING_CHECKED = 3,
} sweep_exit;

typedef enum report_kind {
  REPORT_JSONL,
  REPORT_JUNIT,
  REPORT_HTML,
  REPORT_TUNING,
  REPORT_KINDS
} report_kind;

// Their rows in a table for getopt_long. A code is 1 + the kind.
#define REPORT_FLAG(name, kind) {name, required_argument, nullptr, 1 + (kind)}
#define REPORT_FLAGS                                                      \
  REPORT_FLAG("jsonl", REPORT_JSONL), REPORT_FLAG("junit", REPORT_JUNIT), \
      REPORT_FLAG("html", REPORT_HTML), REPORT_FLAG("tuning", REPORT_TUNING)

// docs/sweep-runner.md describes each option. Lists end with nullptr.
typedef struct sweep_options {
  const char *program;  // for the commands that repeat a failure
  const char *const *grids;
  const char *const *backends;
  const tenon_option *options;
  int32_t option_count;
  const tenon_option *dimensions;  // of models; each value is a count
  int32_t dimension_count;

  const char *case_id;
  const char *const *suites;
  const char *const *filters;
  double sample;
  int64_t shard, shard_count;  // shards count from 1
  uint64_t seed;
  const char *resume, *failed, *known;

  const char *variant;
  bool exact_data, real_data;
  int32_t clones;  // copies of a case in one function; at least 1
  int32_t jobs;    // processes that check cases at once, or 0; the checker sees at least 1
  double timeout;
  bool in_process, no_shrink;

  bool list, list_backends, time, verbose;
  const char *reports[REPORT_KINDS];  // paths, or nullptr
  const char *dump;
} sweep_options;

// If a signal stopped the sweep, it is raised again once the reports are complete.
sweep_exit sweep_run(const sweep_options *options);

// Prints the message of a status other than TENON_OK, and gives the exit status for it.
sweep_exit sweep_complain(const char *program, tenon_status status);

#endif
