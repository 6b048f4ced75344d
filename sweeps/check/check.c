#include "check/check.h"

#include <string.h>
#include <strings.h>
#include <xxhash.h>

#include "check/compare.h"
#include "check/execution.h"
#include "check/shrink.h"
#include "report/dump.h"

static bool wants(const checker *how, const char *variant) {
  return strcasecmp(how->options->variant, variant) == 0;
}

bool checker_offers(const checker *how, const sweep_case *checked,
                    const tenon_variant_info *variant) {
  if (strcmp(variant->op, checked->op->name) != 0) return false;
  if (!wants(how, "all") && !wants(how, "best") && !wants(how, variant->name)) return false;
  if (how->tile == nullptr) return true;
  return memcmp(how->tile, &variant->tile, sizeof(tenon_tile)) == 0 &&
         tenon_dtype_in(checked->dtype == TENON_QC8 ? TENON_QS8 : checked->dtype, variant->dtypes);
}

// The results that are still open: one for each variant, or one for a target that picks its best.
typedef struct lineup {
  result *results;
  int32_t count;
  bool has_transform;
} lineup;

static void add_target(const checker *how, const sweep_case *checked, const target *added,
                       lineup *all) {
  const int32_t first = all->count;
  const tenon_variant_info *variant = nullptr;
  for (int32_t i = 0; (variant = tenon_backend_variant(added->backend, i)) != nullptr; i++) {
    if (!checker_offers(how, checked, variant)) continue;
    all->has_transform |= variant->numerics == TENON_NUMERICS_TRANSFORM;
    if (wants(how, "best") && all->count > first) continue;
    all->results[all->count++] =
        (result){added, wants(how, "best") ? nullptr : variant, .is_weak = true};
  }
  if (all->count > first || how->tile != nullptr) return;
  result *none = &all->results[all->count++];
  *none = (result){added, .outcome = OUTCOME_UNSUPPORTED};
  (void)snprintf(none->message, sizeof none->message, "there is no such variant for %s",
                 checked->op->name);
}

static void settle(result *open, outcome found, const char *prefix, const char *message) {
  open->outcome = found;
  if (found == OUTCOME_FAIL && open->error_ratio <= 1) open->error_ratio = WORST_RATIO;
  (void)snprintf(open->message, sizeof open->message, "%s%.900s", prefix, message);
}

static void settle_error(result *open, tenon_status status, const sweep_case *checked) {
  const char *message = tenon_error_message();
  if (status == TENON_UNSUPPORTED) {
    settle(open, OUTCOME_UNSUPPORTED, "", message);
  } else if (status == TENON_OUT_OF_MEMORY) {
    settle(open, OUTCOME_SKIPPED, "", message);
  } else {
    const bool as_expected = checked->expects_error && status == TENON_INVALID;
    settle(open, as_expected ? OUTCOME_PASS : OUTCOME_FAIL, "", message);
  }
}

static void judge_run(const sweep_case *checked, const trial *source, const execution *run,
                      result *open) {
  if (checked->expects_error) {
    settle(open, OUTCOME_FAIL, "", "an error was expected, but the run went through");
    return;
  }
  verdict found;
  judge_reference(source, &found);
  const bool reference_is_wrong = found.ratio > 1;
  if (!reference_is_wrong) {
    judge_results(source, run->results,
                  open->variant != nullptr ? open->variant->numerics : TENON_NUMERICS_DIRECT,
                  &found);
  }
  open->error_ratio = fmax(open->error_ratio, found.ratio);
  open->limit_raised |= found.limit_raised;
  open->is_weak &= checked->expect == nullptr && trial_is_weak(source);
  char fault[FAULT_SIZE];
  if (found.ratio > 1) {
    settle(open, OUTCOME_FAIL, reference_is_wrong ? "the interpreter's " : "", found.message);
    open->places = found.places;
  } else if (!execution_is_clean(run, fault)) {
    settle(open, OUTCOME_FAIL, "", fault);
  }
}

// Where the reference is shared, a second run is a large part of a case's cost. So of the large
// such cases, one in eight has it.
static bool is_repeated(const sweep_case *checked, const trial *source, uint64_t seed) {
  return source->problem.storage == nullptr || source->problem.outputs[0].bytes <= 1 << 18 ||
         XXH3_64bits_withSeed(checked->id, strlen(checked->id), seed) % 8 == 0;
}

static tenon_status run_and_judge(const checker *how, const sweep_case *checked, execution *run,
                                  bool is_last, result *open) {
  TENON_TRY(execution_run(run, how->bench));
  judge_run(checked, run->source, run, open);
  if (open->outcome != OUTCOME_PASS || !is_last ||
      !is_repeated(checked, run->source, how->options->seed))
    return TENON_OK;
  char fault[FAULT_SIZE] = "";
  TENON_TRY(execution_repeat(run, fault));
  if (fault[0] != '\0') settle(open, OUTCOME_FAIL, "", fault);
  return TENON_OK;
}

static bool is_admitted(const checker *how, const sweep_case *checked, result *open) {
  open->was_barred = how->admit != nullptr && !how->admit(how->user, checked, open);
  return !open->was_barred;
}

static tenon_status try_variant(const checker *how, const sweep_case *checked, const trial *source,
                                bool is_last, result *open) {
  if (!is_admitted(how, checked, open)) return TENON_OK;
  const tenon_variant_info *named = open->variant;
  execution run;
  tenon_status status =
      execution_compile(source, open->target->backend, named != nullptr ? named->name : nullptr,
                        how->last_words, &run);
  const tenon_step_info *step = tenon_executable_step(run.executable, 0);
  if (step != nullptr) {
    open->variant = step->variant;
    open->signature = step->signature;
    open->operations = step->operations;
    open->bytes = step->bytes;
  }
  // Now that the best variant is known, a crash can name it.
  const bool runs =
      status == TENON_OK && (open->variant == named || is_admitted(how, checked, open));
  if (runs) status = run_and_judge(how, checked, &run, is_last, open);
  const bool has_results = runs && status == TENON_OK && !source->is_refused;
  tenon_status dumped = TENON_OK;
  if (has_results && how->options->dump != nullptr && (is_last || open->outcome == OUTCOME_FAIL))
    dumped = dump_result(how->options->dump, checked, source, run.results, open);
  if (has_results && is_last && how->options->time && open->outcome == OUTCOME_PASS &&
      dumped == TENON_OK)
    status = execution_time(&run, &open->seconds);
  if (status != TENON_OK) settle_error(open, status, checked);
  if (checked->expects_error && !source->is_refused && open->outcome == OUTCOME_PASS) {
    settle(open, OUTCOME_FAIL, "", "an error was expected, but the interpreter ran the case");
  }
  execution_free(&run);
  if (how->leave != nullptr) how->leave(how->user, open, status);
  return dumped;
}

// Sets `*out_done` if no further kind of data would tell more.
static tenon_status try_kind(const checker *how, const sweep_case *checked, data_kind kind,
                             lineup *all, bool *out_done) {
  const trial_options options = {how->interpreter,   how->options->seed, kind,
                                 all->has_transform, how->bench,         how->options->clones};
  trial source;
  const tenon_status made = trial_create(checked, &options, &source);
  const bool is_pinned = made == TENON_OK && trial_is_pinned(&source);
  *out_done = kind == DATA_REAL || !how->options->real_data || made != TENON_OK ||
              (is_pinned && checked->limit < 0 && !how->options->time);
  tenon_status status = TENON_OK;
  for (result *open = all->results; open < all->results + all->count && status == TENON_OK;
       open++) {
    if (open->outcome != OUTCOME_PASS) continue;
    open->data = kind == DATA_EXACT ? "exact" : "real";
    if (is_pinned) open->data = "pinned";
    if (made == TENON_OK && open->variant != nullptr &&
        !tenon_dtype_in(source.problem.inputs[0].tensor.type.dtype, open->variant->dtypes)) {
      settle(open, OUTCOME_UNSUPPORTED, "no kernel takes ", tenon_dtype_names[checked->dtype]);
    } else if (made == TENON_OK) {
      status = try_variant(how, checked, &source, *out_done, open);
    } else {
      open->variant = nullptr;
      settle_error(open, made, checked);
    }
  }
  trial_free(&source);
  return status;
}

typedef struct shrinking {
  checker how;
  const result *failure;
  data_kind kind;
  double deadline;
  int32_t deaths;  // each costs a new worker
} shrinking;

static shrink_answer try_candidate(void *user, const sweep_case *candidate) {
  enum { MAX_DEATHS = 16 };
  shrinking *at = user;
  if (at->deaths >= MAX_DEATHS || seconds_now() > at->deadline) return SHRINK_STOP;
  result found = {at->failure->target, at->failure->variant};
  lineup one = {&found, 1, found.variant->numerics == TENON_NUMERICS_TRANSFORM};
  bool done = false;
  if (try_kind(&at->how, candidate, at->kind, &one, &done) != TENON_OK ||
      found.outcome == OUTCOME_TIMEOUT)
    return SHRINK_STOP;
  at->deaths += found.was_barred;
  return found.outcome == at->failure->outcome && found.variant != nullptr ? SHRINK_FAILS
                                                                           : SHRINK_PASSES;
}

// A pinned case has no smaller form, and each smaller hang would take a whole time-out.
static void shrink_failure(const checker *how, const sweep_case *checked, result *failure) {
  const double most_seconds = 20;
  if ((failure->outcome != OUTCOME_FAIL && failure->outcome != OUTCOME_CRASH) ||
      failure->variant == nullptr || case_needs_grid(checked) || how->options->no_shrink)
    return;
  const double start = seconds_now();
  sweep_options plain = *how->options;
  plain.dump = nullptr;
  plain.time = false;
  shrinking state = {*how, failure, strcmp(failure->data, "exact") == 0 ? DATA_EXACT : DATA_REAL,
                     start + most_seconds};
  state.how.options = &plain;
  shrink_case(checked, try_candidate, &state, failure->shrunk, sizeof failure->shrunk);
}

// Variants that refuse are left out where another accepts. A target whose case never reached a
// kernel has one result.
static tenon_status report_target(const checker *how, const sweep_case *checked, result *first,
                                  const result *end) {
  result *refusal = first;
  bool reported = false;
  for (result *each = first; each < end; each++) {
    if (each->outcome == OUTCOME_UNSUPPORTED && strstr(each->message, "refuses") != nullptr)
      refusal = each;
    if (each->outcome == OUTCOME_UNSUPPORTED || (reported && each->variant == nullptr)) continue;
    each->is_weak &= each->outcome == OUTCOME_PASS && !checked->expects_error;
    shrink_failure(how, checked, each);
    TENON_TRY(how->report(how->user, checked, each));
    reported = true;
  }
  if (reported) return TENON_OK;
  refusal->is_weak = false;
  if (wants(how, "all")) refusal->variant = nullptr;
  return how->report(how->user, checked, refusal);
}

static tenon_status check_lineup(const checker *how, const sweep_case *checked, lineup *all) {
  bool done = true;
  for (int32_t i = 0; i < all->count; i++) done &= all->results[i].outcome != OUTCOME_PASS;
  for (data_kind kind = how->options->exact_data ? DATA_EXACT : DATA_REAL; !done; kind++) {
    TENON_TRY(try_kind(how, checked, kind, all, &done));
  }
  result *end = all->results;
  for (result *first = end; first < all->results + all->count; first = end) {
    while (end < all->results + all->count && end->target == first->target) end++;
    TENON_TRY(report_target(how, checked, first, end));
  }
  return TENON_OK;
}

void result_add_details(const result *found, cJSON *record) {
  const error_places *places = &found->places;
  if (found->shrunk[0] != '\0') cJSON_AddStringToObject(record, "shrunk", found->shrunk);
  if (places->where[0] == '\0') return;
  cJSON_AddStringToObject(record, "where", places->where);
  cJSON *picture = cJSON_AddObjectToObject(record, "picture");
  cJSON_AddNumberToObject(picture, "rows", places->rows);
  cJSON_AddNumberToObject(picture, "columns", places->columns);
  cJSON_AddStringToObject(picture, "cells", places->cells);
  cJSON_AddStringToObject(picture, "label", places->label);
}

static tenon_status check_by_builder(const checker *how, const sweep_case *checked) {
  for (const target *each = how->targets; each < how->targets + how->target_count; each++) {
    result open = {each, .data = "exact"};
    if (is_admitted(how, checked, &open)) {
      const tenon_status status = checked->builder->check(how, checked, &open);
      if (status != TENON_OK) settle_error(&open, status, checked);
      if (how->leave != nullptr) how->leave(how->user, &open, status);
    }
    TENON_TRY(how->report(how->user, checked, &open));
  }
  return TENON_OK;
}

tenon_status check_case(const checker *how, const sweep_case *checked) {
  if (checked->builder->check != nullptr) return check_by_builder(how, checked);
  int64_t room = how->target_count;
  for (int32_t i = 0; i < how->target_count; i++) {
    for (int32_t row = 0; tenon_backend_variant(how->targets[i].backend, row) != nullptr; row++)
      room++;
  }
  pool owner = {nullptr};
  lineup all = {.results = pool_take(&owner, room * (int64_t)sizeof(result))};
  tenon_status status = all.results != nullptr ? TENON_OK : out_of_memory();
  for (int32_t i = 0; status == TENON_OK && i < how->target_count; i++)
    add_target(how, checked, &how->targets[i], &all);
  if (status == TENON_OK) status = check_lineup(how, checked, &all);
  pool_free(&owner);
  return status;
}
