#include "reading/pages.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "tenon/types.h"

void prefer_huge_pages(void *memory, int64_t bytes) {
  const int64_t skipped = (int64_t)(-(uintptr_t)memory % HUGE_PAGE);
  const int64_t whole = (bytes - skipped) / HUGE_PAGE * HUGE_PAGE;
  if (whole > 0) (void)madvise((char *)memory + skipped, whole, MADV_HUGEPAGE);
}

void *allocate(int64_t bytes) {
  void *memory = malloc(tenon_max(bytes, 1));
  if (memory != nullptr) prefer_huge_pages(memory, bytes);
  return memory;
}
