// A caller offers its job to the workers that it wants, works on it too, and then takes back each
// offer that was not accepted. So it never waits for a thread that is asleep or has lost its core.
#include "host/threads.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "allocation.h"
#include "status.h"

// A waiting thread spins for some microseconds, then yields its core for about half a millisecond,
// which bridges the gaps between nodes and between runs. A worker then sleeps.
enum { SPINS = 500, YIELDS = 1500 };

typedef enum worker_state { IDLE, OFFERED, WORKING, STOPPED } worker_state;

typedef struct job {
  tenon_task task;
  void *argument;
  int64_t count;
  struct worker *team;
  int32_t threads;
} job;

// An offer takes one cache line.
typedef struct worker {
  alignas(64) _Atomic worker_state state;
  job offer;
  int32_t number;
  alignas(64) _Atomic int64_t taken;  // of its share of the tasks, beyond the first
  _Atomic int64_t stolen;             // of those, by other threads
  alignas(64) atomic_bool is_asleep;
  sem_t wake;
  pthread_t thread;
} worker;

struct thread_pool {
  int32_t threads;  // the caller and the workers
  int32_t users;
  atomic_bool busy;
  thread_pool *next;
  worker workers[];  // the first is the caller, and has only its counters
};

static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;
static thread_pool *pools;

static void pause_for(int32_t turn) {
  if (turn >= SPINS) {
    sched_yield();
    return;
  }
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

static int64_t share_start(const job *own, int32_t thread) {
  return own->count * thread / own->threads;
}

// Each thread has a share of consecutive tasks, so from one node to the next it keeps the same part
// of the tensors in its cache. When that is done it helps with the others' shares, from their
// ends, so that a slow thread loses the same tasks each time.
static void work(const job *own, int32_t thread) {
  own->task(own->argument, share_start(own, thread), thread);
  for (int32_t turn = 0; own->count > own->threads && turn < own->threads; turn++) {
    const int32_t owner = (thread + turn) % own->threads;
    worker *counters = &own->team[owner];
    const int64_t first = share_start(own, owner) + 1;
    const int64_t count = share_start(own, owner + 1) - first;
    for (int64_t done = 0; counters->taken < count; done++) {
      if (counters->taken++ >= count) break;
      own->task(own->argument, first + (turn == 0 ? done : count - ++counters->stolen), thread);
    }
  }
}

static bool change_state(worker *self, worker_state from, worker_state to) {
  return self->state == from && atomic_compare_exchange_strong(&self->state, &from, to);
}

// Whoever clears the flag that the worker has set owes it a post.
static void sleep_until_told(worker *self) {
  self->is_asleep = true;
  if (self->state != IDLE && atomic_exchange(&self->is_asleep, false)) return;
  while (sem_wait(&self->wake) != 0) {
  }
}

static void *serve(void *argument) {
  worker *self = argument;
  for (int32_t turn = 0; self->state != STOPPED; turn++) {
    if (change_state(self, OFFERED, WORKING)) {
      work(&self->offer, self->number);
      atomic_store_explicit(&self->state, IDLE, memory_order_release);
      turn = 0;
    } else if (turn > SPINS + YIELDS) {
      sleep_until_told(self);
      turn = 0;
    } else {
      pause_for(turn);
    }
  }
  return nullptr;
}

static void wake(worker *told) {
  if (told->is_asleep && atomic_exchange(&told->is_asleep, false)) sem_post(&told->wake);
}

static void destroy_pool(thread_pool *pool) {
  for (worker *each = pool->workers + 1; each < pool->workers + pool->threads; each++) {
    each->state = STOPPED;
    wake(each);
    pthread_join(each->thread, nullptr);
    sem_destroy(&each->wake);
  }
  free(pool);
}

static thread_pool *create_pool(int32_t threads) {
  thread_pool *pool = allocate_aligned((int64_t)(sizeof *pool + threads * sizeof(worker)));
  if (pool == nullptr) return nullptr;
  *pool = (thread_pool){.threads = 1, .next = pools};
  // Workers take no signal that is meant for the process, only those of their own faults.
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int *fault = (const int[]){SIGSEGV, SIGBUS, SIGFPE, SIGILL, 0}; *fault != 0; fault++)
    sigdelset(&blocked, *fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  for (; pool->threads < threads; pool->threads++) {
    worker *added = &pool->workers[pool->threads];
    *added = (worker){.state = IDLE, .number = pool->threads};
    sem_init(&added->wake, 0, 0);
    if (pthread_create(&added->thread, nullptr, serve, added) != 0) break;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (pool->threads == threads) return pools = pool;
  destroy_pool(pool);
  return nullptr;
}

tenon_status thread_pool_acquire(int32_t threads, thread_pool **out_pool) {
  pthread_mutex_lock(&pools_lock);
  thread_pool *pool = pools;
  while (pool != nullptr && pool->threads != threads) pool = pool->next;
  if (pool == nullptr) pool = create_pool(threads);
  if (pool != nullptr) pool->users++;
  pthread_mutex_unlock(&pools_lock);
  *out_pool = pool;
  return pool != nullptr ? TENON_OK
                         : tenon_fail(TENON_OUT_OF_MEMORY, "cannot start %d threads", threads);
}

void thread_pool_release(thread_pool *pool) {
  if (pool == nullptr) return;
  pthread_mutex_lock(&pools_lock);
  if (--pool->users == 0) {
    thread_pool **link = &pools;
    while (*link != pool) link = &(*link)->next;
    *link = pool->next;
    destroy_pool(pool);
  }
  pthread_mutex_unlock(&pools_lock);
}

void thread_pool_run(thread_pool *pool, int64_t count, int32_t threads, tenon_task task,
                     void *argument) {
  const int64_t team = tenon_min(tenon_min(threads, pool->threads), count);
  if (team <= 1 || atomic_exchange(&pool->busy, true)) {
    for (int64_t index = 0; index < count; index++) task(argument, index, 0);
    return;
  }
  const job shared = {task, argument, count, pool->workers, (int32_t)team};
  for (int64_t i = 0; count > team && i < team; i++) {
    atomic_store_explicit(&pool->workers[i].taken, 0, memory_order_relaxed);
    atomic_store_explicit(&pool->workers[i].stolen, 0, memory_order_relaxed);
  }
  // Plain stores fetch the workers' cache lines all at once. A worker that is just falling asleep
  // may miss its offer, which is then taken back like any other.
  for (worker *each = pool->workers + 1; each < pool->workers + team; each++) {
    each->offer = shared;
    atomic_store_explicit(&each->state, OFFERED, memory_order_release);
    wake(each);
  }
  work(&shared, 0);
  for (worker *each = pool->workers + 1; each < pool->workers + team; each++) {
    if (change_state(each, OFFERED, IDLE)) task(argument, share_start(&shared, each->number), 0);
  }
  for (const worker *each = pool->workers + 1; each < pool->workers + team; each++) {
    for (int32_t turn = 0; each->state == WORKING; turn += turn < SPINS) pause_for(turn);
  }
  atomic_store_explicit(&pool->busy, false, memory_order_release);
}
