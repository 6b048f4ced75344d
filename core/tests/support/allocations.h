// Stands in front of the allocator, to count allocations, find leaks, and make one of them fail.
#ifndef TENON_TESTS_ALLOCATIONS_H
#define TENON_TESTS_ALLOCATIONS_H

#include "tenon/tenon.h"

typedef struct allocations {
  int64_t made;      // the failed one too
  int64_t live;      // made and not freed
  bool failed_ours;  // the one that failed was Tenon's own, and not one inside the C library
} allocations;

// Watches all threads, and fails allocation number `failing`, counted from 1; 0 fails none. With
// `only_ours`, those of other libraries are left alone, as a driver's must be.
void allocations_start(int64_t failing, bool only_ours);
allocations allocations_stop(void);

// For other things than host memory: whether one may be made, and that it was made or released.
bool allocations_admit(void);
void allocations_add(void *made);
void allocations_remove(const void *released);

#endif
