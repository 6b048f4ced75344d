#include "run/choice.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>
#include <xxhash.h>

#include "check/problem.h"
#include "grid/case_id.h"
#include "run/earlier.h"
#include "run/known.h"
#include "run/signals.h"
#include "run/targets.h"
#ifdef TENON_HAS_ONNX
#include "model/model_grid.h"
#endif

typedef struct walk {
  const choice *of;
  task_visitor visit;
  void *user;
  bool has_visited;
  const tenon_tile *tile;
  byte_list variants;  // of tenon_variant_info, on all backends
  int64_t *total;      // if not nullptr, cases are only added to this, and not made
} walk;

static bool matches_any(const char *const *patterns, const char *text) {
  bool matches = *patterns == nullptr;
  for (; *patterns != nullptr && !matches; patterns++) matches = glob_matches(*patterns, text);
  return matches;
}

// Cases that share a reference fall into one shard.
static bool is_chosen(const walk *at, const task *asked) {
  const plan *agreed = at->of->agreed;
  const sweep_options *options = &agreed->options;
  const char *id = asked->checked->id;
  if (options->case_id != nullptr && asked->from != nullptr &&
      (at->has_visited || strcmp(options->case_id, id) != 0))
    return false;
  if (options->failed != nullptr && table_find(&agreed->failures, task_key(asked)) == nullptr)
    return false;
  const uint64_t key = sharing_key(asked->checked);
  const uint64_t shard =
      XXH3_64bits_withSeed(&key, sizeof key, options->seed) % options->shard_count;
  const XXH128_hash_t hash = XXH3_128bits_withSeed(id, strlen(id), options->seed);
  return (double)(hash.low64 >> 11) * 0x1p-53 < options->sample &&
         (int64_t)shard + 1 == options->shard && matches_any(options->filters, id);
}

// A case that was made for a tile counts only if a variant with that tile can take it.
static bool has_taker(const walk *at, const sweep_case *asked) {
  const checker how = {.options = &at->of->agreed->options, .tile = at->tile};
  const tenon_variant_info *variants = (const tenon_variant_info *)at->variants.data;
  for (size_t i = 0; i < at->variants.size / sizeof *variants; i++) {
    if (checker_offers(&how, asked, &variants[i])) return true;
  }
  return false;
}

static tenon_status visit_case(void *user, const suite *from, const sweep_case *visited) {
  walk *at = user;
  const task next = {from, visited, at->tile};
  TENON_TRY(signals_check());
  if (!is_chosen(at, &next) || (at->tile != nullptr && !has_taker(at, visited))) return TENON_OK;
  at->has_visited = true;
  return at->visit(at->user, &next);
}

static tenon_status find_variants(walk *at) {
  const cJSON *backends = nullptr;
  TENON_TRY(crew_survey(at->of->team, &backends));
  for (const cJSON *backend = backends->child; backend != nullptr; backend = backend->next) {
    const cJSON *json = nullptr;
    cJSON_ArrayForEach(json, cJSON_GetObjectItem(backend, "variants")) {
      const tenon_variant_info variant = variant_from_json(json);
      TENON_TRY(bytes_append(&at->variants, &variant, sizeof variant));
    }
  }
  return TENON_OK;
}

static tenon_status expand(walk *at, const suite *expanded, tenon_tile tile) {
  if (at->total == nullptr) return suite_expand(expanded, tile, visit_case, at);
  return in_context(suite_add_count(expanded, tile, at->total), "%s", expanded->grid->path);
}

// Expands the suite once for each tile that its operator has on the backends.
static tenon_status visit_tiles(walk *at, const suite *expanded) {
  if (at->variants.size == 0) TENON_TRY(find_variants(at));
  const tenon_variant_info *variants = (const tenon_variant_info *)at->variants.data;
  const char *op = expanded->source.builder->op;
  for (size_t i = 0; i < at->variants.size / sizeof *variants; i++) {
    bool is_new = strcmp(variants[i].op, op) == 0;
    for (size_t j = 0; j < i && is_new; j++) {
      is_new = strcmp(variants[j].op, op) != 0 ||
               memcmp(&variants[j].tile, &variants[i].tile, sizeof(tenon_tile)) != 0;
    }
    if (!is_new) continue;
    at->tile = &variants[i].tile;
    TENON_TRY(expand(at, expanded, *at->tile));
  }
  // With no tile at all, the cases are still made, to be reported as unsupported.
  return at->tile == nullptr ? expand(at, expanded, (tenon_tile){}) : TENON_OK;
}

static tenon_status visit_suites(walk *at, const grid *visited) {
  for (const suite *part = visited->suites; part < visited->suites + visited->suite_count; part++) {
    if (!matches_any(at->of->agreed->options.suites, part->name)) continue;
    at->tile = nullptr;
    TENON_TRY(part->uses_tile ? visit_tiles(at, part) : expand(at, part, (tenon_tile){}));
  }
  return TENON_OK;
}

// Only the backends' tiles settle the number of a grid's cases, so it is checked again here.
static tenon_status visit_grids(walk *at) {
  const grid *end = at->of->grids + at->of->grid_count;
  for (const grid *each = at->of->grids; each < end; each++) {
    int64_t total = 0;
    at->total = &total;
    const tenon_status status = visit_suites(at, each);
    at->total = nullptr;
    TENON_TRY(status);
  }
  for (const grid *each = at->of->grids; each < end; each++) TENON_TRY(visit_suites(at, each));
  return TENON_OK;
}

tenon_status choice_walk(const choice *walked, task_visitor visit, void *user) {
  walk at = {walked, visit, user};
  const tenon_status status =
      walked->single.id != nullptr ? visit_case(&at, nullptr, &walked->single) : visit_grids(&at);
  free(at.variants.data);
  return status;
}

static tenon_status load_model(const sweep_options *options, const char *path, grid *out) {
#ifdef TENON_HAS_ONNX
  TENON_TRY(model_as_grid(path, options->dimensions, options->dimension_count, &out->root));
  return grid_adopt(path, out->root, out);
#else
  return tenon_fail(TENON_UNSUPPORTED, "%s: this build has no ONNX importer", path);
#endif
}

// A path under grids/ that does not exist here means the shipped grid.
static tenon_status load_grid(const sweep_options *options, const char *path, grid *out) {
  const char *ending = strrchr(path, '.');
  if (ending != nullptr && strcasecmp(ending, ".onnx") == 0) return load_model(options, path, out);
  const char *name = strncmp(path, "./", 2) == 0 ? path + 2 : path;
  const char *slash = strrchr(options->program, '/');
  char shipped[PATH_MAX];
  char resolved[PATH_MAX];
  if (strncmp(name, "grids/", 6) == 0 && slash != nullptr && access(path, F_OK) != 0) {
    (void)snprintf(shipped, sizeof shipped, "%.*s/../share/tenon/%s",
                   (int)(slash - options->program), options->program, name);
    if (realpath(shipped, resolved) != nullptr) path = resolved;
  }
  return grid_load(path, out);
}

tenon_status choice_load(choice *loaded) {
  const sweep_options *options = &loaded->agreed->options;
  size_t count = 0;
  while (options->grids[count] != nullptr) count++;
  loaded->grids = calloc(count + 1, sizeof(grid));
  if (loaded->grids == nullptr) return out_of_memory();
  for (size_t i = 0; i < count; i++)
    TENON_TRY(load_grid(options, options->grids[i], &loaded->grids[loaded->grid_count++]));
  if (options->case_id == nullptr || id_needs_grid(options->case_id)) {
    ENSURE(count > 0,
           options->case_id == nullptr
               ? "name a grid, such as grids/conv.json, or a --case; --help says more"
               : "this case has pinned inputs or expected results, so name its grid too");
    return TENON_OK;
  }
  bool is_impossible = false;
  TENON_TRY(case_from_id(options->case_id, &loaded->single));
  return case_validate(&loaded->single, &is_impossible);
}

void choice_free(choice *freed) {
  case_free(&freed->single);
  for (int32_t i = 0; i < freed->grid_count; i++) grid_free(&freed->grids[i]);
  free(freed->grids);
}

tenon_status choice_explain(const choice *empty) {
  const sweep_options *options = &empty->agreed->options;
  ENSURE(options->case_id == nullptr || empty->single.id != nullptr,
         "no grid that was named has the case %s", options->case_id);
  name_hint hint = {.wrong = options->suites[0]};
  for (const grid *each = empty->grids;
       hint.wrong != nullptr && each < empty->grids + empty->grid_count; each++) {
    for (const suite *part = each->suites; part < each->suites + each->suite_count; part++) {
      if (matches_any(options->suites, part->name)) hint.wrong = nullptr;
      if (hint.wrong != nullptr) hint_offer(&hint, part->name);
    }
  }
  if (hint.wrong != nullptr) (void)hint_fail(&hint, "suite");
  (void)fprintf(stderr, "sweep-runner: no case was chosen%s%s\n", hint.wrong != nullptr ? ": " : "",
                hint.wrong != nullptr ? tenon_error_message() : "");
  return TENON_OK;
}
