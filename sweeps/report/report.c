#include "report/report.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "grid/case_id.h"

enum { JSONL_FORMAT = 1, REASONS_SHOWN = 10 };

static const char *const outcome_names[] = {"pass",    "fail",  "unsupported",
                                            "skipped", "crash", "timeout"};

// Takes the record. Each line is flushed, so that a sweep that dies leaves a valid file.
static tenon_status write_record(report *made, cJSON *record) {
  char *line = cJSON_PrintUnformatted(record);
  cJSON_Delete(record);
  if (line == NULL) return out_of_memory();
  const bool written = fprintf(made->jsonl, "%s\n", line) > 0 && fflush(made->jsonl) == 0;
  cJSON_free(line);
  ENSURE(written, "cannot write %s: %s", made->options->jsonl, strerror(errno));
  return TENON_OK;
}

static void add_device(cJSON *object, const target *described) {
  const tenon_backend_info *info = tenon_backend_describe(described->backend);
  cJSON_AddStringToObject(object, "backend", info->name);
  cJSON_AddStringToObject(object, "device", info->device);
  cJSON_AddStringToObject(object, "driver", info->driver);
}

static tenon_status write_header(report *made, const checker *how, const grid *grids,
                                 int32_t grid_count) {
  cJSON *header = cJSON_CreateObject();
  cJSON_AddStringToObject(header, "type", "header");
  cJSON_AddNumberToObject(header, "format", JSONL_FORMAT);
  cJSON_AddStringToObject(header, "build", tenon_version());
  add_device(header, &how->targets[0]);
  cJSON_AddItemToObject(header, "seed", json_number((double)made->options->seed));
  cJSON *backends = cJSON_AddArrayToObject(header, "backends");
  for (int32_t i = 0; i < how->target_count; i++) {
    cJSON *backend = cJSON_CreateObject();
    add_device(backend, &how->targets[i]);
    cJSON_AddItemToArray(backends, backend);
  }
  cJSON *paths = cJSON_AddArrayToObject(header, "grids");
  for (int32_t i = 0; i < grid_count; i++)
    cJSON_AddItemToArray(paths, cJSON_CreateString(grids[i].path));
  return write_record(made, header);
}

static bool same_file(const char *a, const char *b) {
  struct stat facts[2];
  return stat(a, &facts[0]) == 0 && stat(b, &facts[1]) == 0 && facts[0].st_dev == facts[1].st_dev &&
         facts[0].st_ino == facts[1].st_ino;
}

tenon_status report_start(report *made, const checker *how, const grid *grids, int32_t grid_count,
                          int64_t case_count) {
  const sweep_options *options = made->options;
  if (options->jsonl != NULL) {
    for (int32_t i = 0; i < grid_count; i++) {
      ENSURE(!same_file(options->jsonl, grids[i].path), "--jsonl would overwrite the grid %s",
             grids[i].path);
    }
    made->jsonl = fopen(options->jsonl, "we");
    ENSURE(made->jsonl != NULL, "cannot write %s: %s", options->jsonl, strerror(errno));
    TENON_TRY(write_header(made, how, grids, grid_count));
  }
  for (int32_t i = 0; i < how->target_count; i++) {
    const tenon_backend_info *info = tenon_backend_describe(how->targets[i].backend);
    const bool has_driver = info->driver[0] != '\0';
    printf("backend %s: %s%s%s%s\n", info->name, info->device, has_driver ? " (" : "", info->driver,
           has_driver ? ")" : "");
  }
  for (int32_t i = 0; i < grid_count; i++) printf("grid %s\n", grids[i].path);
  printf("%" PRId64 " case%s, seed %" PRIu64 "\n", case_count, case_count == 1 ? "" : "s",
         options->seed);
  (void)fflush(stdout);
  progress_start(&made->bar, case_count);
  return TENON_OK;
}

static void print_flag(FILE *to, const char *flag, const char *value) {
  (void)fputs(flag, to);
  print_shell_word(to, value);
}

// The command works from any directory. The caller frees it.
static char *repro_command(const report *made, const sweep_case *checked, const result *found) {
  const sweep_options *options = made->options;
  const tenon_backend_info *info = tenon_backend_describe(found->target->backend);
  char *text = NULL;
  size_t size = 0;
  char path[PATH_MAX];
  FILE *to = open_memstream(&text, &size);
  if (to == NULL) return NULL;
  const bool by_path =
      strchr(found->target->given, '/') != NULL || getenv("TENON_BACKEND_PATH") != NULL;
  print_shell_word(to, options->program);
  print_flag(to, " --backend=",
             by_path && realpath(info->path, path) != NULL ? path : found->target->given);
  for (const tenon_option *each = options->options; each < options->options + options->option_count;
       each++) {
    if (hint_offer_all(&(name_hint){.wrong = each->key}, info->options) < 0) continue;
    print_flag(to, " --option ", each->key);
    print_flag(to, "=", each->value);
  }
  if (found->variant != NULL) print_flag(to, " --variant=", found->variant->name);
  if (options->exact_data != options->real_data)
    print_flag(to, " --data=", options->exact_data ? "exact" : "real");
  (void)fprintf(to, " --seed=%" PRIu64, options->seed);
  print_flag(to, " --case=", checked->id);
  if (case_needs_grid(checked)) {
    const char *grid_path = made->suite->grid->path;
    print_flag(to, " ", realpath(grid_path, path) != NULL ? path : grid_path);
  }
  if (fclose(to) == 0) return text;
  free(text);
  return NULL;
}

static cJSON *make_record(const report *made, const sweep_case *checked, const result *found,
                          const char *repro) {
  cJSON *record = cJSON_CreateObject();
  cJSON_AddStringToObject(record, "case", checked->id);
  if (made->suite != NULL) cJSON_AddStringToObject(record, "suite", made->suite->name);
  cJSON_AddStringToObject(record, "op", checked->op->name);
  cJSON_AddItemToObject(record, "params", case_params_json(checked));
  cJSON_AddStringToObject(record, "backend", tenon_backend_describe(found->target->backend)->name);
  cJSON_AddStringToObject(record, "variant",
                          found->variant != NULL ? found->variant->name : "none");
  cJSON_AddStringToObject(record, "status", outcome_names[found->outcome]);
  cJSON_AddItemToObject(record, "error_ratio", json_number(found->error_ratio));
  if (found->data != NULL) cJSON_AddStringToObject(record, "data", found->data);
  if (found->is_weak) cJSON_AddTrueToObject(record, "weak");
  if (found->limit_raised) cJSON_AddTrueToObject(record, "limit_raised");
  if (found->seconds > 0)
    cJSON_AddItemToObject(record, "time_us", json_number(found->seconds * 1e6));
  if (found->message[0] != '\0') cJSON_AddStringToObject(record, "message", found->message);
  if (found->dump[0] != '\0') cJSON_AddStringToObject(record, "dump", found->dump);
  if (repro != NULL) cJSON_AddStringToObject(record, "repro", repro);
  return record;
}

static void print_result(report *made, const sweep_case *checked, const result *found,
                         const char *repro) {
  const char *backend = tenon_backend_describe(found->target->backend)->name;
  const char *variant = found->variant != NULL ? found->variant->name : "none";
  if (found->outcome == OUTCOME_PASS && found->seconds == 0) return;
  progress_hide(&made->bar);
  if (found->outcome == OUTCOME_PASS) {
    printf("%11.2f us %9.1f GFLOP/s %7.1f GB/s  %s/%s  %s\n", found->seconds * 1e6,
           found->operations / found->seconds * 1e-9, found->bytes / found->seconds * 1e-9, backend,
           variant, checked->id);
  } else if (found->outcome == OUTCOME_FAIL) {
    printf("FAIL %s/%s %s\n  on %s data: %s\n  repeat: %s\n", backend, variant, checked->id,
           found->data, found->message, repro);
    if (found->dump[0] != '\0') printf("  tensors: %s\n", found->dump);
  } else if (made->unsupported + made->skipped <= REASONS_SHOWN) {
    printf("%s %s %s\n  %s\n", outcome_names[found->outcome], backend, checked->id, found->message);
  }
  (void)fflush(stdout);
}

tenon_status report_result(void *user, const sweep_case *checked, const result *found) {
  report *made = user;
  made->passed += found->outcome == OUTCOME_PASS;
  made->failed += found->outcome == OUTCOME_FAIL;
  made->unsupported += found->outcome == OUTCOME_UNSUPPORTED;
  made->skipped += found->outcome == OUTCOME_SKIPPED;
  made->weak += found->is_weak;
  made->raised += found->limit_raised;
  char *repro = found->outcome == OUTCOME_FAIL ? repro_command(made, checked, found) : NULL;
  if (found->outcome == OUTCOME_FAIL && repro == NULL) return out_of_memory();
  print_result(made, checked, found, repro);
  const tenon_status status =
      made->jsonl != NULL ? write_record(made, make_record(made, checked, found, repro)) : TENON_OK;
  free(repro);
  return status;
}

void report_summary(report *made) {
  progress_hide(&made->bar);
  if (made->weak > 0)
    printf("weak passes, whose reference is empty, all zeros or saturated: %" PRId64 "\n",
           made->weak);
  if (made->raised > 0)
    printf("passes whose limit against f32 was raised to the format's own loss: %" PRId64 "\n",
           made->raised);
  if (made->unsupported > 0) printf("unsupported: %" PRId64 "\n", made->unsupported);
  if (made->passed + made->failed == 0) printf("nothing was checked\n");
  printf("%" PRId64 " passed, %" PRId64 " failed, %" PRId64 " skipped\n", made->passed,
         made->failed, made->unsupported + made->skipped);
}

tenon_status report_close(report *made) {
  progress_hide(&made->bar);
  ENSURE(made->jsonl == NULL || fclose(made->jsonl) == 0, "cannot write %s: %s",
         made->options->jsonl, strerror(errno));
  return TENON_OK;
}
