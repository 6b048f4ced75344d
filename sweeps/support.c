#include "support.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

void *pool_take(pool *owner, int64_t bytes) {
  if (owner->count == owner->room) {
    void **blocks = reallocarray(owner->blocks, 2 * owner->room + 16, sizeof(void *));
    if (blocks == nullptr) return nullptr;
    owner->blocks = blocks;
    owner->room = 2 * owner->room + 16;
  }
  return owner->blocks[owner->count++] = allocate(bytes);
}

void *pool_zeros(pool *owner, int64_t count, size_t size) {
  void *block = pool_take(owner, count * (int64_t)size);
  return block != nullptr ? memset(block, 0, count * size) : nullptr;
}

void pool_free(pool *owner) {
  for (int64_t i = 0; i < owner->count; i++) free(owner->blocks[i]);
  free(owner->blocks);
  *owner = (pool){nullptr};
}

number_text format_number(double value) {
  number_text out = {"nan"};
  for (int digits = 15; digits <= 17 && !isnan(value); digits++) {
    (void)snprintf(out.text, sizeof out.text, "%.*g", digits, value);
    if (strtod(out.text, nullptr) == value) break;
  }
  return out;
}

double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static int compare_doubles(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median(double *values, int32_t count) {
  qsort(values, count, sizeof *values, compare_doubles);
  return values[count / 2];
}
