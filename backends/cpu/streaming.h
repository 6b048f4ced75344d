// When a result is written past the caches.
#ifndef TENON_CPU_STREAMING_H
#define TENON_CPU_STREAMING_H

#include "cpu.h"

// The bytes of a step's operands, over those of the last caches that its threads have.
double cache_fill(const tenon_step *step);

// Whether a step's operands crowd its result out of the last cache before anything can read it.
static inline bool outgrows_caches(const tenon_step *step) {
  return cache_fill(step) > 1;
}

#endif
