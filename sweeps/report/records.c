#include "report/records.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

const char *const outcome_names[] = {[OUTCOME_PASS] = "pass",
                                     [OUTCOME_FAIL] = "fail",
                                     [OUTCOME_UNSUPPORTED] = "unsupported",
                                     [OUTCOME_SKIPPED] = "skipped",
                                     [OUTCOME_CRASH] = "crash",
                                     [OUTCOME_TIMEOUT] = "timeout",
                                     nullptr};

outcome outcome_of(const cJSON *record) {
  const char *status = text_of(record, "status");
  int32_t index = 0;
  while (outcome_names[index] != nullptr && strcmp(outcome_names[index], status) != 0) index++;
  return (outcome)index;
}

uint64_t result_key(const cJSON *record) {
  return key_of(
      TENON_NAMES(text_of(record, "case"), text_of(record, "backend"), text_of(record, "variant")));
}

uint64_t backend_case_key(const cJSON *record) {
  return key_of(TENON_NAMES(text_of(record, "case"), text_of(record, "backend"), ""));
}

tenon_status records_print(cJSON *list, byte_list *lines) {
  char count[16];
  (void)snprintf(count, sizeof count, "%d", cJSON_GetArraySize(list));
  for (cJSON *record = list->child; record != nullptr; record = record->next) {
    cJSON_DeleteItemFromObjectCaseSensitive(record, "results");
    if (cJSON_AddRawToObject(record, "results", count) == nullptr) return out_of_memory();
    TENON_TRY(bytes_append_json(lines, record));
  }
  return TENON_OK;
}

bool same_device(const cJSON *a, const cJSON *b) {
  return strcmp(text_of(a, "backend"), text_of(b, "backend")) == 0 &&
         strcmp(text_of(a, "device"), text_of(b, "device")) == 0;
}

static bool is_result(const cJSON *record) {
  return text_of(record, "case")[0] != '\0' && outcome_names[outcome_of(record)] != nullptr;
}

tenon_status records_parse(const char *text, size_t size, case_records *out) {
  *out = (case_records){cJSON_CreateArray(), text, size};
  for (const char *at = text; at < text + size; at++) {
    cJSON *record = cJSON_ParseWithLengthOpts(at, text + size - at, &at, false);
    ENSURE(cJSON_AddItemToArray(out->list, record) && is_result(record),
           "a worker sent a damaged record");
  }
  return TENON_OK;
}

typedef struct reading {
  const records_reader *reader;
  bool has_header;
  cJSON *list;  // the records so far of the current case
  int64_t count;
  byte_list text;
} reading;

static tenon_status end_case(reading *at, bool is_kept) {
  const case_records read = {at->list, at->text.data, at->text.size};
  const tenon_status status =
      is_kept && at->count > 0 ? at->reader->records(at->reader->user, &read) : TENON_OK;
  cJSON_Delete(at->list);
  at->list = nullptr;
  at->count = 0;
  at->text.size = 0;
  return status;
}

// Takes the record. `line` is nullptr where it has to be printed anew.
static tenon_status add_record(reading *at, cJSON *record, const char *line, size_t length) {
  // A case whose records stop short in the middle of a file had them taken out on purpose.
  tenon_status status = TENON_OK;
  if (at->count > 0 && strcmp(text_of(at->list->child, "case"), text_of(record, "case")) != 0)
    status = end_case(at, true);
  if (at->list == nullptr) at->list = cJSON_CreateArray();
  if (!cJSON_AddItemToArray(at->list, record)) {
    cJSON_Delete(record);
    return out_of_memory();
  }
  TENON_TRY(status);
  TENON_TRY(line != nullptr ? bytes_append(&at->text, line, length)
                            : bytes_append_json(&at->text, record));
  if (line != nullptr) TENON_TRY(bytes_append(&at->text, "\n", 1));
  return (double)++at->count >= number_of(record, "results") ? end_case(at, true) : TENON_OK;
}

static tenon_status add_header(reading *at, const cJSON *header) {
  ENSURE(strcmp(text_of(header, "type"), "header") == 0,
         at->has_header ? "this is no result: it lacks 'case' or a valid 'status'"
                        : "this is not the header of a sweep's JSONL file");
  ENSURE(number_of(header, "format") == JSONL_FORMAT, "the file's format is not %d", JSONL_FORMAT);
  at->has_header = true;
  TENON_TRY(end_case(at, false));
  return at->reader->header != nullptr ? at->reader->header(at->reader->user, header) : TENON_OK;
}

static tenon_status read_line(reading *at, const char *line, size_t length) {
  static const char start[] = "{\"type\":\"header\"";
  const bool is_whole = line[length - 1] == '\n';
  while (length > 0 && (line[length - 1] == '\n' || line[length - 1] == '\r')) length--;
  if (strspn(line, " \t") >= length) return TENON_OK;
  cJSON *record = cJSON_ParseWithOpts(line, nullptr, true);
  if (record == nullptr) {
    const bool could_be_header = strncmp(line, start, strnlen(line, sizeof start - 1)) == 0;
    if (!is_whole && (at->has_header || (could_be_header && line[0] != '\0'))) return TENON_OK;
    return tenon_fail(TENON_INVALID, "this is not %s",
                      at->has_header ? "JSON" : "the header of a sweep's JSONL file, in UTF-8");
  }
  const bool was_valid = json_make_valid(record);
  if (at->has_header && is_result(record))
    return add_record(at, record, was_valid ? line : nullptr, length);
  const tenon_status status = add_header(at, record);
  cJSON_Delete(record);
  return status;
}

tenon_status records_read(const char *path, const records_reader *reader) {
  struct stat facts;
  ENSURE(stat(path, &facts) != 0 || S_ISREG(facts.st_mode), "%s is not a regular file", path);
  FILE *file = fopen(path, "rbe");
  ENSURE(file != nullptr, "%s: %s", path, strerror(errno));
  reading at = {reader};
  char *line = nullptr;
  size_t room = 0;
  tenon_status status = TENON_OK;
  for (int64_t number = 1; status == TENON_OK && (reader->records != nullptr || !at.has_header);
       number++) {
    const ssize_t length = getline(&line, &room, file);
    if (length <= 0) break;
    status = in_context(read_line(&at, line, length), "%s, line %" PRId64, path, number);
  }
  if (status == TENON_OK && ferror(file) != 0)
    status = tenon_fail(TENON_INVALID, "%s: %s", path, strerror(errno));
  cJSON_Delete(at.list);
  free(at.text.data);
  free(line);
  (void)fclose(file);
  return status;
}

static tenon_status copy_header(void *user, const cJSON *header) {
  cJSON **out = user;
  *out = cJSON_Duplicate(header, true);
  return *out != nullptr ? TENON_OK : out_of_memory();
}

tenon_status records_read_header(const char *path, cJSON **out_header) {
  *out_header = nullptr;
  return records_read(path, &(records_reader){.header = copy_header, .user = out_header});
}
