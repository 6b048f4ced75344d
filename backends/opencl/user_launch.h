// Launching a user's kernel. It takes plain buffers, while a tensor lies at an offset into one. So
// it gets a sub-buffer, or a copy where the offset is not aligned as the device wants.
#ifndef TENON_OPENCL_USER_LAUNCH_H
#define TENON_OPENCL_USER_LAUNCH_H

#include "launch.h"
#include "manifest/arguments.h"

// The plan's hook_data.
typedef struct user_launch {
  work_range range;
  int32_t count;
  argument arguments[MAX_ARGUMENTS];
} user_launch;

extern const launch_hooks user_launch_hooks;

#endif
