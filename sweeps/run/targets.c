#include "run/targets.h"

#include <string.h>
#include <strings.h>

#include "options.h"
#include "report/text.h"

static void print_warning(void *user, tenon_log_level level, const char *message) {
  const targets *opened = user;
  if (level == TENON_LOG_WARNING && !opened->is_quiet)
    (void)fprintf(stderr, "warning: %s\n", message);
}

static void print_everything(void *user, tenon_log_level level, const char *message) {
  (void)fprintf(stderr, "%s: %s\n", level == TENON_LOG_WARNING ? "warning" : "note", message);
}

// The workers share the cores, but a backend gets at least two threads, so that the way it parts
// its work is still checked.
static tenon_status open_backend(const plan *agreed, const char *name, targets *opened,
                                 tenon_backend **out_backend) {
  const sweep_options *options = &agreed->options;
  const bool is_reference = out_backend == &opened->interpreter;
  const int32_t least = is_reference || options->jobs == 1 ? 1 : 2;
  const number_text threads = format_number((double)tenon_max(agreed->cpus / options->jobs, least));
  tenon_option all[1 + MAX_REPEATS] = {{"threads", threads.text}};
  memcpy(all + 1, options->options, options->option_count * sizeof(tenon_option));
  const tenon_backend_options settings = {
      TENON_SIZED(tenon_backend_options),
      .options = all,
      .option_count = is_reference ? 1 : 1 + options->option_count,
      .ignore_unknown_options = true,
      .log = options->verbose ? print_everything : print_warning,
      .log_user = opened};
  if (opened->opening != nullptr) (void)snprintf(opened->opening, MESSAGE_BYTES, "%s", name);
  return tenon_backend_open(name, &settings, out_backend);
}

static tenon_status add_target(const plan *agreed, const char *name, targets *opened) {
  ENSURE(opened->count < MAX_TARGETS, "there are more than %d backends", MAX_TARGETS);
  target *added = &opened->list[opened->count];
  added->given = name;
  TENON_TRY(open_backend(agreed, name, opened, &added->backend));
  opened->count++;
  return TENON_OK;
}

static void note_name(void *user, const char *name) {
  backend_names *found = user;
  for (int32_t i = 0; i < found->count; i++) {
    if (strcmp(found->list[i], name) == 0) return;
  }
  if (found->count == MAX_TARGETS) return;
  (void)snprintf(found->list[found->count++], sizeof found->list[0], "%s", name);
}

tenon_status find_backends(backend_names *out) {
  out->count = 0;
  return tenon_backend_scan(nullptr, note_name, out);
}

static bool has_target_for(const targets *opened, name_hint *hint) {
  for (int32_t i = 0; i < opened->count; i++) {
    if (hint_offer_all(hint, tenon_backend_describe(opened->list[i].backend)->options) >= 0)
      return true;
  }
  return false;
}

// An option that no opened backend takes is a slip, or else was meant for one that is missing.
static tenon_status check_options(const sweep_options *options, const targets *opened,
                                  bool some_are_missing) {
  for (int32_t i = 0; i < options->option_count; i++) {
    name_hint hint = {.wrong = options->options[i].key};
    if (has_target_for(opened, &hint)) continue;
    if (!some_are_missing) return hint_fail(&hint, "--option");
    return tenon_fail(TENON_UNAVAILABLE, "no backend that is available takes the option '%s'",
                      hint.wrong);
  }
  return TENON_OK;
}

static tenon_status check_variant(const char *wanted, const targets *opened) {
  name_hint hint = {.wrong = wanted};
  if (hint_offer(&hint, "all") || hint_offer(&hint, "best")) return TENON_OK;
  for (int32_t i = 0; i < opened->count; i++) {
    const tenon_variant_info *variant = nullptr;
    for (int32_t row = 0;
         (variant = tenon_backend_variant(opened->list[i].backend, row)) != nullptr; row++) {
      if (strcasecmp(variant->name, wanted) == 0) return TENON_OK;
      if (strstr(hint.all, variant->name) == nullptr) hint_offer(&hint, variant->name);
    }
  }
  return hint_fail(&hint, "variant");
}

tenon_status targets_open(const plan *agreed, targets *opened) {
  const sweep_options *options = &agreed->options;
  TENON_TRY(open_backend(agreed, "interp", opened, &opened->interpreter));
  for (const char *const *name = options->backends; *name != nullptr; name++)
    TENON_TRY(add_target(agreed, *name, opened));
  if (options->list_backends) return TENON_OK;
  if (opened->count == 0) TENON_TRY(find_backends(&opened->found));
  bool some_are_missing = false;
  for (int32_t i = 0; i < opened->found.count; i++) {
    const char *name = opened->found.list[i];
    const tenon_status status =
        strcmp(name, "interp") != 0 ? add_target(agreed, name, opened) : TENON_OK;
    if (status == TENON_INVALID) return status;
    if (status == TENON_UNSUPPORTED) continue;  // it has no kernels until an option gives it some
    some_are_missing |= status != TENON_OK;
    if (status != TENON_OK && !opened->is_quiet)
      (void)fprintf(stderr, "warning: leaving out backend %s: %s\n", name, tenon_error_message());
  }
  opened->is_quiet = false;
  if (opened->count == 0) return tenon_fail(TENON_UNAVAILABLE, "no backend is available");
  TENON_TRY(check_options(options, opened, some_are_missing));
  return check_variant(options->variant, opened);
}

void targets_close(targets *opened) {
  for (int32_t i = 0; i < opened->count; i++) tenon_backend_close(opened->list[i].backend);
  tenon_backend_close(opened->interpreter);
}

cJSON *tile_json(const tenon_tile *tile) {
  return cJSON_CreateIntArray((const int[]){tile->mr, tile->nr, tile->kr, tile->sr, tile->unroll},
                              5);
}

tenon_tile tile_from_json(const cJSON *json) {
  int32_t sizes[5] = {};
  const cJSON *size = json != nullptr ? json->child : nullptr;
  for (int32_t i = 0; i < 5 && size != nullptr; i++, size = size->next) sizes[i] = size->valueint;
  return (tenon_tile){sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]};
}

static cJSON *variant_json(const tenon_variant_info *variant) {
  cJSON *json = cJSON_CreateObject();
  cJSON_AddStringToObject(json, "name", variant->name);
  cJSON_AddStringToObject(json, "op", variant->op);
  cJSON *dtypes = cJSON_AddArrayToObject(json, "dtypes");
  for (int32_t dtype = 0; dtype < TENON_DTYPE_COUNT; dtype++) {
    if (tenon_dtype_in(dtype, variant->dtypes))
      cJSON_AddItemToArray(dtypes, cJSON_CreateString(tenon_dtype_names[dtype]));
  }
  if (memcmp(&variant->tile, &(tenon_tile){}, sizeof(tenon_tile)) != 0)
    cJSON_AddItemToObject(json, "tile", tile_json(&variant->tile));
  return json;
}

tenon_variant_info variant_from_json(const cJSON *json) {
  tenon_variant_info variant = {text_of(json, "name"), text_of(json, "op"),
                                .tile = tile_from_json(cJSON_GetObjectItem(json, "tile"))};
  const cJSON *dtype = nullptr;
  cJSON_ArrayForEach(dtype, cJSON_GetObjectItem(json, "dtypes")) {
    const int32_t index =
        hint_offer_all(&(name_hint){.wrong = dtype->valuestring}, tenon_dtype_names);
    if (index >= 0) variant.dtypes |= TENON_DTYPE_BIT(index);
  }
  return variant;
}

cJSON *targets_describe(const targets *opened) {
  cJSON *list = cJSON_CreateArray();
  for (const target *each = opened->list; each < opened->list + opened->count; each++) {
    const tenon_backend_info *info = tenon_backend_describe(each->backend);
    char path[PATH_MAX];
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "backend", info->name);
    cJSON_AddStringToObject(json, "device", info->device != nullptr ? info->device : "");
    cJSON_AddStringToObject(json, "driver", info->driver);
    cJSON_AddStringToObject(json, "path", absolute_path(info->path, path));
    cJSON_AddBoolToObject(json, "device_memory", info->has_device_memory);
    cJSON *keys = cJSON_AddArrayToObject(json, "options");
    for (const char *const *key = info->options; *key != nullptr; key++)
      cJSON_AddItemToArray(keys, cJSON_CreateString(*key));
    cJSON *variants = cJSON_AddArrayToObject(json, "variants");
    const tenon_variant_info *variant = nullptr;
    for (int32_t row = 0; (variant = tenon_backend_variant(each->backend, row)) != nullptr; row++)
      cJSON_AddItemToArray(variants, variant_json(variant));
    cJSON_AddItemToArray(list, json);
  }
  json_make_valid(list);
  return list;
}
