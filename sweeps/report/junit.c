// JUnit XML. The counts come before the cases, so those wait in a temporary file.
#include <errno.h>
#include <string.h>

#include "report/report.h"

typedef struct junit {
  FILE *cases;
  const cJSON *header;
  int64_t errors;
  double seconds;
} junit;

static tenon_status junit_open(void *state, FILE *to, const cJSON *header) {
  junit *self = state;
  *self = (junit){tmpfile(), header};
  ENSURE(self->cases != nullptr, "cannot make a temporary file: %s", strerror(errno));
  return TENON_OK;
}

static void print_case(junit *self, const cJSON *record) {
  FILE *to = self->cases;
  const outcome found = outcome_of(record);
  const char *suite = text_of(record, "suite");
  const char *known = text_of(record, "known");
  const char *message = text_of(record, "message");
  const double seconds = number_of(record, "time_us") * 1e-6;
  self->seconds += seconds;
  print_texts(to, TEXT_XML, "<testcase classname=\"%s.%s%s%s\" name=\"%s [%s]\"",
              text_of(record, "backend"), text_of(record, "op"), suite[0] != '\0' ? "." : "", suite,
              text_of(record, "case"), text_of(record, "variant"));
  (void)fprintf(to, " time=\"%.*f\">", seconds > 0 ? 9 : 0, seconds);
  if (found == OUTCOME_PASS) {
    if (is_known(record))
      print_texts(to, TEXT_XML, "<system-out>unexpected pass: %s</system-out>", known);
  } else if (is_known(record)) {
    print_texts(to, TEXT_XML, "<skipped message=\"known failure: %s\"/>", known);
  } else if (is_failure(found)) {
    const char *tag = found == OUTCOME_FAIL ? "failure" : "error";
    self->errors += found != OUTCOME_FAIL;
    print_texts(to, TEXT_XML, "<%s type=\"%s\" message=\"%s\">", tag, outcome_names[found],
                message);
    print_failure(to, record, TEXT_XML);
    (void)fprintf(to, "</%s>", tag);
  } else {
    print_texts(to, TEXT_XML, "<skipped message=\"%s: %s\"/>", outcome_names[found], message);
  }
  (void)fputs("</testcase>\n", to);
}

static tenon_status junit_add(void *state, FILE *to, const case_records *added) {
  for (const cJSON *record = added->list->child; record != nullptr; record = record->next)
    print_case(state, record);
  return TENON_OK;
}

static void print_counts(const junit *self, FILE *to, const char *tag, const console *counts) {
  const int64_t skipped = counts->unsupported + counts->skipped + counts->known;
  (void)fprintf(to,
                "<%s name=\"sweep-runner\" tests=\"%" PRId64 "\" failures=\"%" PRId64
                "\" errors=\"%" PRId64 "\" skipped=\"%" PRId64 "\" time=\"%.3f\">\n",
                tag, counts->passed + counts->failed + skipped, counts->failed - self->errors,
                self->errors, skipped, self->seconds);
}

static tenon_status junit_close(void *state, FILE *to, const console *counts) {
  const junit *self = state;
  if (self->cases == nullptr) return TENON_OK;
  (void)fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n", to);
  print_counts(self, to, "testsuites", counts);
  print_counts(self, to, "testsuite", counts);
  (void)fprintf(to, "<properties>\n<property name=\"seed\" value=\"%.0f\"/>\n",
                number_of(self->header, "seed"));
  const cJSON *backend = nullptr;
  cJSON_ArrayForEach(backend, cJSON_GetObjectItem(self->header, "backends")) {
    print_texts(to, TEXT_XML, "<property name=\"device.%s\" value=\"%s\"/>\n",
                text_of(backend, "backend"), text_of(backend, "device"));
  }
  (void)fputs("</properties>\n", to);
  const bool rewound = fseek(self->cases, 0, SEEK_SET) == 0;
  char block[1 << 16];
  for (size_t size = 0; rewound && (size = fread(block, 1, sizeof block, self->cases)) > 0;)
    (void)fwrite(block, 1, size, to);
  (void)fputs("</testsuite>\n</testsuites>\n", to);
  const bool failed = !rewound || ferror(self->cases) != 0;
  ENSURE(fclose(self->cases) == 0 && !failed, "cannot write a temporary file: %s", strerror(errno));
  return TENON_OK;
}

const report_format junit_format = {sizeof(junit), junit_open, junit_add, junit_close};
