// Checking one case on every chosen backend and variant.
#ifndef TENON_SWEEPS_CHECK_CHECK_H
#define TENON_SWEEPS_CHECK_CHECK_H

#include <limits.h>

#include "check/error_map.h"
#include "check/workbench.h"
#include "grid/case.h"
#include "sweep.h"

typedef enum outcome {
  OUTCOME_PASS,
  OUTCOME_FAIL,
  OUTCOME_UNSUPPORTED,
  OUTCOME_SKIPPED,
  OUTCOME_CRASH,
  OUTCOME_TIMEOUT,
} outcome;

typedef struct target {
  const char *given;  // the name or path that opened it
  tenon_backend *backend;
} target;

typedef struct result {
  const target *target;
  const tenon_variant_info *variant;  // nullptr where no kernel ran
  outcome outcome;
  double error_ratio;
  bool is_weak, limit_raised;
  bool was_barred;   // by `admit`
  const char *data;  // the kind that failed, or was the last to run
  double seconds;    // 0 if it was not timed
  double operations, bytes;
  uint64_t signature;  // of the node, for a tuning file; 0 for none
  char message[1024];
  char dump[PATH_MAX];
  error_places places;
  char shrunk[1024];  // the id of a smaller case that fails too, or empty
} result;

typedef struct checker {
  const sweep_options *options;
  tenon_backend *interpreter;
  const target *targets;
  int32_t target_count;
  const tenon_tile *tile;  // if not nullptr, only the variants with this tile
  tenon_status (*report)(void *user, const sweep_case *checked, const result *found);
  void *user;

  // Both or neither are set. They enclose all that a backend does for one result, so that a process
  // that dies in between can be blamed on it. `admit` may instead settle the result and return
  // false, and the backend is then left alone. `leave` gets the backend's status.
  bool (*admit)(void *user, const sweep_case *checked, result *open);
  void (*leave)(void *user, const result *open, tenon_status status);
  char *last_words;  // if not nullptr, the message for a crash, with the size of a result's

  workbench *bench;
} checker;

// Whether the checker would try this variant on the case.
bool checker_offers(const checker *how, const sweep_case *checked,
                    const tenon_variant_info *variant);

// Adds "where", "picture" and "shrunk" to a result's record, where it has them.
void result_add_details(const result *found, cJSON *record);

// Reports at least one result for each target, unless a tile is given. It fails only where a report
// or a dump cannot be written.
tenon_status check_case(const checker *how, const sweep_case *checked);

#endif
