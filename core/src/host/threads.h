// The threads behind the host's parallel_for.
#ifndef TENON_CORE_HOST_THREADS_H
#define TENON_CORE_HOST_THREADS_H

#include "tenon/backend.h"

typedef struct thread_pool thread_pool;

// The CPUs that the affinity mask and the cgroup quota allow. `root` goes before /proc and /sys.
int32_t available_cpus(const char *root);
int64_t available_memory(const char *root);

// Backends with the same thread count share a pool, so that one's waiting threads do not take the
// cores from another's.
tenon_status thread_pool_acquire(int32_t threads, thread_pool **out_pool);
void thread_pool_release(thread_pool *pool);

// A caller that finds the pool busy runs its tasks itself, and does not queue.
void thread_pool_run(thread_pool *pool, int64_t count, int32_t threads, tenon_task task,
                     void *argument);

#endif
