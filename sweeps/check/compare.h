// Judging results against a trial.
#ifndef TENON_SWEEPS_CHECK_COMPARE_H
#define TENON_SWEEPS_CHECK_COMPARE_H

#include "check/trial.h"

// The error ratio of a wrong NaN or infinity, and the cap on all others.
#define WORST_RATIO 1e30

typedef struct verdict {
  double ratio;       // of the worst error to its bound; above 1 is a failure
  bool limit_raised;  // the limit against f32 held only once raised to the format's own loss
  char message[384];  // about a failure
} verdict;

// `results` has the data of each output.
void judge_results(const trial *against, void *const *results, tenon_numerics numerics,
                   verdict *out);

// Holds the interpreter to the grid's "expect".
void judge_reference(const trial *against, verdict *out);

// Whether the first output is all zeros, saturated or not finite.
bool trial_is_weak(const trial *asked);

#endif
