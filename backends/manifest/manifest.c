// Loading a manifest.
#include "manifest/manifest.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "manifest/arguments.h"
#include "reading/json_file.h"

enum { MAX_CONDITIONS = 64, MAX_NAME_LENGTH = 63 };

#define ENTRY_KEYS                                                                              \
  "name", "comment", "op", "dtype", "features", "tile", "numerics", "let", "when", "workspace", \
      "symbol", "args"

// By the bit of each TENON_FEATURE.
static const char *const feature_names[] = {
    "bias",       "clamp",    "residual", "groups", "dilation", "transpose", "rndnu",
    "old_output", "packed_a", "in_place", "planar", "strides",  "scale",     nullptr};

static const scope no_names = {.noun = "name"};

tenon_status in_entry(tenon_status status, const manifest_entry *entry) {
  return in_context(status, "%s: kernel '%s'", entry->owner->path, entry->row.name);
}

// `*out` is nullptr where `owner` lacks the key.
static tenon_status read_text(const cJSON *owner, const char *key, const char **out) {
  const cJSON *value = member(owner, key);
  *out = cJSON_GetStringValue(value);
  if (value == nullptr || (*out != nullptr && **out != '\0')) return TENON_OK;
  return in_context(wrong_value(value, "a string that is not empty"), "%s", key);
}

// One word or a list of them, as a bit for each.
static tenon_status read_set(const cJSON *value, const char *const *words, uint64_t *out) {
  const bool is_list = cJSON_IsArray(value);
  *out = 0;
  for (value = is_list ? value->child : value; value != nullptr;
       value = is_list ? value->next : nullptr) {
    int32_t index = 0;
    TENON_TRY(read_word(&no_names, value, words, &index));
    *out |= UINT64_C(1) << index;
  }
  return TENON_OK;
}

static tenon_status read_tile(const cJSON *json, tenon_tile *out) {
  static const char *const keys[] = {"mr", "nr", "kr", "sr", "unroll", nullptr};
  int32_t *const sizes[] = {&out->mr, &out->nr, &out->kr, &out->sr, &out->unroll};
  TENON_TRY(json_check_keys(json, keys));
  for (int32_t i = 0; keys[i] != nullptr; i++) {
    int64_t size = 1;
    if (member(json, keys[i]) != nullptr)
      TENON_TRY(in_context(read_int(&no_names, member(json, keys[i]), &size), "%s", keys[i]));
    ENSURE(size >= 1 && size <= 4096, "%s is %" PRId64 ", but must be from 1 to 4096", keys[i],
           size);
    *sizes[i] = (int32_t)size;
  }
  return TENON_OK;
}

static tenon_status read_operator(manifest_entry *entry) {
  name_hint hint = {.wrong = cJSON_GetStringValue(member(entry->json, "op"))};
  ENSURE(hint.wrong != nullptr, "it needs 'op', the name of an operator");
  for (int32_t i = 0; (entry->op = entry->owner->host->op_at(i)) != nullptr; i++) {
    entry->row.op = entry->op->name;
    if (hint_offer(&hint, entry->op->name)) return TENON_OK;
  }
  (void)hint_fail(&hint, "operator");
  return TENON_INVALID;
}

static tenon_status read_row(manifest_entry *entry) {
  const cJSON *json = entry->json;
  tenon_kernel *row = &entry->row;
  TENON_TRY(read_operator(entry));
  uint64_t dtypes = TENON_DTYPE_BIT(TENON_F32);
  if (member(json, "dtype") != nullptr)
    TENON_TRY(in_context(read_set(member(json, "dtype"), entry->owner->host->dtype_names, &dtypes),
                         "dtype"));
  ENSURE(dtypes != 0, "dtype is an empty list");
  entry->dtypes = (uint32_t)dtypes;
  row->dtypes =
      entry->dtypes | (tenon_dtype_in(TENON_QC8, entry->dtypes) ? TENON_DTYPE_BIT(TENON_QS8) : 0);
  TENON_TRY(
      in_context(read_set(member(json, "features"), feature_names, &row->features), "features"));
  if (member(json, "tile") != nullptr)
    TENON_TRY(in_context(read_tile(member(json, "tile"), &row->tile), "tile"));
  int32_t numerics = TENON_NUMERICS_DIRECT;
  if (member(json, "numerics") != nullptr) {
    TENON_TRY(in_context(read_word(&no_names, member(json, "numerics"),
                                   TENON_NAMES("direct", "transform"), &numerics),
                         "numerics"));
  }
  row->numerics = (tenon_numerics)numerics;
  return TENON_OK;
}

static tenon_status read_conditions(const cJSON *list, manifest_entry *entry) {
  if (list == nullptr) return TENON_OK;
  if (!cJSON_IsArray(list)) return wrong_value(list, "a list of conditions");
  ENSURE(cJSON_GetArraySize(list) <= MAX_CONDITIONS, "there are more than %d", MAX_CONDITIONS);
  char **reason = entry->reasons = calloc(cJSON_GetArraySize(list) + 1, sizeof(char *));
  if (reason == nullptr) return out_of_memory();
  for (const cJSON *item = list->child; item != nullptr; item = item->next, reason++) {
    if (!cJSON_IsString(item)) return wrong_value(item, "a condition, as in \"$k % 4 == 0\",");
    if (asprintf(reason, "it needs %.200s", item->valuestring) >= 0) continue;
    *reason = nullptr;
    return out_of_memory();
  }
  return TENON_OK;
}

// `keys` is nullptr for the kernel's own call, whose keys are the entry's.
static tenon_status rehearse_call(node_scope *within, call_role role, const char *const *keys) {
  const cJSON *call = find_call(within->entry, role);
  if (call == nullptr) return TENON_OK;
  if (keys != nullptr) TENON_TRY(json_check_keys(call, keys));
  const char *text = nullptr;
  TENON_TRY(read_text(call, "release", &text));
  TENON_TRY(read_text(call, "symbol", &text));
  ENSURE(text != nullptr || member(call, "generator") != nullptr,
         "it needs 'symbol', the function to call");
  argument success;
  TENON_TRY(read_success(within, call, &success));
  call_list calls;
  const tenon_status status = read_calls(within, role, &calls);
  free(calls.arguments);
  return status;
}

static tenon_status rehearse_pack(node_scope *within, const cJSON *pack) {
  TENON_TRY(rehearse_call(within, CALL_PACK,
                          TENON_NAMES("comment", "bytes", "symbol", "args", "loops", "success")));
  ENSURE(member(pack, "bytes") != nullptr, "it needs 'bytes', the size of what it writes");
  int64_t bytes = 0;
  if (find_call(within->entry, CALL_PACKED_SIZE) == nullptr)
    return read_size(within, pack, "bytes", &bytes);
  return in_context(rehearse_call(within, CALL_PACKED_SIZE, TENON_NAMES("symbol", "args")),
                    "bytes");
}

// Reads each expression with no node, so that a slip shows now and not in every case.
static tenon_status rehearse(const manifest_entry *entry) {
  const cJSON *let = member(entry->json, "let");
  if (let != nullptr && !cJSON_IsObject(let))
    return in_context(wrong_value(let, "an object"), "let");
  ENSURE(cJSON_GetArraySize(let) <= MAX_LETS, "let has more than %d names", MAX_LETS);
  node_scope within;
  TENON_TRY(node_scope_start(entry, nullptr, &within));
  int64_t bytes = 0;
  TENON_TRY(read_size(&within, entry->json, "workspace", &bytes));
  TENON_TRY(rehearse_call(&within, CALL_KERNEL, nullptr));
  if (entry->owner->source != nullptr) {
    const char *options = nullptr;
    TENON_TRY(read_text(entry->json, "options", &options));
    return read_work_range(&within, &(work_range){});
  }
  const cJSON *pack = find_call(entry, CALL_PACK);
  if (pack != nullptr) TENON_TRY(in_context(rehearse_pack(&within, pack), "pack"));
  return in_context(
      rehearse_call(&within, CALL_GENERATOR, TENON_NAMES("comment", "symbol", "args", "release")),
      "generator");
}

static tenon_status read_entry(manifest_entry *entry) {
  static const char *const library_keys[] = {ENTRY_KEYS, "loops",     "success",
                                             "pack",     "generator", nullptr};
  static const char *const source_keys[] = {ENTRY_KEYS, "options", "global", "local", nullptr};
  TENON_TRY(
      json_check_keys(entry->json, entry->owner->source != nullptr ? source_keys : library_keys));
  TENON_TRY(read_row(entry));
  for (const manifest_entry *other = entry->owner->entries; other < entry; other++) {
    ENSURE(other->op != entry->op || strcasecmp(other->row.name, entry->row.name) != 0,
           "an earlier %s kernel has this name too; give each a 'name'", entry->op->name);
  }
  TENON_TRY(in_context(read_conditions(member(entry->json, "when"), entry), "when"));
  return rehearse(entry);
}

// The name is the variant's: "name", or else the symbol of the kernel or of its generator.
static tenon_status read_name(const cJSON *json, const char **out) {
  if (!cJSON_IsObject(json)) return wrong_value(json, "an object");
  TENON_TRY(read_text(json, "name", out));
  if (*out == nullptr) TENON_TRY(read_text(json, "symbol", out));
  if (*out == nullptr) TENON_TRY(read_text(member(json, "generator"), "symbol", out));
  if (*out == nullptr) *out = "unnamed";
  ENSURE(strlen(*out) <= MAX_NAME_LENGTH, "it needs a 'name' of at most %d bytes", MAX_NAME_LENGTH);
  ENSURE(strcasecmp(*out, "all") != 0 && strcasecmp(*out, "best") != 0,
         "--variant gives the name '%s' another meaning", *out);
  return TENON_OK;
}

static tenon_status read_header(manifest *read) {
  TENON_TRY(json_load(read->path, &read->root));
  // This comes first, since a later version may have other keys.
  int64_t version = 1;
  if (member(read->root, "version") != nullptr)
    TENON_TRY(in_context(read_int(&no_names, member(read->root, "version"), &version), "version"));
  ENSURE(version >= 1 && version <= MANIFEST_VERSION,
         "its version is %" PRId64 ", but this release of Tenon reads version %d", version,
         MANIFEST_VERSION);
  TENON_TRY(json_check_keys(read->root,
                            TENON_NAMES("version", "comment", "library", "source", "kernels")));
  TENON_TRY(read_text(read->root, "library", &read->library));
  TENON_TRY(read_text(read->root, "source", &read->source));
  ENSURE((read->library == nullptr) != (read->source == nullptr),
         "it needs either 'library', a shared library, or 'source', an OpenCL file");
  const cJSON *list = member(read->root, "kernels");
  ENSURE(cJSON_IsArray(list) && list->child != nullptr,
         "'kernels' must be a list with at least one kernel");
  ENSURE(cJSON_GetArraySize(list) <= MAX_ENTRIES, "it is over the limit of %d kernels",
         MAX_ENTRIES);
  read->entries = calloc(cJSON_GetArraySize(list), sizeof(manifest_entry));
  return read->entries != nullptr ? TENON_OK : out_of_memory();
}

tenon_status manifest_load(const tenon_host *host, const char *path, manifest *out) {
  *out = (manifest){.host = host, .path = strdup(path)};
  if (out->path == nullptr) return out_of_memory();
  TENON_TRY(in_context(read_header(out), "%s", path));
  for (const cJSON *json = member(out->root, "kernels")->child; json != nullptr;
       json = json->next) {
    manifest_entry *entry = &out->entries[out->entry_count++];
    *entry = (manifest_entry){
        out, json, .row = {sizeof(tenon_kernel), .data = entry, .refuse = refuse_by_entry}};
    TENON_TRY(
        in_context(read_name(json, &entry->row.name), "%s: kernel %d", path, out->entry_count));
    TENON_TRY(in_entry(read_entry(entry), entry));
  }
  return TENON_OK;
}

void manifest_free(manifest *loaded) {
  for (int32_t i = 0; i < loaded->entry_count; i++) {
    char **reasons = loaded->entries[i].reasons;
    for (char **reason = reasons; reason != nullptr && *reason != nullptr; reason++) free(*reason);
    free(reasons);
  }
  free(loaded->entries);
  free(loaded->path);
  cJSON_Delete(loaded->root);
}

void manifest_locate(const manifest *loaded, const char *name, char out_path[PATH_MAX]) {
  const char *slash = strrchr(loaded->path, '/');
  const char *folder = slash != nullptr ? loaded->path : "./";
  const int length = slash != nullptr ? (int)(slash + 1 - folder) : 2;
  (void)snprintf(out_path, PATH_MAX, "%.*s%s", name[0] == '/' ? 0 : length, folder, name);
}
