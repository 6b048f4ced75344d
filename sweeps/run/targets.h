// Opening the backends that a sweep checks, and describing them to a process that has not.
#ifndef TENON_SWEEPS_RUN_TARGETS_H
#define TENON_SWEEPS_RUN_TARGETS_H

#include "check/check.h"
#include "run/plan.h"

enum { MAX_TARGETS = 32, MESSAGE_BYTES = sizeof(((result *)nullptr)->message) };

typedef struct backend_names {
  char list[MAX_TARGETS][NAME_MAX + 1];
  int32_t count;
} backend_names;

// The plug-ins on the search path, each once. None is loaded.
tenon_status find_backends(backend_names *out);

typedef struct targets {
  tenon_backend *interpreter;
  target list[MAX_TARGETS];
  int32_t count;
  backend_names found;
  bool is_quiet;  // another process has given the warnings of opening them
  char *opening;  // if not nullptr, gets the name of each before it is opened; MESSAGE_BYTES long
} targets;

// Fails as TENON_INVALID for a wrong option or variant. The caller closes `opened` even after a
// failure.
tenon_status targets_open(const plan *agreed, targets *opened);
void targets_close(targets *opened);

// The "backends" list of a JSONL header.
cJSON *targets_describe(const targets *opened);
// Reads one of a backend's "variants" back. Its strings are the JSON's.
tenon_variant_info variant_from_json(const cJSON *json);
cJSON *tile_json(const tenon_tile *tile);
tenon_tile tile_from_json(const cJSON *json);

#endif
