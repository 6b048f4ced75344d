// Host memory: regions for small things that die together, and blobs for tensor data.
#ifndef TENON_CORE_ALLOCATION_H
#define TENON_CORE_ALLOCATION_H

#include <stdatomic.h>

#include "tenon/types.h"

// Starts as all zeros. Each allocation is zeroed, and is nullptr when memory runs out.
typedef struct region {
  struct region_block *last;
} region;

void *region_allocate(region *owner, int64_t count, size_t size);
void *region_copy(region *owner, const void *from, size_t size);
char *region_string(region *owner, const char *text);
void region_release(region *owner);

// Uninitialised memory for tensors, aligned to a cache line, for free().
void *allocate_aligned(int64_t bytes);

// A constant's bytes. They are counted, since executables outlive their module.
typedef struct blob {
  atomic_int references;
  void *owned;
} blob;

// Returns a blob with one reference, which owns `bytes` new bytes, or nullptr.
blob *blob_create(int64_t bytes);
// The same for memory from malloc, which stays the caller's after a failure.
blob *blob_adopt(void *memory);
// These two take nullptr too.
blob *blob_retain(blob *shared);
void blob_release(blob *shared);

#endif
