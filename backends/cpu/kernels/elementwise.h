// Elementwise chains.
#ifndef TENON_CPU_KERNELS_ELEMENTWISE_H
#define TENON_CPU_KERNELS_ELEMENTWISE_H

#include "common/walk.h"
#include "kernels/declare.h"

typedef struct elementwise_plan {
  tenon_chain_attrs chain;
  walk over;
  int32_t buffers[TENON_CHAIN_LINKS];  // which one each link writes to
  double cycles;
  tenon_scaling sum_scaling;  // with the clamp in it, if the chain is only a sum of codes
} elementwise_plan;

typedef struct elementwise_job {
  const tenon_call *call;
  const elementwise_plan *plan;
} elementwise_job;

// These compute the elements of the result from `begin` to before `end`.
typedef void elementwise_reals_function(const elementwise_job *job, int64_t begin, int64_t end);
typedef elementwise_reals_function elementwise_integers_function;

#define ELEMENTWISE_KERNELS(KERNEL) \
  KERNEL(elementwise_integers)      \
  KERNEL(elementwise_reals)
DECLARE_KERNELS(ELEMENTWISE_KERNELS)

#endif
