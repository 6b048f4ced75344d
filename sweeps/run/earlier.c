#include "run/earlier.h"

#include <string.h>
#include <strings.h>
#include <xxhash.h>

#include "report/records.h"
#include "run/targets.h"

static uint64_t case_key(const char *id, tenon_tile tile) {
  return XXH3_64bits_withSeed(&tile, sizeof tile, key_of(TENON_NAMES(id)));
}

uint64_t task_key(const task *asked) {
  return case_key(asked->checked->id, asked->tile != nullptr ? *asked->tile : (tenon_tile){});
}

static uint64_t record_case_key(const cJSON *record) {
  return case_key(text_of(record, "case"), tile_from_json(cJSON_GetObjectItem(record, "tile")));
}

typedef struct count {
  int32_t all, taken, walk;
} count;

static tenon_status count_case(void *user, const case_records *read) {
  finished *cases = user;
  count *counted = table_add(&cases->counts, record_case_key(read->list->child));
  if (counted == nullptr) return out_of_memory();
  counted->all++;
  cases->total++;
  return TENON_OK;
}

tenon_status finished_load(const char *path, finished *out) {
  *out = (finished){{sizeof(count)}};
  return records_read(path, &(records_reader){.records = count_case, .user = out});
}

bool finished_take(finished *cases, const task *asked) {
  count *counted = cases->total > 0 ? table_find(&cases->counts, task_key(asked)) : nullptr;
  if (counted == nullptr) return false;
  if (counted->walk != cases->walk) *counted = (count){counted->all, 0, cases->walk};
  return counted->taken++ < counted->all;
}

// Backends are compared by what they turned out to be, and known failures may change at any time.
static const char *missing_setting(const cJSON *header, const cJSON *other) {
  const cJSON *word = nullptr;
  cJSON_ArrayForEach(word, cJSON_GetObjectItem(header, "settings")) {
    const char *text = cJSON_GetStringValue(word);
    bool found = text == nullptr || strncmp(text, "--backend=", 10) == 0 ||
                 strncmp(text, "--known=", 8) == 0;
    const cJSON *each = nullptr;
    cJSON_ArrayForEach(each, cJSON_GetObjectItem(other, "settings")) {
      found = found || (cJSON_IsString(each) && strcasecmp(each->valuestring, text) == 0);
    }
    if (!found) return text;
  }
  return nullptr;
}

static tenon_status compare_headers(const cJSON *earlier, const cJSON *now) {
  const char *missing = missing_setting(earlier, now);
  ENSURE(missing == nullptr, "it was made with %s", missing);
  missing = missing_setting(now, earlier);
  ENSURE(missing == nullptr, "it was made without %s", missing);
  const cJSON *lists[] = {cJSON_GetObjectItem(earlier, "backends"),
                          cJSON_GetObjectItem(now, "backends")};
  ENSURE(cJSON_GetArraySize(lists[0]) == cJSON_GetArraySize(lists[1]),
         "it was made with %d backends, not %d", cJSON_GetArraySize(lists[0]),
         cJSON_GetArraySize(lists[1]));
  for (int32_t i = 0; i < cJSON_GetArraySize(lists[0]); i++) {
    const cJSON *was = cJSON_GetArrayItem(lists[0], i);
    const cJSON *is = cJSON_GetArrayItem(lists[1], i);
    ENSURE(same_device(was, is), "it was made with %s on %s, not %s on %s", text_of(was, "backend"),
           text_of(was, "device"), text_of(is, "backend"), text_of(is, "device"));
  }
  return TENON_OK;
}

tenon_status check_same_sweep(const char *path, const cJSON *header) {
  cJSON *earlier = nullptr;
  tenon_status status = records_read_header(path, &earlier);
  if (status == TENON_OK && earlier != nullptr)
    status = in_context(compare_headers(earlier, header), "cannot resume %s", path);
  cJSON_Delete(earlier);
  return status;
}

// Names in a record are valid UTF-8, which those from a backend may not be.
static bool has_failure(const plan *agreed, const char *id, const char *backend,
                        const char *variant) {
  cJSON *names = cJSON_CreateStringArray(TENON_NAMES(backend, variant), 2);
  if (names == nullptr) return true;
  json_make_valid(names);
  const uint64_t key =
      key_of(TENON_NAMES(id, names->child->valuestring, names->child->next->valuestring));
  cJSON_Delete(names);
  return table_find(&agreed->failures, key) != nullptr;
}

// An empty name stands for any. A backend that the earlier sweep lacked gets all the cases.
bool failures_want(const plan *agreed, const char *id, const char *backend, const char *variant) {
  if (!has_failure(agreed, "", backend, "")) return true;
  if (variant == nullptr || strcasecmp(agreed->options.variant, "all") != 0)
    return has_failure(agreed, id, backend, "");
  return has_failure(agreed, id, backend, variant) || has_failure(agreed, id, backend, "none");
}

typedef struct failure_search {
  key_table *keys;
  int64_t cases;
} failure_search;

static tenon_status note_failures(void *user, const case_records *read) {
  failure_search *search = user;
  for (const cJSON *record = read->list->child; record != nullptr; record = record->next) {
    const char *backend = text_of(record, "backend");
    if (table_add(search->keys, key_of(TENON_NAMES("", backend, ""))) == nullptr)
      return out_of_memory();
    if (!is_failure(outcome_of(record)) || is_known(record)) continue;
    search->cases += table_find(search->keys, record_case_key(record)) == nullptr;
    if (table_add(search->keys, record_case_key(record)) == nullptr ||
        table_add(search->keys, result_key(record)) == nullptr ||
        table_add(search->keys, backend_case_key(record)) == nullptr)
      return out_of_memory();
  }
  return TENON_OK;
}

tenon_status failures_load(plan *agreed, int64_t *out_count) {
  failure_search search = {&agreed->failures};
  TENON_TRY(records_read(agreed->options.failed,
                         &(records_reader){.records = note_failures, .user = &search}));
  *out_count = search.cases;
  return TENON_OK;
}
