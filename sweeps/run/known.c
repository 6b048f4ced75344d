#include "run/known.h"

#include <fnmatch.h>
#include <string.h>

#include "cases/builder.h"
#include "reading/json_file.h"
#include "reading/scope.h"
#include "report/records.h"

static const char *const keys[] = {"case",   "suite",  "op",     "backend", "variant",
                                   "status", "device", "reason", nullptr};

static tenon_status check_operator(const char *pattern) {
  name_hint hint = {.wrong = pattern};
  for (int32_t i = 0; builder_at(i) != nullptr; i++) {
    if (hint_offer(&hint, builder_at(i)->op) || glob_matches(pattern, builder_at(i)->op))
      return TENON_OK;
  }
  return hint_fail(&hint, "operator");
}

static tenon_status check_entry(const cJSON *entry) {
  TENON_TRY(json_check_keys(entry, keys));
  for (const cJSON *member = entry->child; member != nullptr; member = member->next) {
    if (!cJSON_IsString(member) || member->valuestring[0] == '\0')
      return in_context(wrong_value(member, "a string that is not empty"), "%s", member->string);
  }
  const cJSON *status = cJSON_GetObjectItem(entry, "status");
  name_hint hint = {.wrong = cJSON_GetStringValue(status)};
  if (status != nullptr && hint_offer_all(&hint, TENON_NAMES("fail", "crash", "timeout")) < 0)
    return hint_fail(&hint, "status");
  const char *op = cJSON_GetStringValue(cJSON_GetObjectItem(entry, "op"));
  if (op != nullptr) TENON_TRY(check_operator(op));
  ENSURE(cJSON_HasObjectItem(entry, "reason"), "it has no 'reason'");
  ENSURE(cJSON_GetArraySize(entry) > 1, "it has no pattern, such as 'case' or 'variant'");
  return TENON_OK;
}

static tenon_status read_known(const char *path, cJSON **out_root) {
  TENON_TRY(json_load(path, out_root));
  TENON_TRY(json_check_keys(*out_root, TENON_NAMES("known", "comment")));
  const cJSON *list = cJSON_GetObjectItem(*out_root, "known");
  ENSURE(cJSON_IsArray(list), "'known' must be a list");
  int64_t number = 1;
  for (const cJSON *entry = list->child; entry != nullptr; entry = entry->next)
    TENON_TRY(in_context(check_entry(entry), "entry %" PRId64, number++));
  return TENON_OK;
}

tenon_status known_load(const char *path, cJSON **out_root) {
  return in_context(read_known(path, out_root), "%s", path);
}

bool glob_matches(const char *pattern, const char *text) {
  return strcmp(pattern, text) == 0 || fnmatch(pattern, text, FNM_CASEFOLD) == 0;
}

// A pass fits any status, so that it is seen to be unexpected.
static bool fits(const cJSON *pattern, const cJSON *record, const char *device) {
  const char *key = keys[hint_offer_all(&(name_hint){.wrong = pattern->string}, keys)];
  if (strcmp(key, "reason") == 0) return true;
  if (strcmp(key, "status") == 0 && outcome_of(record) == OUTCOME_PASS) return true;
  return glob_matches(pattern->valuestring,
                      strcmp(key, "device") == 0 ? device : text_of(record, key));
}

const char *known_reason(const cJSON *root, const cJSON *record, const char *device) {
  const cJSON *entry = nullptr;
  cJSON_ArrayForEach(entry, cJSON_GetObjectItem(root, "known")) {
    const cJSON *pattern = entry->child;
    while (pattern != nullptr && fits(pattern, record, device)) pattern = pattern->next;
    if (pattern == nullptr) return cJSON_GetObjectItem(entry, "reason")->valuestring;
  }
  return nullptr;
}
