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
  value_range **columns;     // the same: of each column, where fully_connected has it, or nullptr
  void **samples;            // the same: where a run leaves an f32 value, or nullptr
  int64_t run_count;
  tenon_executable *executable;
  tenon_context *context;
};

static inline void include_value(value_range *range, double value) {
  if (value < range->low && value > -INFINITY) range->low = value;
  if (value > range->high && value < INFINITY) range->high = value;
}

void widen_range(value_range *range, const float *values, int64_t count);

// A few columns with far larger values than the rest would leave those few steps. For such a
// matrix, gives what to divide each column by, and the range that is then left. For any other value
// it gives nullptr.
tenon_status balance_columns(const tenon_profile *profile, const tenon_value *matrix, region *owner,
                             const float **out_divisors, value_range *out_range);

// A private copy with constants folded, and with bias and clamp in their producers, so that the
// values between them are neither profiled nor rounded.
tenon_status prepare_for_narrowing(const tenon_function *source, tenon_function **out_copy);

#endif
