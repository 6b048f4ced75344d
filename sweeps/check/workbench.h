// The memory that one process keeps from case to case: guarded areas for the backends' tensors, and
// a cache of the data and references that cases share.
#ifndef TENON_SWEEPS_CHECK_WORKBENCH_H
#define TENON_SWEEPS_CHECK_WORKBENCH_H

#include "support.h"

typedef struct workbench workbench;

// Its budget is a share of the machine's memory, for one of `workers` processes. From here on the
// process keeps the pages that it frees. Returns nullptr when memory runs out.
workbench *workbench_create(int32_t workers);
void workbench_destroy(workbench *destroyed);

int64_t workbench_budget(const workbench *bench);

// Fails as TENON_OUT_OF_MEMORY, with the sizes, if a case that needs so many bytes is over the
// budget. Otherwise lets the cache hold the `shared` ones among them, and more if there is room.
tenon_status workbench_reserve(workbench *bench, double bytes, double shared);

// Memory between two ranges that fault on any access.
enum { GUARD_BYTES = 2 << 20 };

typedef struct area {
  char *start;
  int64_t bytes;
} area;

// Returns the area with this number, with at least `bytes` undefined bytes; `start` is nullptr when
// memory runs out. It stays valid until its number is asked for again, or the next reservation.
area workbench_area(workbench *bench, int32_t number, int64_t bytes);

typedef struct cached {
  uint64_t key;
  void *data;
  int64_t bytes;
  bool is_filled;  // the caller sets it
} cached;

// Returns the block with this key and at least `bytes`, which may be new, or nullptr when memory
// runs out. A block stays valid during the next call, but not during the one after.
cached *workbench_block(workbench *bench, uint64_t key, int64_t bytes);

#endif
