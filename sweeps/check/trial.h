// One draw of a case's data, with all that its results are held to. Every backend and variant
// shares it.
#ifndef TENON_SWEEPS_CHECK_TRIAL_H
#define TENON_SWEEPS_CHECK_TRIAL_H

#include "check/graph.h"

typedef struct trial {
  pool owner;
  problem problem;
  graph graph;      // what backends compile
  bool is_refused;  // the interpreter refused to run it, as the case expects

  void *reference[TENON_MAX_OUTPUTS];  // the interpreter's results, in the outputs' dtypes
  void *expected[TENON_MAX_OUTPUTS];   // the grid's, or NULL

  // These are about the first output.
  const double *unrounded;  // the reference in f64, or NULL
  const double *bounds;     // on the error before the last rounding, or NULL
  bool is_exact;            // a direct method must give the reference's very values
  const void *unconverted;  // what `limit` is measured from: f32, or else the reference
  double limit;             // negative for none
  double loss;              // the reference's own distance from `unconverted`; negative in f32
} trial;

typedef struct trial_options {
  tenon_backend *interpreter;
  uint64_t seed;
  data_kind kind;
  bool for_transforms;  // bounds are wanted for exact data too
} trial_options;

// Fails as TENON_OUT_OF_MEMORY if the case does not fit the machine. The caller calls trial_free
// even after a failure.
tenon_status trial_create(const sweep_case *tried, const trial_options *options, trial *out);
void trial_free(trial *freed);

// Whether the draw does not depend on the kind of data.
bool trial_is_pinned(const trial *asked);

#endif
