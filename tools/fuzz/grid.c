// Loads a grid, and makes the first cases of each suite.
#include "grid/grid.h"

#include <string.h>

#include "fuzz.h"

enum { CASES = 4, MOST_SKIPPED = 64 };

static tenon_status visit(void *user, const suite *from, const sweep_case *visited) {
  int32_t *count = user;
  insist(strpbrk(visited->id, " \t\n'\"$`\\;&|<>()*?") == nullptr, "a shell would act on an id");
  return ++*count < CASES ? TENON_OK : TENON_UNSUPPORTED;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const tenon_tile tile = {3, 4, 2, 1, 2};
  const char *path = as_file(data, size);
  grid loaded;
  const bool is_valid = grid_load(path, &loaded) == TENON_OK;
  insist(is_valid || strstr(tenon_error_message(), path) != nullptr, "a refusal names no file");
  for (int64_t i = 0; is_valid && i < loaded.suite_count; i++) {
    const suite *each = &loaded.suites[i];
    int64_t combinations = 0;
    if (suite_count(each, tile, &combinations) != TENON_OK) continue;
    if (each->skip_invalid && combinations > MOST_SKIPPED) continue;
    (void)suite_expand(each, tile, visit, &(int32_t){});
  }
  grid_free(&loaded);
  return 0;
}
