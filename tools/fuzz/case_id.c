// Reads a case id. The id of a valid case must give that case again.
#include "grid/case_id.h"

#include <string.h>

#include "check/problem.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = strndup((const char *)data, size);
  insist(text != nullptr, "out of memory");
  sweep_case first;
  bool is_impossible = false;
  if (case_from_id(text, &first) == TENON_OK && case_validate(&first, &is_impossible) == TENON_OK) {
    sweep_case second;
    insist(case_from_id(first.id, &second) == TENON_OK, "a case's own id is refused");
    insist(strcmp(first.id, second.id) == 0, "a case's own id gives another case");
    case_free(&second);
  }
  case_free(&first);
  free(text);
  return 0;
}
