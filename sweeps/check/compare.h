// Judging results against a trial.
#ifndef TENON_SWEEPS_CHECK_COMPARE_H
#define TENON_SWEEPS_CHECK_COMPARE_H

#include "check/error_map.h"
#include "check/trial.h"
#include "check/view.h"

typedef struct verdict {
  double ratio;       // of the worst error to its bound; above 1 is a failure
  bool limit_raised;  // the limit against f32 held only once raised to the format's own loss
  // These two are set only for a failure.
  char message[512];
  error_places places;
} verdict;

// `results` has each output.
void judge_results(const trial *against, const view *results, tenon_numerics numerics,
                   verdict *out);

// Holds the interpreter to the grid's "expect".
void judge_reference(const trial *against, verdict *out);

// Whether the first output is all zeros, saturated or not finite.
bool trial_is_weak(const trial *asked);

#endif
