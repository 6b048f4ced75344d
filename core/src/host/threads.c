#include "host/threads.h"

#include <pthread.h>
#include <pthreadpool.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "status.h"

struct thread_pool {
  pthreadpool_t workers;
  int32_t threads;
  int32_t users;
  atomic_bool busy;
  thread_pool *next;
};

static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;
static thread_pool *pools;

static thread_pool *create_pool(int32_t threads) {
  thread_pool *pool = calloc(1, sizeof *pool);
  if (pool == NULL) return NULL;
  pool->workers = pthreadpool_create(threads);
  if (pool->workers == NULL) {
    free(pool);
    return NULL;
  }
  pool->threads = threads;
  pool->next = pools;
  pools = pool;
  return pool;
}

tenon_status thread_pool_acquire(int32_t threads, thread_pool **out_pool) {
  pthread_mutex_lock(&pools_lock);
  thread_pool *pool = pools;
  while (pool != NULL && pool->threads != threads) pool = pool->next;
  if (pool == NULL) pool = create_pool(threads);
  if (pool != NULL) pool->users++;
  pthread_mutex_unlock(&pools_lock);
  *out_pool = pool;
  return pool != NULL ? TENON_OK : fail_no_memory();
}

void thread_pool_release(thread_pool *pool) {
  if (pool == NULL) return;
  pthread_mutex_lock(&pools_lock);
  if (--pool->users == 0) {
    thread_pool **link = &pools;
    while (*link != pool) link = &(*link)->next;
    *link = pool->next;
    pthreadpool_destroy(pool->workers);
    free(pool);
  }
  pthread_mutex_unlock(&pools_lock);
}

typedef struct job {
  tenon_task task;
  void *argument;
  int64_t count;
  _Alignas(64) _Atomic int64_t next;
} job;

// pthreadpool gives a task no thread id, so it gets one item for each thread, and the items share
// the real tasks out. A thread's first task is always the same, which keeps its cache warm.
static void work(void *argument, size_t thread) {
  job *shared = argument;
  for (int64_t index = (int64_t)thread; index < shared->count; index = shared->next++) {
    shared->task(shared->argument, index, (int32_t)thread);
  }
}

void thread_pool_run(thread_pool *pool, int64_t count, int32_t threads, tenon_task task,
                     void *argument) {
  const int64_t team = tenon_min(tenon_min(threads, pool->threads), count);
  if (team <= 1 || atomic_exchange(&pool->busy, true)) {
    for (int64_t index = 0; index < count; index++) task(argument, index, 0);
    return;
  }
  job shared = {.task = task, .argument = argument, .count = count, .next = team};
  pthreadpool_parallelize_1d(pool->workers, work, &shared, team, 0);
  atomic_store_explicit(&pool->busy, false, memory_order_release);
}
