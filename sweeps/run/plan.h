// What is settled before the first case runs. Workers are forked, so each has it too.
#ifndef TENON_SWEEPS_RUN_PLAN_H
#define TENON_SWEEPS_RUN_PLAN_H

#include <xxhash.h>

#include "grid/grid.h"
#include "report/key_table.h"
#include "sweep.h"

typedef struct plan {
  sweep_options options;  // with the number of jobs filled in
  int32_t cpus;
  cJSON *known;
  key_table failures;  // of --failed: the keys of their case ids and of their results
} plan;

// A case with its origin.
typedef struct task {
  const suite *from;  // nullptr for that of --case
  const sweep_case *checked;
  const tenon_tile *tile;  // if not nullptr, it is only for the variants with this tile
} task;

// Cases with the same key share a reference.
static inline uint64_t sharing_key(const sweep_case *asked) {
  return asked->reference_key;
}

#endif
