// Kernels from a user's own .cl file, which a manifest describes. They run as they are written, on
// plain buffers, as further variants.
#ifndef TENON_OPENCL_USER_KERNELS_H
#define TENON_OPENCL_USER_KERNELS_H

#include "launch.h"
#include "manifest/manifest.h"

// Starts as all zeros, and must not move.
typedef struct user_kernels {
  manifest described;  // first, so that an entry leads here
  char *source;
} user_kernels;

// Reads the manifest, builds its kernels, and appends their rows to the `*count` that `rows` has,
// which needs room for MAX_ENTRIES more. The caller calls user_kernels_free even after a failure.
tenon_status user_kernels_load(device *on, const char *path, user_kernels *out, tenon_kernel *rows,
                               int32_t *count);
void user_kernels_free(user_kernels *loaded);

#endif
