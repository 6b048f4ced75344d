// Making a failing case small.
#ifndef TENON_SWEEPS_CHECK_SHRINK_H
#define TENON_SWEEPS_CHECK_SHRINK_H

#include "grid/case.h"

typedef enum shrink_answer {
  SHRINK_PASSES,
  SHRINK_FAILS,  // in the way that the first case did
  SHRINK_STOP,   // it may not be tried, nor may any other
} shrink_answer;

// The candidate is valid, and lives until this returns.
typedef shrink_answer shrink_test(void *user, const sweep_case *candidate);

// Resets parameters and lowers numbers for as long as the case fails, and writes the id of the last
// that did. The same answers give the same candidates. The case must not need its grid.
void shrink_case(const sweep_case *failing, shrink_test *test, void *user, char *id, size_t size);

#endif
