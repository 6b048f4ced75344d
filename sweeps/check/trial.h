// One draw of a case's data, with all that its results are held to. Every backend and variant
// shares it.
#ifndef TENON_SWEEPS_CHECK_TRIAL_H
#define TENON_SWEEPS_CHECK_TRIAL_H

#include "check/graph.h"
#include "check/slots.h"

typedef struct trial {
  pool owner;
  problem problem;
  graph graph;          // what backends compile
  uint64_t seed;        // of this draw
  slot_list constants;  // in the first areas of the workbench
  int32_t clones;
  bool overlaps;    // input elements may share their memory
  bool is_refused;  // the interpreter refused to run it, as the case expects
  bool is_exact;    // a direct method must give the very values of the first output's reference

  void *reference[TENON_MAX_OUTPUTS];  // the interpreter's results, in the outputs' dtypes; an
                                       // fft has them only for a limit or "expect"
  void *expected[TENON_MAX_OUTPUTS];   // the grid's, or nullptr

  // These are about the first output.
  const double *unrounded;  // the reference in f64, or nullptr
  const double *bounds;  // on the error before the last rounding, or nullptr; -0 marks a term that
                         // is not finite
  const double *wide_expected;     // of an fft
  const struct spectrum *spectra;  // of an fft, one for each transform
  const void *unconverted;         // what `limit` is measured from: f32, or else the reference
  double limit;                    // negative for none
  double loss;  // the reference's own distance from `unconverted`; negative in f32
} trial;

typedef struct trial_options {
  tenon_backend *interpreter;
  uint64_t seed;
  data_kind kind;
  bool for_transforms;  // bounds are wanted for exact data too
  workbench *bench;
  int32_t clones;
} trial_options;

// Fails as TENON_OUT_OF_MEMORY if the case does not fit the machine. The caller calls trial_free
// even after a failure.
tenon_status trial_create(const sweep_case *tried, const trial_options *options, trial *out);
void trial_free(trial *freed);

// For slots_place. Exact data is aligned only to its elements, and real data to cache lines.
static inline int32_t misalignment(const problem *drawn, const tenon_tensor *tensor) {
  return drawn->kind == DATA_EXACT ? tenon_dtype_size(tensor->type.dtype) : 0;
}

// Whether the draw does not depend on the kind of data.
bool trial_is_pinned(const trial *asked);

#endif
