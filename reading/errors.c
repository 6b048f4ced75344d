#include "reading/errors.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>
#include <strings.h>

tenon_status in_context(tenon_status status, const char *format, ...) {
  if (status == TENON_OK) return status;
  char prefix[1024];
  va_list arguments;
  va_start(arguments, format);
  // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): misreported when a file is built twice
  (void)vsnprintf(prefix, sizeof prefix, format, arguments);
  va_end(arguments);
  return tenon_fail(status, "%s: %s", prefix, tenon_error_message());
}

// The edits between two names, of which only the start counts.
static int32_t edit_distance(const char *a, const char *b) {
  enum { MOST = 40 };
  const int32_t width = (int32_t)strnlen(b, MOST);
  int32_t row[MOST + 1] = {};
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
  if (hint->nearest == nullptr || distance < hint->distance) {
    hint->nearest = valid;
    hint->distance = distance;
  }
  const size_t length = strlen(hint->all);
  (void)snprintf(hint->all + length, sizeof hint->all - length, "%s%s", length > 0 ? ", " : "",
                 valid);
  return false;
}

int32_t hint_offer_all(name_hint *hint, const char *const *valid) {
  for (int32_t i = 0; valid[i] != nullptr; i++) {
    if (strcasecmp(hint->wrong, valid[i]) == 0) return i;
  }
  for (; *valid != nullptr; valid++) hint_offer(hint, *valid);
  return -1;
}

tenon_status hint_fail(const name_hint *hint, const char *what) {
  ENSURE(hint->nearest != nullptr, "unknown %s '%.80s'; there are none", what, hint->wrong);
  return tenon_fail(TENON_INVALID, "unknown %s '%.80s'; did you mean '%s'? (valid: %s)", what,
                    hint->wrong, hint->nearest, hint->all);
}
