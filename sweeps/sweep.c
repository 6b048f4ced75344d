// A sweep from start to end. It walks the cases twice: to check and count them, and to run them.
#include "sweep.h"

#include <stdlib.h>

#include "grid/case_id.h"
#include "options.h"
#include "report/dump.h"
#include "report/report.h"
#include "run/choice.h"
#include "run/earlier.h"
#include "run/inventory.h"
#include "run/known.h"
#include "run/signals.h"

typedef struct sweep {
  const sweep_options *given;
  plan agreed;
  choice choice;
  finished finished;
  int64_t failed_cases;  // in the file of --failed
  int64_t chosen, left;  // those that are left are not finished already
  cJSON *header;
  report report;
  bool has_started, is_clean;
} sweep;

// The interpreter has no driver, and leaves no thread behind, so it is safe to open before a fork.
static tenon_status count_cpus(int32_t *out_count) {
  tenon_backend *interpreter = nullptr;
  TENON_TRY(tenon_backend_open("interp", nullptr, &interpreter));
  *out_count = tenon_backend_describe(interpreter)->thread_count;
  tenon_backend_close(interpreter);
  return TENON_OK;
}

// Each worker has its own copy of a case's tensors, and its own context on a device.
static void choose_jobs(sweep *all, const cJSON *backends, int64_t cases) {
  enum { MAX_DEVICE_JOBS = 8, GIB_PER_JOB = 2 };
  const sweep_options *given = all->given;
  int64_t jobs = given->jobs;
  if (jobs == 0) {
    const char *threads = find_option(given, "threads");
    jobs = all->agreed.cpus / (threads != nullptr ? tenon_max(strtol(threads, nullptr, 10), 1) : 1);
    jobs = tenon_min(jobs, (tenon_host_memory() >> 30) / GIB_PER_JOB);
    const cJSON *each = nullptr;
    cJSON_ArrayForEach(each, backends) {
      if (cJSON_IsTrue(cJSON_GetObjectItem(each, "device_memory")))
        jobs = tenon_min(jobs, MAX_DEVICE_JOBS);
    }
  }
  if (given->time || given->in_process || given->case_id != nullptr) jobs = 1;
  all->agreed.options.jobs = (int32_t)tenon_max(tenon_min(jobs, cases), 1);
}

static tenon_status count_task(void *user, const task *chosen) {
  sweep *all = user;
  all->chosen++;
  if (finished_take(&all->finished, chosen)) return TENON_OK;
  all->left++;
  ENSURE(!all->given->list || puts(chosen->checked->id) >= 0, "cannot write the list");
  return TENON_OK;
}

static tenon_status submit_task(void *user, const task *chosen) {
  sweep *all = user;
  return finished_take(&all->finished, chosen) ? TENON_OK : crew_submit(all->choice.team, chosen);
}

static cJSON *make_header(const sweep *all, const cJSON *backends) {
  const sweep_options *options = &all->agreed.options;
  cJSON *header = cJSON_CreateObject();
  cJSON_AddStringToObject(header, "type", "header");
  cJSON_AddNumberToObject(header, "format", JSONL_FORMAT);
  cJSON_AddStringToObject(header, "build", tenon_version());
  for (const char *const *key = TENON_NAMES("backend", "device", "driver"); *key != nullptr; key++)
    cJSON_AddStringToObject(header, *key, text_of(backends->child, *key));
  cJSON_AddItemToObject(header, "seed", json_number((double)options->seed));
  cJSON_AddNumberToObject(header, "cases", (double)(all->finished.total + all->left));
  cJSON_AddNumberToObject(header, "jobs", options->jobs);
  if (options->shard_count > 1) {
    cJSON_AddNumberToObject(header, "shard", (double)options->shard);
    cJSON_AddNumberToObject(header, "shards", (double)options->shard_count);
  }
  if (options->failed != nullptr) cJSON_AddTrueToObject(header, "rerun");
  cJSON *paths = cJSON_AddArrayToObject(header, "grids");
  for (int32_t i = 0; i < all->choice.grid_count; i++) {
    char path[PATH_MAX];
    cJSON_AddItemToArray(paths, cJSON_CreateString(absolute_path(all->choice.grids[i].path, path)));
  }
  cJSON_AddItemToObject(header, "settings", options_settings(options));
  cJSON_AddItemToObject(header, "selection", options_selection(options));
  cJSON_AddItemToObject(header, "backends", cJSON_Duplicate(backends, true));
  return header;
}

static tenon_status open_reports(sweep *all, const cJSON *backends) {
  const sweep_options *options = all->given;
  all->header = make_header(all, backends);
  if (all->header == nullptr) return out_of_memory();
  json_make_valid(all->header);
  if (options->resume != nullptr) TENON_TRY(check_same_sweep(options->resume, all->header));
  if (options->dump != nullptr) TENON_TRY(make_folder(options->dump));
  const char **inputs = calloc(all->choice.grid_count + options->option_count + 3, sizeof(char *));
  if (inputs == nullptr) return out_of_memory();
  const char **end = inputs;
  for (int32_t i = 0; i < all->choice.grid_count; i++) *end++ = all->choice.grids[i].path;
  for (int32_t i = 0; i < options->option_count; i++) *end++ = options->options[i].value;
  if (options->failed != nullptr) *end++ = options->failed;
  *end = options->known;
  signals_catch(options->in_process);
  const tenon_status status = report_open(
      &all->report, &(report_setup){options->reports, inputs, options->resume, all->header});
  free(inputs);
  return status;
}

static tenon_status prepare(sweep *all) {
  const sweep_options *options = all->given;
  if (options->known != nullptr) TENON_TRY(known_load(options->known, &all->agreed.known));
  if (options->failed != nullptr) TENON_TRY(failures_load(&all->agreed, &all->failed_cases));
  if (options->resume != nullptr) TENON_TRY(finished_load(options->resume, &all->finished));
  all->choice =
      (choice){&all->agreed, crew_create(&all->agreed, (delivery){report_add, &all->report})};
  if (all->choice.team == nullptr) return out_of_memory();
  TENON_TRY(choice_load(&all->choice));
  TENON_TRY(choice_walk(&all->choice, count_task, all));
  if (options->failed != nullptr && all->failed_cases == 0) {
    (void)fprintf(stderr, "sweep-runner: %s has no failure\n", options->failed);
  } else if (all->chosen < all->failed_cases && options->shard_count == 1) {
    (void)fprintf(stderr,
                  "warning: %" PRId64 " of the cases that failed are not among those chosen\n",
                  all->failed_cases - all->chosen);
  } else if (all->chosen == 0) {
    TENON_TRY(choice_explain(&all->choice));
  }
  ENSURE(fflush(stdout) == 0, "cannot write the list");
  return TENON_OK;
}

static tenon_status run_sweep(sweep *all) {
  TENON_TRY(count_cpus(&all->agreed.cpus));
  choose_jobs(all, nullptr, INT64_MAX);
  if (all->given->list_backends) return inventory_print(&all->agreed);
  TENON_TRY(prepare(all));
  if (all->given->list) return TENON_OK;
  crew *team = all->choice.team;
  const cJSON *backends = nullptr;
  choose_jobs(all, nullptr, all->left);
  TENON_TRY(crew_survey(team, &backends));
  choose_jobs(all, backends, all->left);
  TENON_TRY(crew_survey(team, &backends));
  TENON_TRY(open_reports(all, backends));
  all->has_started = true;
  progress_start(&all->report.console.bar, all->left);
  TENON_TRY(crew_start(team, all->left));
  all->finished.walk++;
  if (all->left > 0) TENON_TRY(choice_walk(&all->choice, submit_task, all));
  return crew_finish(team, &all->is_clean);
}

sweep_exit sweep_complain(const char *program, tenon_status status) {
  (void)fflush(stdout);
  print_texts(stderr, TEXT_TERMINAL, "%s: %s\n", program, tenon_error_message());
  return status == TENON_INVALID ? SWEEP_BAD_USAGE : SWEEP_NOTHING_CHECKED;
}

static void explain_early_end(const sweep *all) {
  const char *path = all->given->reports[REPORT_JSONL];
  (void)fprintf(stderr, "sweep-runner: stopped after %" PRId64 " of %" PRId64 " cases",
                all->report.console.cases, all->finished.total + all->left);
  if (path != nullptr) {
    (void)fputs("; to carry on, use --resume=", stderr);
    print_quoted(stderr, path);
  }
  (void)fputc('\n', stderr);
}

static sweep_exit conclude(sweep *all, tenon_status status) {
  const console *counts = &all->report.console;
  progress_hide(&all->report.console.bar);
  sweep_exit verdict = SWEEP_PASSED;
  if (status != TENON_OK && signals_caught() == 0) verdict = sweep_complain("sweep-runner", status);
  if (all->has_started && status != TENON_OK) {
    (void)crew_salvage(all->choice.team);
    progress_hide(&all->report.console.bar);
    explain_early_end(all);
  }
  const tenon_status closed = report_close(&all->report);
  if (closed != TENON_OK && verdict == SWEEP_PASSED)
    verdict = sweep_complain("sweep-runner", closed);
  if (all->has_started) console_summary(&all->report.console, all->header);
  if (verdict == SWEEP_BAD_USAGE) return verdict;
  if (counts->failed > 0 || !all->is_clean) return SWEEP_FAILED;
  if (verdict != SWEEP_PASSED || all->given->list_backends) return verdict;
  return (all->given->list ? all->chosen : counts->passed + counts->known) > 0
             ? SWEEP_PASSED
             : SWEEP_NOTHING_CHECKED;
}

sweep_exit sweep_run(const sweep_options *options) {
  sweep all = {.given = options, .agreed.options = *options, .is_clean = true};
  const sweep_exit verdict = conclude(&all, run_sweep(&all));
  crew_destroy(all.choice.team);
  signals_pass_on();
  choice_free(&all.choice);
  table_free(&all.report.console.reached);
  table_free(&all.finished.counts);
  table_free(&all.agreed.failures);
  cJSON_Delete(all.agreed.known);
  cJSON_Delete(all.header);
  return verdict;
}
