// The files are read three times: for their headers and for which has the last word on each
// result, to count the cases that are left, and for the reports.
#include "report/merge.h"

#include <stdlib.h>
#include <string.h>

#include "grid/case_id.h"
#include "report/changes.h"
#include "report/report.h"

typedef struct merge {
  const merge_options *options;
  cJSON *header;
  int32_t part;  // counts the headers that were read
  bool is_rerun;

  key_table last_parts;  // for each result
  key_table shards;      // that were seen
  double shard_count;
  double promised, read;  // cases, of the current part
  double lacking;         // cases that parts promised and do not have
  double all_promised, cases;

  changes changes;
  report report;
} merge;

// Adds a copy of each item that the list lacks.
static void add_new_items(cJSON *header, const cJSON *other, const char *key,
                          bool (*same)(const cJSON *a, const cJSON *b)) {
  cJSON *list = cJSON_GetObjectItem(header, key);
  const cJSON *item = nullptr;
  cJSON_ArrayForEach(item, cJSON_GetObjectItem(other, key)) {
    const cJSON *each = cJSON_IsArray(list) ? list->child : nullptr;
    while (each != nullptr && !same(each, item)) each = each->next;
    if (each == nullptr && cJSON_IsArray(list))
      cJSON_AddItemToArray(list, cJSON_Duplicate(item, true));
  }
}

static bool same_value(const cJSON *a, const cJSON *b) {
  return cJSON_Compare(a, b, true);
}

static tenon_status start_header(merge *all, const cJSON *first) {
  all->header = cJSON_Duplicate(first, true);
  if (all->header == nullptr) return out_of_memory();
  for (const char *const *key = TENON_NAMES("shard", "shards", "merged", "missing", "jobs", "seed");
       *key != nullptr; key++)
    cJSON_DeleteItemFromObject(all->header, *key);
  cJSON_AddItemToObject(all->header, "seed", json_number(number_of(first, "seed")));
  cJSON *selection = cJSON_GetObjectItem(all->header, "selection");
  const cJSON *last = cJSON_GetArrayItem(selection, cJSON_GetArraySize(selection) - 1);
  if (cJSON_IsString(last) && strncmp(last->valuestring, "--shard=", 8) == 0)
    cJSON_DeleteItemFromArray(selection, cJSON_GetArraySize(selection) - 1);
  return TENON_OK;
}

static void end_part(merge *all) {
  if (!all->is_rerun) {
    all->lacking += fmax(all->promised - all->read, 0);
    all->all_promised += all->promised;
  }
  all->promised = all->read = 0;
}

static uint64_t shard_key(double shard) {
  return key_of(TENON_NAMES(format_number(shard).text));
}

static tenon_status note_shard(merge *all, double shard) {
  if (table_find(&all->shards, shard_key(shard)) != nullptr) return TENON_OK;
  cJSON *merged = cJSON_GetObjectItem(all->header, "merged");
  if (merged == nullptr) {
    cJSON_AddNumberToObject(all->header, "shards", all->shard_count);
    merged = cJSON_AddArrayToObject(all->header, "merged");
  }
  cJSON_AddItemToArray(merged, cJSON_CreateNumber(shard));
  return table_add(&all->shards, shard_key(shard)) != nullptr ? TENON_OK : out_of_memory();
}

static tenon_status survey_header(void *user, const cJSON *header) {
  merge *all = user;
  end_part(all);
  all->part++;
  all->promised = number_of(header, "cases");
  all->is_rerun = all->header != nullptr && cJSON_HasObjectItem(header, "rerun");
  if (all->header == nullptr) TENON_TRY(start_header(all, header));
  ENSURE(number_of(header, "seed") == number_of(all->header, "seed"),
         "its seed is not that of the files before it; --baseline compares two runs");
  add_new_items(all->header, header, "grids", same_value);
  add_new_items(all->header, header, "backends", same_device);
  const double count = number_of(header, "shards");
  if (!(count > 1) || all->is_rerun) return TENON_OK;
  ENSURE(all->shard_count == 0 || all->shard_count == count,
         "it is one of %.0f shards, but a file before it is one of %.0f", count, all->shard_count);
  all->shard_count = count;
  if (cJSON_HasObjectItem(header, "shard")) return note_shard(all, number_of(header, "shard"));
  const cJSON *each = nullptr;
  cJSON_ArrayForEach(each, cJSON_GetObjectItem(header, "merged")) {
    TENON_TRY(note_shard(all, each->valuedouble));
  }
  return TENON_OK;
}

static tenon_status survey_records(void *user, const case_records *read) {
  merge *all = user;
  all->read++;
  for (const cJSON *record = read->list->child; record != nullptr; record = record->next) {
    const uint64_t keys[] = {result_key(record), backend_case_key(record)};
    for (int32_t i = 0; i < TENON_COUNT(keys); i++) {
      int32_t *last = table_add(&all->last_parts, keys[i]);
      if (last == nullptr) return out_of_memory();
      *last = all->part;
    }
  }
  return TENON_OK;
}

static tenon_status enter_part(void *user, const cJSON *header) {
  ((merge *)user)->part++;
  return TENON_OK;
}

// A result that had no variant gives way to any later one for its case and backend.
static bool is_current(const merge *all, const cJSON *record) {
  const bool has_variant = strcmp(text_of(record, "variant"), "none") != 0;
  const int32_t *last =
      table_find(&all->last_parts, has_variant ? result_key(record) : backend_case_key(record));
  return last == nullptr || *last == all->part;
}

static tenon_status count_records(void *user, const case_records *read) {
  merge *all = user;
  const cJSON *record = read->list->child;
  while (record != nullptr && !is_current(all, record)) record = record->next;
  all->cases += record != nullptr;
  return TENON_OK;
}

static tenon_status add_records(merge *all, const case_records *added) {
  if (added->list->child == nullptr) return TENON_OK;
  if (all->options->baselines[0] != nullptr) TENON_TRY(changes_add(&all->changes, added));
  return report_add(&all->report, added);
}

static tenon_status merge_records(void *user, const case_records *read) {
  merge *all = user;
  int32_t kept = 0;
  for (const cJSON *record = read->list->child; record != nullptr; record = record->next)
    kept += is_current(all, record);
  if (kept == cJSON_GetArraySize(read->list) && kept == number_of(read->list->child, "results"))
    return add_records(all, read);
  cJSON *rest = cJSON_CreateArray();
  byte_list lines = {nullptr};
  for (const cJSON *record = read->list->child; record != nullptr; record = record->next) {
    if (is_current(all, record)) cJSON_AddItemToArray(rest, cJSON_Duplicate(record, true));
  }
  tenon_status status = rest != nullptr ? records_print(rest, &lines) : out_of_memory();
  if (status == TENON_OK) status = add_records(all, &(case_records){rest, lines.data, lines.size});
  cJSON_Delete(rest);
  free(lines.data);
  return status;
}

static tenon_status read_inputs(merge *all, tenon_status (*header)(void *, const cJSON *),
                                tenon_status (*records)(void *, const case_records *)) {
  all->part = 0;
  for (const char *const *path = all->options->inputs; *path != nullptr; path++) {
    const int32_t before = all->part;
    TENON_TRY(records_read(*path, &(records_reader){header, records, all}));
    ENSURE(all->part > before, "%s is empty, or ends inside its header", *path);
  }
  return TENON_OK;
}

static void note_missing(merge *all) {
  enum { SHARDS_SHOWN = 20 };
  char note[512] = "";
  FILE *to = fmemopen(note, sizeof note, "w");
  if (to == nullptr) return;
  const double absent = all->shard_count - (double)all->shards.count;
  if (absent > 0)
    (void)fprintf(to, "%.0f of %.0f shards %s missing:", absent, all->shard_count,
                  absent == 1 ? "is" : "are");
  for (int32_t shard = 1, shown = 0; shown < fmin(absent, SHARDS_SHOWN); shard++) {
    if (table_find(&all->shards, shard_key(shard)) != nullptr) continue;
    (void)fprintf(to, " %d%s", shard, ++shown < absent ? "," : ".");
  }
  (void)fclose(to);
  if (note[0] != '\0') cJSON_AddStringToObject(all->header, "missing", note);
}

static tenon_status open_reports(merge *all) {
  byte_list inputs = {nullptr};
  tenon_status status = TENON_OK;
  for (const char *const *path = all->options->inputs; *path != nullptr && status == TENON_OK;
       path++)
    status = bytes_append(&inputs, path, sizeof *path);
  for (const char *const *path = all->options->baselines; status == TENON_OK; path++) {
    status = bytes_append(&inputs, path, sizeof *path);
    if (*path == nullptr) break;
  }
  all->report.console.hides_times = true;
  all->report.console.hides_results = all->options->baselines[0] != nullptr;
  if (status == TENON_OK) {
    status = report_open(&all->report,
                         &(report_setup){all->options->reports, (const char *const *)inputs.data,
                                         .header = all->header});
  }
  free(inputs.data);
  return status;
}

static tenon_status run_merge(merge *all) {
  ENSURE(all->options->inputs[0] != nullptr, "name a sweep's JSONL file; --help says more");
  for (const char *const *path = all->options->baselines; *path != nullptr; path++)
    TENON_TRY(changes_load(&all->changes, *path));
  ENSURE(all->options->baselines[0] == nullptr || all->changes.before.count > 0,
         "the baseline has no result");
  TENON_TRY(read_inputs(all, survey_header, survey_records));
  end_part(all);
  TENON_TRY(read_inputs(all, enter_part, count_records));
  cJSON_DeleteItemFromObject(all->header, "cases");
  // A case of which some variants were run again comes in two pieces.
  cJSON_AddNumberToObject(all->header, "cases", fmin(all->cases + all->lacking, all->all_promised));
  note_missing(all);
  TENON_TRY(open_reports(all));
  return read_inputs(all, enter_part, merge_records);
}

static sweep_exit summarize(merge *all) {
  const console *counts = &all->report.console;
  const bool compares = all->options->baselines[0] != nullptr;
  const bool got_worse = compares ? changes_print(&all->changes) : counts->failed > 0;
  const char *missing = text_of(all->header, "missing");
  if (missing[0] != '\0') print_texts(stdout, TEXT_LINE, "incomplete: %s\n", missing);
  if (all->lacking > 0) printf("incomplete: cases with no result: %.0f\n", all->lacking);
  console_summary(&all->report.console, all->header);
  if (got_worse) return SWEEP_FAILED;
  const bool is_whole = missing[0] == '\0' && all->lacking == 0;
  return is_whole && counts->passed + counts->known + counts->failed > 0 ? SWEEP_PASSED
                                                                         : SWEEP_NOTHING_CHECKED;
}

sweep_exit merge_run(const merge_options *options) {
  merge all = {options, .last_parts.value_size = sizeof(int32_t)};
  changes_start(&all.changes, options->slowdown);
  tenon_status status = run_merge(&all);
  sweep_exit verdict = status == TENON_OK ? SWEEP_PASSED : sweep_complain("sweep-report", status);
  status = report_close(&all.report);
  if (verdict == SWEEP_PASSED)
    verdict = status == TENON_OK ? summarize(&all) : sweep_complain("sweep-report", status);
  changes_free(&all.changes);
  table_free(&all.report.console.reached);
  table_free(&all.last_parts);
  table_free(&all.shards);
  cJSON_Delete(all.header);
  return verdict;
}
