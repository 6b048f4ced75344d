#include "check/workbench.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_BLOCKS = 256, SPARE_CACHE = 256 << 20 };

struct workbench {
  int32_t workers;
  int64_t budget;
  area *areas;
  int32_t area_count;
  int64_t area_bytes;
  cached blocks[MAX_BLOCKS];
  int64_t last_use[MAX_BLOCKS];  // 0 for an empty block
  int64_t clock;
  int64_t cache_bytes, cache_room;
};

workbench *workbench_create(int32_t workers) {
  workbench *made = calloc(1, sizeof *made);
  if (made == nullptr) return nullptr;
  made->workers = workers;
  made->budget = tenon_host_memory() / 4 * 3 / workers;
  // A fresh page costs more than all that a case does with it.
  (void)mallopt(M_MMAP_MAX, 0);
  (void)mallopt(M_TRIM_THRESHOLD, -1);
  return made;
}

static void unmap(workbench *bench, area *freed) {
  if (freed->start != nullptr)
    (void)munmap(freed->start - GUARD_BYTES, freed->bytes + INT64_C(2) * GUARD_BYTES);
  bench->area_bytes -= freed->bytes;
  *freed = (area){nullptr};
}

static void unmap_all(workbench *bench) {
  for (int32_t i = 0; i < bench->area_count; i++) unmap(bench, &bench->areas[i]);
}

static void evict(workbench *bench, int32_t index) {
  free(bench->blocks[index].data);
  bench->cache_bytes -= bench->blocks[index].bytes;
  bench->blocks[index] = (cached){};
  bench->last_use[index] = 0;
}

void workbench_destroy(workbench *destroyed) {
  if (destroyed == nullptr) return;
  unmap_all(destroyed);
  for (int32_t i = 0; i < MAX_BLOCKS; i++) evict(destroyed, i);
  free(destroyed->areas);
  free(destroyed);
}

// Evicts the blocks that have gone unused for longest, but not the last one used.
static void trim_cache(workbench *bench, int64_t room) {
  while (bench->cache_bytes > room) {
    int32_t oldest = -1;
    for (int32_t i = 0; i < MAX_BLOCKS; i++) {
      const int64_t used = bench->last_use[i];
      if (used > 0 && used < (oldest < 0 ? bench->clock : bench->last_use[oldest])) oldest = i;
    }
    if (oldest < 0) return;
    evict(bench, oldest);
  }
}

int64_t workbench_budget(const workbench *bench) {
  return bench->budget;
}

tenon_status workbench_reserve(workbench *bench, double bytes, double shared) {
  const double budget = (double)bench->budget;
  if (bytes > budget) {
    return tenon_fail(
        TENON_OUT_OF_MEMORY,
        "checking it needs about %.1f GiB of memory, and this machine can spare %.1f%s",
        bytes * 0x1p-30, budget * 0x1p-30,
        bench->workers > 1 ? " for each job; fewer --jobs get more" : "");
  }
  const int64_t spare = (int64_t)(budget - bytes);
  bench->cache_room = (int64_t)shared + tenon_min(spare / 2, SPARE_CACHE);
  if (bench->cache_bytes + bench->area_bytes - (int64_t)shared <= spare) return TENON_OK;
  unmap_all(bench);
  bench->clock++;
  trim_cache(bench, bench->cache_room);
  (void)malloc_trim(0);
  return TENON_OK;
}

static area map_area(int64_t bytes) {
  char *mapping = mmap(nullptr, bytes + INT64_C(2) * GUARD_BYTES, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return (area){nullptr};
  if (mprotect(mapping + GUARD_BYTES, bytes, PROT_READ | PROT_WRITE) != 0) {
    (void)munmap(mapping, bytes + INT64_C(2) * GUARD_BYTES);
    return (area){nullptr};
  }
  prefer_huge_pages(mapping + GUARD_BYTES, bytes);
  return (area){mapping + GUARD_BYTES, bytes};
}

area workbench_area(workbench *bench, int32_t number, int64_t bytes) {
  if (number >= bench->area_count) {
    area *areas = reallocarray(bench->areas, 2 * (size_t)number + 8, sizeof(area));
    if (areas == nullptr) return (area){nullptr};
    bench->areas = areas;
    while (bench->area_count < 2 * number + 8) areas[bench->area_count++] = (area){nullptr};
  }
  area *kept = &bench->areas[number];
  if (kept->start != nullptr && kept->bytes >= bytes) return *kept;
  unmap(bench, kept);
  *kept = map_area(tenon_round_up(bytes + bytes / 4 + 1, sysconf(_SC_PAGESIZE)));
  bench->area_bytes += kept->bytes;
  return *kept;
}

cached *workbench_block(workbench *bench, uint64_t key, int64_t bytes) {
  int32_t chosen = 0;
  for (int32_t i = 0; i < MAX_BLOCKS; i++) {
    const bool matches = bench->blocks[i].key == key && bench->last_use[i] > 0;
    if (matches || bench->last_use[i] < bench->last_use[chosen]) chosen = i;
    if (matches) break;
  }
  cached *block = &bench->blocks[chosen];
  if (block->key != key || !block->is_filled || block->bytes < bytes) {
    evict(bench, chosen);
    trim_cache(bench, bench->cache_room - bytes);
    void *data = allocate(bytes);
    if (data == nullptr) return nullptr;
    *block = (cached){key, data, bytes};
    bench->cache_bytes += bytes;
  }
  bench->last_use[chosen] = ++bench->clock;
  return block;
}
