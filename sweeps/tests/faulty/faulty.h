// A backend with plain kernels, and a variant for each of the faults that the checker must find.
// A variant's name is its fault. Those that start with "right" have none.
#ifndef TENON_SWEEPS_TESTS_FAULTY_H
#define TENON_SWEEPS_TESTS_FAULTY_H

#include <string.h>

#include "tenon/backend.h"

// A call, with its first inputs and its outputs in f64. Quantized values are their codes.
typedef struct job {
  const tenon_call *call;
  const tenon_node *node;
  double *inputs[4];  // nullptr where absent
  double *outputs[2];
} job;

static inline bool plants(const tenon_step *step, const char *fault) {
  return strcmp(step->kernel->name, fault) == 0;
}

// For loops: which of a few faults, counted from 1, the variant plants; else 0.
static inline int32_t planted(const tenon_step *step, const char *const *faults) {
  for (int32_t i = 0; faults[i] != nullptr; i++) {
    if (plants(step, faults[i])) return i + 1;
  }
  return 0;
}

#define FAULTS(...) ((const char *const[]){__VA_ARGS__, nullptr})

void faulty_product(const job *given);
void faulty_conv2d(const job *given);
void faulty_reduce(const job *given);
void faulty_convert(const job *given);

// These two work on the tensors as they are stored.
tenon_status faulty_fft(const tenon_call *call);
const char *refuse_fft(const tenon_step *step);

extern const tenon_memory device_memory;

#endif
