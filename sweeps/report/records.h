// JSONL records, which all reports are made from. docs/reports.md describes their keys.
#ifndef TENON_SWEEPS_REPORT_RECORDS_H
#define TENON_SWEEPS_REPORT_RECORDS_H

#include "check/check.h"
#include "report/key_table.h"
#include "report/text.h"

static constexpr int32_t JSONL_FORMAT = 1;

// Indexed by outcome, and ended by nullptr.
extern const char *const outcome_names[];

// The records of one case, which are written and read together.
typedef struct case_records {
  cJSON *list;
  const char *text;  // their lines
  size_t size;
} case_records;

// The caller deletes the list even after a failure.
tenon_status records_parse(const char *text, size_t size, case_records *out);

// Gives each record of a case the number of them, and appends their lines.
tenon_status records_print(cJSON *list, byte_list *lines);

outcome outcome_of(const cJSON *record);
static inline bool is_failure(outcome found) {
  return found == OUTCOME_FAIL || found == OUTCOME_CRASH || found == OUTCOME_TIMEOUT;
}
static inline bool is_known(const cJSON *record) {
  return text_of(record, "known")[0] != '\0';
}

// Stands for the case, the backend and the variant.
uint64_t result_key(const cJSON *record);
// Stands for the case and the backend, like the key of a result whose variant is "".
uint64_t backend_case_key(const cJSON *record);

// Takes two items of headers' "backends".
bool same_device(const cJSON *a, const cJSON *b);

// Either function may be nullptr. Files that were joined have a header for each part.
typedef struct records_reader {
  tenon_status (*header)(void *user, const cJSON *header);
  tenon_status (*records)(void *user, const case_records *read);
  void *user;
} records_reader;

// Where the file is cut off, the case that it ends in is left out. With no `records` function, only
// the first header is read.
tenon_status records_read(const char *path, const records_reader *reader);

// Sets `*out_header` to a copy of the first header, or to nullptr if the file ends before that
// does.
tenon_status records_read_header(const char *path, cJSON **out_header);

#endif
