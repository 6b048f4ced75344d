// Choosing the cases, and taking them to the checker. Cases are made one at a time, once to check
// and count them and once to run them, so their number costs no memory.
#include "sweep.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "check/problem.h"
#include "grid/case_id.h"
#include "report/dump.h"
#include "report/report.h"
#include "targets.h"

typedef enum phase { PHASE_COUNT, PHASE_LIST, PHASE_RUN } phase;

typedef struct sweep {
  const sweep_options *options;
  grid *grids;
  int32_t grid_count;
  sweep_case single;  // from --case, unless that needs its grid
  targets targets;
  checker checker;
  report report;
  phase phase;
  int64_t chosen;  // in this phase
} sweep;

static bool matches_any(const char *const *patterns, const char *text) {
  bool matches = *patterns == NULL;
  for (; *patterns != NULL; patterns++) {
    matches |= strcmp(*patterns, text) == 0 || fnmatch(*patterns, text, FNM_CASEFOLD) == 0;
  }
  return matches;
}

static bool is_chosen(const sweep *all, const sweep_case *asked) {
  const sweep_options *options = all->options;
  if (options->case_id != NULL && all->single.id == NULL &&
      (all->chosen > 0 || strcmp(options->case_id, asked->id) != 0))
    return false;
  const XXH128_hash_t hash = XXH3_128bits_withSeed(asked->id, strlen(asked->id), options->seed);
  return matches_any(options->filters, asked->id) &&
         (double)(hash.low64 >> 11) * 0x1p-53 < options->sample &&
         (int64_t)(hash.high64 % options->shard_count) + 1 == options->shard;
}

// A case that was made for a tile counts only if a variant with that tile can take it.
static bool has_taker(const checker *how, const sweep_case *asked) {
  for (int32_t i = 0; i < how->target_count; i++) {
    const tenon_variant_info *variant = NULL;
    for (int32_t row = 0; (variant = tenon_backend_variant(how->targets[i].backend, row)) != NULL;
         row++) {
      if (checker_offers(how, asked, variant)) return true;
    }
  }
  return false;
}

static tenon_status visit(void *user, const suite *from, const sweep_case *visited) {
  sweep *all = user;
  if (!is_chosen(all, visited) || (all->checker.tile != NULL && !has_taker(&all->checker, visited)))
    return TENON_OK;
  all->chosen++;
  if (all->phase == PHASE_LIST) ENSURE(puts(visited->id) >= 0, "cannot write the list");
  if (all->phase != PHASE_RUN) return TENON_OK;
  all->report.suite = from;
  TENON_TRY(check_case(&all->checker, visited));
  progress_advance(&all->report.bar, all->report.failed);
  return TENON_OK;
}

static tenon_status open_targets(sweep *all) {
  if (all->targets.interpreter != NULL) return TENON_OK;
  TENON_TRY(targets_open(all->options, &all->targets));
  all->checker = (checker){all->options,       all->targets.interpreter, all->targets.list,
                           all->targets.count, .report = report_result,  .user = &all->report};
  return TENON_OK;
}

// Expands the suite once for each tile that its operator has on the targets.
static tenon_status visit_tiles(sweep *all, const suite *expanded) {
  enum { MAX_TILES = 256 };
  tenon_tile tiles[MAX_TILES];
  int32_t count = 0;
  TENON_TRY(open_targets(all));
  for (int32_t i = 0; i < all->targets.count; i++) {
    const tenon_variant_info *variant = NULL;
    for (int32_t row = 0;
         (variant = tenon_backend_variant(all->targets.list[i].backend, row)) != NULL; row++) {
      int32_t at = 0;
      while (at < count && memcmp(&tiles[at], &variant->tile, sizeof(tenon_tile)) != 0) at++;
      if (at < count || strcmp(variant->op, expanded->source.builder->op) != 0) continue;
      ENSURE(count < MAX_TILES, "the backends have more than %d tiles", MAX_TILES);
      tiles[count++] = variant->tile;
    }
  }
  // With no tile at all, the cases are still made, to be reported as unsupported.
  tenon_status status = count == 0 ? suite_expand(expanded, (tenon_tile){0}, visit, all) : TENON_OK;
  for (int32_t i = 0; i < count && status == TENON_OK; i++) {
    all->checker.tile = &tiles[i];
    status = suite_expand(expanded, tiles[i], visit, all);
  }
  all->checker.tile = NULL;
  return status;
}

static tenon_status run_phase(sweep *all, phase current) {
  all->phase = current;
  all->chosen = 0;
  if (all->single.id != NULL) return visit(all, NULL, &all->single);
  for (const grid *each = all->grids; each < all->grids + all->grid_count; each++) {
    for (const suite *part = each->suites; part < each->suites + each->suite_count; part++) {
      if (!matches_any(all->options->suites, part->name)) continue;
      TENON_TRY(part->uses_tile ? visit_tiles(all, part)
                                : suite_expand(part, (tenon_tile){0}, visit, all));
    }
  }
  return TENON_OK;
}

// A path under grids/ that does not exist here means the shipped grid.
static tenon_status load_grid(const sweep_options *options, const char *path, grid *out) {
  const char *name = strncmp(path, "./", 2) == 0 ? path + 2 : path;
  const char *slash = strrchr(options->program, '/');
  char shipped[PATH_MAX];
  char resolved[PATH_MAX];
  if (strncmp(name, "grids/", 6) == 0 && slash != NULL && access(path, F_OK) != 0) {
    (void)snprintf(shipped, sizeof shipped, "%.*s/../share/tenon/%s",
                   (int)(slash - options->program), options->program, name);
    if (realpath(shipped, resolved) != NULL) path = resolved;
  }
  return grid_load(path, out);
}

static tenon_status load(sweep *all) {
  const sweep_options *options = all->options;
  size_t count = 0;
  while (options->grids[count] != NULL) count++;
  all->grids = calloc(count + 1, sizeof(grid));
  if (all->grids == NULL) return out_of_memory();
  for (size_t i = 0; i < count; i++)
    TENON_TRY(load_grid(options, options->grids[i], &all->grids[all->grid_count++]));
  if (options->case_id == NULL || id_needs_grid(options->case_id)) {
    ENSURE(count > 0,
           options->case_id == NULL
               ? "name a grid, such as grids/conv.json, or a --case; --help says more"
               : "this case has pinned inputs or expected results, so name its grid too");
    return TENON_OK;
  }
  bool is_impossible = false;
  TENON_TRY(case_from_id(options->case_id, &all->single));
  return case_validate(&all->single, &is_impossible);
}

static tenon_status explain_no_cases(const sweep *all) {
  const sweep_options *options = all->options;
  ENSURE(options->case_id == NULL || all->single.id != NULL,
         "no grid that was named has the case %s", options->case_id);
  name_hint hint = {.wrong = options->suites[0]};
  for (const grid *each = all->grids; hint.wrong != NULL && each < all->grids + all->grid_count;
       each++) {
    for (const suite *part = each->suites; part < each->suites + each->suite_count; part++) {
      if (matches_any(options->suites, part->name)) hint.wrong = NULL;
      if (hint.wrong != NULL) hint_offer(&hint, part->name);
    }
  }
  if (hint.wrong != NULL) (void)hint_fail(&hint, "suite");
  (void)fprintf(stderr, "sweep-runner: no case was chosen%s%s\n", hint.wrong != NULL ? ": " : "",
                hint.wrong != NULL ? tenon_error_message() : "");
  return TENON_OK;
}

static tenon_status run_sweep(sweep *all) {
  const sweep_options *options = all->options;
  TENON_TRY(load(all));
  TENON_TRY(run_phase(all, options->list ? PHASE_LIST : PHASE_COUNT));
  if (all->chosen == 0) TENON_TRY(explain_no_cases(all));
  if (options->list) {
    ENSURE(fflush(stdout) == 0, "cannot write the list");
    return TENON_OK;
  }
  TENON_TRY(open_targets(all));
  if (options->dump != NULL) TENON_TRY(make_folder(options->dump));
  TENON_TRY(report_start(&all->report, &all->checker, all->grids, all->grid_count, all->chosen));
  TENON_TRY(run_phase(all, PHASE_RUN));
  report_summary(&all->report);
  return TENON_OK;
}

static sweep_exit exit_status(const sweep *all, tenon_status status) {
  if (status != TENON_OK) {
    (void)fprintf(stderr, "sweep-runner: %s\n", tenon_error_message());
    return status == TENON_INVALID ? SWEEP_BAD_USAGE : SWEEP_NOTHING_CHECKED;
  }
  if (all->report.failed > 0) return SWEEP_FAILED;
  return (all->options->list ? all->chosen : all->report.passed) > 0 ? SWEEP_PASSED
                                                                     : SWEEP_NOTHING_CHECKED;
}

sweep_exit sweep_run(const sweep_options *options) {
  sweep all = {.options = options, .report.options = options};
  const tenon_status status = run_sweep(&all);
  const tenon_status closed = report_close(&all.report);
  const sweep_exit verdict = exit_status(&all, status != TENON_OK ? status : closed);
  targets_close(&all.targets);
  case_free(&all.single);
  for (int32_t i = 0; i < all.grid_count; i++) grid_free(&all.grids[i]);
  free(all.grids);
  return verdict;
}
