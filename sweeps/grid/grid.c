// Loading a grid.
#include "grid/grid.h"

#include <stdlib.h>
#include <string.h>

#include "grid/foresight.h"
#include "reading/json_file.h"

// An axis, or a key of its objects, must set a parameter or be used as "$name".
static tenon_status check_used(const suite *owner, const cJSON *json, const char *name) {
  name_hint hint = {.wrong = name};
  const bool is_parameter = offer_parameters(owner->source.builder, &hint);
  if (mentions_axis(json, name)) return TENON_OK;
  ENSURE(is_parameter,
         "'%.80s' is unused: nothing says \"$%.80s\", and %s has no such parameter; did you mean "
         "'%s'?",
         name, name, owner->source.builder->op, hint.nearest);
  ENSURE(cJSON_GetObjectItem(owner->source.params, name) == nullptr,
         "'%s' is unused, since params sets it too", name);
  return TENON_OK;
}

static tenon_status check_objects(const suite *owner, const cJSON *json, const cJSON *axis) {
  // Objects mostly have the same keys, and looking for a key's uses takes a walk over the suite.
  const char *checked[MAX_BINDINGS + 1] = {nullptr};
  int32_t count = 0;
  for (const cJSON *value = axis->child; value != nullptr; value = value->next) {
    if (!cJSON_IsObject(value))
      return wrong_value(value, "an object, like the axis's first value,");
    for (const cJSON *member = value->child; member != nullptr; member = member->next) {
      if (hint_offer_all(&(name_hint){.wrong = member->string}, checked) >= 0) continue;
      ENSURE(count < MAX_BINDINGS, "its objects have more than %d different keys", MAX_BINDINGS);
      TENON_TRY(check_used(owner, json, member->string));
      checked[count++] = member->string;
    }
  }
  return TENON_OK;
}

static tenon_status check_axis(const suite *owner, const cJSON *json, const cJSON *axis,
                               bool *out_spreads) {
  if (cJSON_IsObject(axis)) {
    TENON_TRY(json_check_keys(axis, (const char *const[]){"from", "to", "step", nullptr}));
    ENSURE(cJSON_HasObjectItem(axis, "from") && cJSON_HasObjectItem(axis, "to"),
           "a range needs 'from' and 'to'");
  } else if (!cJSON_IsArray(axis) || axis->child == nullptr) {
    return wrong_value(axis, "a list with at least one value, or a range,");
  }
  *out_spreads = cJSON_IsArray(axis) && cJSON_IsObject(axis->child) &&
                 strcasecmp(axis->string, "quant") != 0 && !mentions_axis(json, axis->string);
  return *out_spreads ? check_objects(owner, json, axis) : check_used(owner, json, axis->string);
}

static tenon_status read_suite(const cJSON *json, suite *read) {
  static const char *const keys[] = {"name",         "op",      "axes",   "params",
                                     "distribution", "limit",   "inputs", "expect",
                                     "skip_invalid", "comment", nullptr};
  const cJSON *name = cJSON_GetObjectItem(json, "name");
  if (cJSON_IsString(name)) read->name = name->valuestring;
  TENON_TRY(json_check_keys(json, keys));
  if (name != nullptr && !cJSON_IsString(name))
    return in_context(wrong_value(name, "a string"), "name");
  TENON_TRY(case_source_read(json, &read->source));
  const cJSON *skip = cJSON_GetObjectItem(json, "skip_invalid");
  if (skip != nullptr)
    TENON_TRY(
        in_context(read_bool(&(scope){.count = 0}, skip, &read->skip_invalid), "skip_invalid"));
  read->axes = cJSON_GetObjectItem(json, "axes");
  read->uses_tile = mentions_tile(read->axes) || mentions_tile(read->source.params);
  if (read->axes == nullptr) return TENON_OK;
  if (!cJSON_IsObject(read->axes)) return in_context(wrong_value(read->axes, "an object"), "axes");
  ENSURE(cJSON_GetArraySize(read->axes) <= MAX_AXES, "it has more than %d axes", MAX_AXES);
  bool *spreads = read->spreads;
  for (const cJSON *axis = read->axes->child; axis != nullptr; axis = axis->next) {
    TENON_TRY(in_context(check_axis(read, json, axis, spreads++), "axes.%.80s", axis->string));
  }
  return TENON_OK;
}

static tenon_status check_count(double cases) {
  ENSURE(!(cases > MAX_CASES), "the grid is over the limit of 100 million cases");
  return TENON_OK;
}

tenon_status suite_add_count(const suite *counted, tenon_tile tile, int64_t *total) {
  int64_t count = 0;
  TENON_TRY(in_context(suite_count(counted, tile, &count), "suite '%.80s'", counted->name));
  *total += count;
  return check_count((double)*total);
}

static tenon_status load_json(grid *read) {
  char *text = nullptr;
  size_t size = 0;
  tenon_status status = text_load(read->path, &text, &size);
  if (status == TENON_OK) status = check_count(foresee_cases(text));
  if (status == TENON_OK) status = json_parse(text, size, &read->root);
  free(text);
  return status;
}

static tenon_status read_grid(grid *read) {
  if (read->root == nullptr) TENON_TRY(load_json(read));
  TENON_TRY(json_check_keys(read->root, (const char *const[]){"suites", "comment", nullptr}));
  const cJSON *list = cJSON_GetObjectItem(read->root, "suites");
  ENSURE(cJSON_IsArray(list) && list->child != nullptr,
         "'suites' must be a list with at least one suite");
  for (const cJSON *json = list->child; json != nullptr; json = json->next) {
    ENSURE(cJSON_IsObject(json), "suite %" PRId64 " is not an object", read->suite_count + 1);
    read->suite_count++;
  }
  read->suites = calloc(read->suite_count, sizeof(suite));
  if (read->suites == nullptr) return out_of_memory();
  int64_t total = 0;
  suite *each = read->suites;
  for (const cJSON *json = list->child; json != nullptr; json = json->next, each++) {
    (void)snprintf(each->default_name, sizeof each->default_name, "%td", each - read->suites + 1);
    each->name = each->default_name;
    each->grid = read;
    const tenon_status status = read_suite(json, each);
    TENON_TRY(in_context(status, "suite '%.80s'", each->name));
    TENON_TRY(suite_add_count(each, (tenon_tile){}, &total));
  }
  return TENON_OK;
}

tenon_status grid_load(const char *path, grid *out_grid) {
  return grid_adopt(path, nullptr, out_grid);
}

tenon_status grid_adopt(const char *path, cJSON *root, grid *out_grid) {
  const char *slash = strrchr(path, '/');
  *out_grid = (grid){.path = strdup(path),
                     .root = root,
                     .folder = slash != nullptr ? strndup(path, slash - path) : strdup(".")};
  if (out_grid->path == nullptr || out_grid->folder == nullptr) return out_of_memory();
  return in_context(read_grid(out_grid), "%s", path);
}

void grid_free(grid *loaded) {
  free(loaded->path);
  free(loaded->folder);
  free(loaded->suites);
  cJSON_Delete(loaded->root);
}
