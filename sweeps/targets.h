// Opening the backends that a sweep checks.
#ifndef TENON_SWEEPS_TARGETS_H
#define TENON_SWEEPS_TARGETS_H

#include "check/check.h"

enum { MAX_TARGETS = 32 };

typedef struct targets {
  tenon_backend *interpreter;
  target list[MAX_TARGETS];
  int32_t count;
  char found[MAX_TARGETS][NAME_MAX + 1];  // the names on the search path
  int32_t found_count;
} targets;

// Fails as TENON_INVALID for a wrong option or variant. `opened` starts as all zeros, and the
// caller closes it even after a failure.
tenon_status targets_open(const sweep_options *options, targets *opened);
void targets_close(targets *opened);

#endif
