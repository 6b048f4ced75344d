#include "run/record.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "grid/case_id.h"
#include "options.h"
#include "report/records.h"
#include "run/known.h"
#include "run/targets.h"

static void print_flag(FILE *to, const char *flag, const char *value) {
  (void)fputs(flag, to);
  print_quoted(to, value);
}

static void print_backend(FILE *to, const sweep_options *options, const tenon_backend_info *info,
                          const target *used) {
  char path[PATH_MAX];
  const bool by_path =
      strchr(used->given, '/') != nullptr || getenv("TENON_BACKEND_PATH") != nullptr;
  print_flag(to, " --backend=", by_path ? absolute_path(info->path, path) : used->given);
  for (const tenon_option *each = options->options; each < options->options + options->option_count;
       each++) {
    if (hint_offer_all(&(name_hint){.wrong = each->key}, info->options) < 0) continue;
    print_flag(to, " --option ", each->key);
    print_flag(to, "=", option_value(each, path));
  }
  // How a kernel parts its work can depend on it.
  if (options->jobs > 1 && info->thread_count > 0 && !info->has_device_memory &&
      find_option(options, "threads") == nullptr)
    (void)fprintf(to, " --option threads=%d", info->thread_count);
}

// The command works from any directory.
static void add_repro(cJSON *record, const char *key, const sweep_options *options,
                      const task *done, const tenon_backend_info *info, const result *found,
                      const char *id) {
  char *text = nullptr;
  size_t size = 0;
  char path[PATH_MAX];
  FILE *to = open_memstream(&text, &size);
  if (to == nullptr) return;
  print_quoted(to, options->program);
  print_backend(to, options, info, found->target);
  const char *variant = found->variant != nullptr ? found->variant->name : options->variant;
  if (strcasecmp(variant, "all") != 0) print_flag(to, " --variant=", variant);
  if (options->exact_data != options->real_data)
    print_flag(to, " --data=", options->exact_data ? "exact" : "real");
  if (options->clones > 1) (void)fprintf(to, " --clones=%d", options->clones);
  if (options->time) (void)fputs(" --time", to);
  if (found->outcome == OUTCOME_TIMEOUT)
    print_flag(to, " --timeout=", format_number(options->timeout).text);
  (void)fprintf(to, " --seed=%" PRIu64, options->seed);
  print_flag(to, " --case=", id);
  for (int32_t i = 0; id_needs_grid(id) && i < options->dimension_count; i++) {
    print_flag(to, " --dim ", options->dimensions[i].key);
    print_flag(to, "=", options->dimensions[i].value);
  }
  if (id_needs_grid(id) && done->from != nullptr)
    print_flag(to, " ", absolute_path(done->from->grid->path, path));
  if (fclose(to) == 0) cJSON_AddStringToObject(record, key, text);
  free(text);
}

// A measurement has no more digits than these.
static void add_measure(cJSON *record, const char *key, double value) {
  char text[32];
  (void)snprintf(text, sizeof text, "%.5g", value);
  cJSON_AddRawToObject(record, key, text);
}

static void add_time(cJSON *record, const result *found) {
  add_measure(record, "time_us", found->seconds * 1e6);
  add_measure(record, "gflops", found->operations / found->seconds * 1e-9);
  add_measure(record, "gbps", found->bytes / found->seconds * 1e-9);
  char node[24];
  (void)snprintf(node, sizeof node, "%016" PRIx64, found->signature);
  if (found->signature != 0) cJSON_AddStringToObject(record, "node", node);
}

cJSON *record_make(const plan *agreed, const task *done, const tenon_backend_info *info,
                   const result *found) {
  const sweep_options *options = &agreed->options;
  const sweep_case *checked = done->checked;
  cJSON *record = cJSON_CreateObject();
  cJSON_AddStringToObject(record, "case", checked->id);
  if (done->from != nullptr) cJSON_AddStringToObject(record, "suite", done->from->name);
  cJSON_AddStringToObject(record, "op", checked->op->name);
  if (options->reports[REPORT_JSONL] != nullptr || options->reports[REPORT_HTML] != nullptr)
    cJSON_AddItemToObject(record, "params", case_params_json(checked));
  if (done->tile != nullptr) cJSON_AddItemToObject(record, "tile", tile_json(done->tile));
  cJSON_AddStringToObject(record, "backend", info->name);
  cJSON_AddStringToObject(record, "variant",
                          found->variant != nullptr ? found->variant->name : "none");
  cJSON_AddStringToObject(record, "status", outcome_names[found->outcome]);
  cJSON_AddItemToObject(record, "error_ratio", json_number(found->error_ratio));
  if (found->data != nullptr) cJSON_AddStringToObject(record, "data", found->data);
  if (found->is_weak) cJSON_AddTrueToObject(record, "weak");
  if (found->limit_raised) cJSON_AddTrueToObject(record, "limit_raised");
  if (found->seconds > 0) add_time(record, found);
  if (found->message[0] != '\0') cJSON_AddStringToObject(record, "message", found->message);
  if (found->dump[0] != '\0') cJSON_AddStringToObject(record, "dump", found->dump);
  result_add_details(found, record);
  if (is_failure(found->outcome))
    add_repro(record, "repro", options, done, info, found, checked->id);
  if (found->shrunk[0] != '\0' && strcmp(found->shrunk, checked->id) != 0)
    add_repro(record, "shrunk_repro", options, done, info, found, found->shrunk);
  if (is_failure(found->outcome) || found->outcome == OUTCOME_PASS) {
    const char *reason = known_reason(agreed->known, record, info->device);
    if (reason != nullptr) cJSON_AddStringToObject(record, "known", reason);
  }
  return record;
}

void mark_fastest(cJSON *list) {
  cJSON *fastest = nullptr;
  for (cJSON *record = list->child; record != nullptr; record = record->next) {
    const double time = number_of(record, "time_us");
    if (time > 0 && (fastest == nullptr || time < number_of(fastest, "time_us"))) fastest = record;
    if (fastest == nullptr ||
        strcmp(text_of(record, "backend"), text_of(record->next, "backend")) == 0)
      continue;
    cJSON_AddTrueToObject(fastest, "fastest");
    fastest = nullptr;
  }
}
