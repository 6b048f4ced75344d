// Each fuzz target gives one reader arbitrary bytes, which it must read or refuse with a message.
#ifndef TENON_TOOLS_FUZZ_FUZZ_H
#define TENON_TOOLS_FUZZ_FUZZ_H

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tenon/tenon.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void insist(bool holds, const char *what) {
  if (holds) return;
  (void)fprintf(stderr, "%s (the last message: %s)\n", what, tenon_error_message());
  abort();
}

// The path of a file in memory that has these bytes until the next call.
static inline const char *as_file(const uint8_t *data, size_t size) {
  static char path[32];
  static int file = -1;
  if (file < 0) file = memfd_create("input", MFD_CLOEXEC);
  insist(ftruncate(file, 0) == 0 && pwrite(file, data, size, 0) == (ssize_t)size,
         "the input cannot be stored");
  (void)snprintf(path, sizeof path, "/proc/self/fd/%d", file);
  return path;
}

#endif
