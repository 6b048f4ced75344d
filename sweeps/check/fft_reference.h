// The data and the reference of an fft, which cases share through the workbench.
#ifndef TENON_SWEEPS_CHECK_FFT_REFERENCE_H
#define TENON_SWEEPS_CHECK_FFT_REFERENCE_H

#include "check/trial.h"

// The size of one transform's reference, less store_bias.
typedef struct spectrum {
  double unit;     // a power of two that brings the others near 1, and has multiplied them
  double norm;     // L2
  double largest;  // magnitude of a real or imaginary part
  double ignored;  // the norm that real_inverse computes with, and then drops part of; else 0
  bool is_finite;  // if not, the others leave out what is not
} spectrum;

// The bytes that one kind of data takes in the cache.
double fft_shared_bytes(const problem *described);

// Draws the trial's problem, and sets `unrounded` and `spectra`.
tenon_status fft_reference(const sweep_case *tried, const trial_options *options, trial *made);

#endif
