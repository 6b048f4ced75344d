#include "allocation.h"

#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

struct region_block {
  struct region_block *previous;
  max_align_t payload[];
};

void *region_allocate(region *owner, int64_t count, size_t size) {
  size_t bytes = 0;
  if (ckd_mul(&bytes, count, size) || bytes > TENON_MAX_BYTES) return nullptr;
  struct region_block *block = calloc(1, sizeof *block + bytes);
  if (block == nullptr) return nullptr;
  block->previous = owner->last;
  owner->last = block;
  return block->payload;
}

void *region_copy(region *owner, const void *from, size_t size) {
  void *copy = region_allocate(owner, 1, size);
  if (copy != nullptr && size > 0) memcpy(copy, from, size);
  return copy;
}

char *region_string(region *owner, const char *text) {
  return region_copy(owner, text, strlen(text) + 1);
}

void region_release(region *owner) {
  while (owner->last != nullptr) {
    struct region_block *block = owner->last;
    owner->last = block->previous;
    free(block);
  }
}

void *allocate_aligned(int64_t bytes) {
  const bool huge = bytes >= HUGE_PAGE;
  void *memory = nullptr;
  if (posix_memalign(&memory, huge ? HUGE_PAGE : CACHE_LINE, tenon_max(bytes, 1)) != 0)
    return nullptr;
  // Only advice: kernels that stream weights lose less to TLB misses where it is taken.
  if (huge) (void)madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

blob *blob_adopt(void *memory) {
  blob *created = malloc(sizeof *created);
  if (created == nullptr) return nullptr;
  atomic_init(&created->references, 1);
  created->owned = memory;
  return created;
}

blob *blob_create(int64_t bytes) {
  void *memory = allocate_aligned(bytes);
  blob *created = memory != nullptr ? blob_adopt(memory) : nullptr;
  if (created == nullptr) free(memory);
  return created;
}

blob *blob_retain(blob *shared) {
  if (shared != nullptr) atomic_fetch_add(&shared->references, 1);
  return shared;
}

void blob_release(blob *shared) {
  if (shared == nullptr || atomic_fetch_sub(&shared->references, 1) > 1) return;
  free(shared->owned);
  free(shared);
}
