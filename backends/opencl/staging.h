// Small transfers through pinned memory, for a device that has memory of its own. A write then need
// not wait for the device. Larger ones are bound by the host's copying, which drivers do as well.
#ifndef TENON_OPENCL_STAGING_H
#define TENON_OPENCL_STAGING_H

#include <CL/cl.h>
#include <pthread.h>

#include "tenon/backend.h"

enum { STAGING_SLOTS = 8, MOST_STAGED_BYTES = 256 << 10 };

// Starts as all zeros but for `lock`. The first transfer gets the memory.
typedef struct staging {
  pthread_mutex_t lock;
  cl_mem buffer;
  char *mapped;
  cl_event writes[STAGING_SLOTS];  // the latest from each slot, until it is waited for
  int32_t slot;                    // the latest one
} staging;

// Both are done with the caller's memory when they return. A write may still be in the queue then.
cl_int staged_write(staging *ring, cl_command_queue queue, tenon_ref to, const void *from,
                    int64_t bytes);
cl_int staged_read(staging *ring, cl_command_queue queue, void *to, tenon_ref from, int64_t bytes);

void staging_release(staging *ring, cl_command_queue queue);

#endif
