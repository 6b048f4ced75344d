// Messages that give the place of a slip, and the nearest valid name.
#ifndef TENON_READING_ERRORS_H
#define TENON_READING_ERRORS_H

#include <inttypes.h>
#include <stdio.h>

#include "tenon/tenon.h"

// Returns TENON_INVALID, with a printf message, unless `condition` holds.
#define ENSURE(condition, ...) \
  if (!(condition)) return ((void)tenon_fail(TENON_INVALID, __VA_ARGS__), TENON_INVALID)

// Puts a printf prefix and a colon before the error message, unless `status` is TENON_OK.
tenon_status in_context(tenon_status status, const char *format, ...) TENON_PRINTF(2);

static inline tenon_status out_of_memory(void) {
  (void)tenon_fail(TENON_OUT_OF_MEMORY, "out of memory");
  return TENON_OUT_OF_MEMORY;
}

// Collects valid names, to tell a user which one a wrong name is nearest to.
typedef struct name_hint {
  const char *wrong;
  const char *nearest;
  int32_t distance;
  char all[512];
} name_hint;

// Returns whether `valid` is the name after all, in any letter case.
bool hint_offer(name_hint *hint, const char *valid);
// Offers each of a list that ends with nullptr, and returns the index that matches, or -1.
int32_t hint_offer_all(name_hint *hint, const char *const *valid);
// Fails with "unknown WHAT 'wrong'; did you mean ...".
tenon_status hint_fail(const name_hint *hint, const char *what);

#endif
