// Helpers for failing, and for reading callers' structs.
#ifndef TENON_CORE_STATUS_H
#define TENON_CORE_STATUS_H

#include "tenon/tenon.h"

enum { MESSAGE_SIZE = 4096 };

static inline tenon_status fail_no_memory(void) {
  (void)tenon_fail(TENON_OUT_OF_MEMORY, "out of memory");
  return TENON_OUT_OF_MEMORY;
}

// Fails as TENON_INVALID, with a printf message, unless `condition` holds.
#define REQUIRE(condition, ...)                     \
  do {                                              \
    if (!(condition)) {                             \
      (void)tenon_fail(TENON_INVALID, __VA_ARGS__); \
      return TENON_INVALID;                         \
    }                                               \
  } while (0)

#define REQUIRE_ARGUMENTS(condition) REQUIRE(condition, "%s: an argument is NULL", __func__)

// Copies a struct that starts with its size, and zeroes what the caller's copy lacks. nullptr gives
// all zeros.
tenon_status read_sized_struct(const void *from, void *to, size_t size);

#endif
