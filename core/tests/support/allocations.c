#include "allocations.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LIVE = 1 << 16 };

static atomic_bool is_watching;
static atomic_flag lock = ATOMIC_FLAG_INIT;
static allocations seen;
static int64_t failing_number;
static bool watches_only_ours;
static pthread_t watcher;
static void *live[MAX_LIVE];

// The C library's functions, or a sanitizer's.
// NOLINTBEGIN(readability-redundant-parentheses): typeof needs them.
static struct {
  typeof(malloc) *malloc;
  typeof(calloc) *calloc;
  typeof(realloc) *realloc;
  typeof(aligned_alloc) *aligned_alloc;
  typeof(posix_memalign) *posix_memalign;
  typeof(free) *free;
} next;
// NOLINTEND(readability-redundant-parentheses)

#define FIND_NEXT(name) next.name = __extension__(typeof(name) *) dlsym(RTLD_NEXT, #name)

// All at the first allocation, before there are threads, since dlsym itself may call free.
static void find_next(void) {
  if (next.free != nullptr) return;
  FIND_NEXT(malloc);
  FIND_NEXT(calloc);
  FIND_NEXT(realloc);
  FIND_NEXT(aligned_alloc);
  FIND_NEXT(posix_memalign);
  FIND_NEXT(free);
}

static void take_lock(void) {
  while (atomic_flag_test_and_set(&lock)) {
  }
}

void allocations_start(int64_t failing, bool only_ours) {
  seen = (allocations){};
  failing_number = failing;
  watches_only_ours = only_ours;
  watcher = pthread_self();
  is_watching = true;
}

allocations allocations_stop(void) {
  is_watching = false;
  return seen;
}

static bool admit(bool is_ours) {
  if (!is_watching) return true;
  take_lock();
  const bool fails = ++seen.made == failing_number;
  seen.failed_ours |= fails && is_ours;
  atomic_flag_clear(&lock);
  if (fails) errno = ENOMEM;
  return !fails;
}

bool allocations_admit(void) {
  return admit(true);
}

void allocations_add(void *made) {
  if (!is_watching || made == nullptr) return;
  take_lock();
  if (seen.live == MAX_LIVE) abort();
  live[seen.live++] = made;
  atomic_flag_clear(&lock);
}

void allocations_remove(const void *released) {
  if (!is_watching || released == nullptr) return;
  take_lock();
  int64_t at = seen.live - 1;
  while (at >= 0 && live[at] != released) at--;
  if (at >= 0) {
    live[at] = live[--seen.live];
    live[seen.live] = nullptr;
  }
  atomic_flag_clear(&lock);
}

typedef enum verdict { UNWATCHED, WATCHED, REFUSED } verdict;

static verdict judge(void *caller) {
  if (!is_watching) return UNWATCHED;
  struct dl_find_object object;
  const bool is_ours = _dl_find_object(caller, &object) == 0 &&
                       strstr(object.dlfo_link_map->l_name, "/libtenon") != nullptr;
  if (!is_ours && (watches_only_ours || !pthread_equal(pthread_self(), watcher))) return UNWATCHED;
  return admit(is_ours) ? WATCHED : REFUSED;
}

static void *record(verdict given, void *made) {
  if (given == WATCHED) allocations_add(made);
  return made;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
TENON_EXPORT void *malloc(size_t size) {
  find_next();
  const verdict given = judge(__builtin_return_address(0));
  return given == REFUSED ? nullptr : record(given, next.malloc(size));
}

TENON_EXPORT void *calloc(size_t count, size_t size) {
  find_next();
  const verdict given = judge(__builtin_return_address(0));
  return given == REFUSED ? nullptr : record(given, next.calloc(count, size));
}

TENON_EXPORT void *realloc(void *old, size_t size) {
  find_next();
  const verdict given = judge(__builtin_return_address(0));
  if (given == REFUSED) return nullptr;
  allocations_remove(old);
  return record(given, next.realloc(old, size));
}

TENON_EXPORT void *aligned_alloc(size_t alignment, size_t size) {
  find_next();
  const verdict given = judge(__builtin_return_address(0));
  return given == REFUSED ? nullptr : record(given, next.aligned_alloc(alignment, size));
}

TENON_EXPORT int posix_memalign(void **out_memory, size_t alignment, size_t size) {
  find_next();
  const verdict given = judge(__builtin_return_address(0));
  const int error = given == REFUSED ? ENOMEM : next.posix_memalign(out_memory, alignment, size);
  if (error == 0) record(given, *out_memory);
  return error;
}

TENON_EXPORT void free(void *memory) {
  find_next();
  allocations_remove(memory);
  next.free(memory);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
