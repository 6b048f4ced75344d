// When a result is written past the caches.
#ifndef TENON_CPU_STREAMING_H
#define TENON_CPU_STREAMING_H

#include "cpu.h"

// Whether a step's operands crowd its result out of the last cache before anything can read it.
bool outgrows_caches(const tenon_step *step);

#endif
