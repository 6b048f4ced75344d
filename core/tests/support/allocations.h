// Stands in front of the allocator, to count allocations, find leaks, and make one of them fail.
#ifndef TENON_TESTS_ALLOCATIONS_H
#define TENON_TESTS_ALLOCATIONS_H

#include "tenon/tenon.h"

typedef struct allocations {
  int64_t made;      // the failed one too
  int64_t live;      // made and not freed
  bool failed_ours;  // the one that failed was Tenon's own, and not one inside the C library
} allocations;

// Fails allocation number `failing`, counted from 1; 0 fails none. Tenon's own count on all
// threads. Those of other libraries count on this one, unless `only_ours` spares them, as a driver
// needs.
void allocations_start(int64_t failing, bool only_ours);
allocations allocations_stop(void);

// For other things than host memory: whether one may be made, and that it was made or released.
bool allocations_admit(void);
void allocations_add(void *made);
void allocations_remove(const void *released);

#endif
