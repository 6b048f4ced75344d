#include "support.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <time.h>

tenon_status in_context(tenon_status status, const char *format, ...) {
  if (status == TENON_OK) return status;
  char prefix[1024];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(prefix, sizeof prefix, format, arguments);
  va_end(arguments);
  return tenon_fail(status, "%s: %s", prefix, tenon_error_message());
}

void prefer_huge_pages(void *memory, int64_t bytes) {
  enum { HUGE_PAGE = 2 << 20 };
  const int64_t skipped = (int64_t)(-(uintptr_t)memory % HUGE_PAGE);
  const int64_t whole = (bytes - skipped) / HUGE_PAGE * HUGE_PAGE;
  if (whole > 0) (void)madvise((char *)memory + skipped, whole, MADV_HUGEPAGE);
}

void *allocate(int64_t bytes) {
  void *memory = malloc(tenon_max(bytes, 1));
  if (memory != NULL) prefer_huge_pages(memory, bytes);
  return memory;
}

void *pool_take(pool *owner, int64_t bytes) {
  if (owner->count == owner->room) {
    void **blocks = reallocarray(owner->blocks, 2 * owner->room + 16, sizeof(void *));
    if (blocks == NULL) return NULL;
    owner->blocks = blocks;
    owner->room = 2 * owner->room + 16;
  }
  return owner->blocks[owner->count++] = allocate(bytes);
}

void *pool_zeros(pool *owner, int64_t count, size_t size) {
  void *block = pool_take(owner, count * (int64_t)size);
  return block != NULL ? memset(block, 0, count * size) : NULL;
}

void pool_free(pool *owner) {
  for (int64_t i = 0; i < owner->count; i++) free(owner->blocks[i]);
  free(owner->blocks);
  *owner = (pool){NULL};
}

// The edits between two names, of which only the start counts.
static int32_t edit_distance(const char *a, const char *b) {
  enum { MOST = 40 };
  const int32_t width = (int32_t)strnlen(b, MOST);
  int32_t row[MOST + 1] = {0};
  for (int32_t j = 0; j <= width; j++) row[j] = j;
  for (int32_t i = 0; i < MOST && a[i] != '\0'; i++) {
    int32_t diagonal = row[0]++;
    for (int32_t j = 0; j < width; j++) {
      const int32_t changed =
          diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]));
      diagonal = row[j + 1];
      row[j + 1] = (int32_t)tenon_min(changed, tenon_min(row[j], row[j + 1]) + 1);
    }
  }
  return row[width];
}

bool hint_offer(name_hint *hint, const char *valid) {
  if (strcasecmp(hint->wrong, valid) == 0) return true;
  const int32_t distance = edit_distance(hint->wrong, valid);
  if (hint->nearest == NULL || distance < hint->distance) {
    hint->nearest = valid;
    hint->distance = distance;
  }
  const size_t length = strlen(hint->all);
  (void)snprintf(hint->all + length, sizeof hint->all - length, "%s%s", length > 0 ? ", " : "",
                 valid);
  return false;
}

int32_t hint_offer_all(name_hint *hint, const char *const *valid) {
  for (int32_t i = 0; valid[i] != NULL; i++) {
    if (strcasecmp(hint->wrong, valid[i]) == 0) return i;
  }
  for (; *valid != NULL; valid++) hint_offer(hint, *valid);
  return -1;
}

tenon_status hint_fail(const name_hint *hint, const char *what) {
  ENSURE(hint->nearest != NULL, "unknown %s '%.80s'; there are none", what, hint->wrong);
  return tenon_fail(TENON_INVALID, "unknown %s '%.80s'; did you mean '%s'? (valid: %s)", what,
                    hint->wrong, hint->nearest, hint->all);
}

number_text format_number(double value) {
  number_text out = {"nan"};
  for (int digits = 15; digits <= 17 && !isnan(value); digits++) {
    (void)snprintf(out.text, sizeof out.text, "%.*g", digits, value);
    if (strtod(out.text, NULL) == value) break;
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
