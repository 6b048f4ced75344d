// What the precision pass reads of a profile.
#ifndef TENON_CORE_PASSES_PROFILE_H
#define TENON_CORE_PASSES_PROFILE_H

#include "module.h"

// Of the finite values, and 0.
typedef struct value_range {
  double low, high;
} value_range;

struct tenon_profile {
  const tenon_function *source;
  tenon_function *function;  // the source's prepared copy
  value_range *ranges;       // by the index of that copy's values
  void **samples;            // the same: where a run leaves an f32 value, or NULL
  int64_t run_count;
  tenon_executable *executable;
  tenon_context *context;
};

void widen_range(value_range *range, const float *values, int64_t count);

// A private copy with constants folded, and with bias and clamp in their producers, so that the
// values between them are neither profiled nor rounded.
tenon_status prepare_for_narrowing(const tenon_function *source, tenon_function **out_copy);

#endif
