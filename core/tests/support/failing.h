// Running out of memory at every possible moment.
#ifndef TENON_TESTS_FAILING_H
#define TENON_TESTS_FAILING_H

#include "allocations.h"
#include "with_cmocka.h"

// Calls `attempt` with its first allocation failed, then its second, and so on until none is left.
// Each call must say that memory ran out, and leak nothing. Returns how many there were.
int64_t fail_in_turn(tenon_status (*attempt)(const void *argument), const void *argument,
                     bool only_ours, const char *label);

#endif
