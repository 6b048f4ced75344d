#include "run/station.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check/compare.h"
#include "report/records.h"
#include "run/earlier.h"
#include "run/record.h"

static bool is_wanted(const station *at, const result *asked) {
  return at->agreed->options.failed == nullptr ||
         failures_want(at->agreed, at->current->checked->id,
                       tenon_backend_describe(asked->target->backend)->name,
                       asked->variant != nullptr ? asked->variant->name : nullptr);
}

static tenon_status collect(void *user, const sweep_case *checked, const result *found) {
  station *at = user;
  if (!is_wanted(at, found)) return TENON_OK;
  at->has_failure |= is_failure(found->outcome);
  at->lacks_memory |= found->outcome == OUTCOME_SKIPPED;
  cJSON *record =
      record_make(at->agreed, at->current, tenon_backend_describe(found->target->backend), found);
  return cJSON_AddItemToArray(at->records, record) ? TENON_OK : out_of_memory();
}

void death_settle(const death *end, result *open) {
  open->outcome = end->outcome;
  open->error_ratio = WORST_RATIO;
  open->is_weak = false;
  memcpy(open->message, end->message, sizeof open->message);
}

static bool died_in(const station *at, uint64_t run, result *open) {
  for (const death *each = at->deaths; each < at->deaths + at->death_count; each++) {
    if (each->task != at->place->task || each->run != run) continue;
    death_settle(each, open);
    return true;
  }
  return false;
}

static void move_on(whereabouts *place, uint64_t run) {
  place->run = run;
  place->variant[0] = '\0';
  place->last_words[0] = '\0';
  place->beat++;
}

static bool admit(void *user, const sweep_case *checked, result *open) {
  const station *at = user;
  if (!is_wanted(at, open)) {
    open->outcome = OUTCOME_UNSUPPORTED;
    return false;
  }
  if (at->place == nullptr) return true;
  const uint64_t names = key_of(TENON_NAMES(checked->id, open->data != nullptr ? open->data : "",
                                            open->variant != nullptr ? open->variant->name : ""));
  const uint64_t run = (names | 1) + 2 * (open->target - at->targets.list);
  const bool is_barred = died_in(at, run, open);
  move_on(at->place, is_barred ? 0 : run);
  if (is_barred) return false;
  at->place->target = (int32_t)(open->target - at->targets.list);
  if (open->variant != nullptr)
    (void)snprintf(at->place->variant, NAME_BYTES, "%s", open->variant->name);
  return true;
}

// After a driver's error, all that follows on that device may fail too. A new worker opens it anew.
static void leave(void *user, const result *open, tenon_status status) {
  const station *at = user;
  if (at->place == nullptr) return;
  if (status == TENON_DEVICE_ERROR) {
    memcpy(at->place->last_words, open->message, sizeof open->message);
    at->place->lost_device = true;
    _exit(EXIT_FAILURE);
  }
  move_on(at->place, 0);
}

tenon_status station_open(station *opened) {
  char *last_words = opened->place != nullptr ? opened->place->last_words : nullptr;
  opened->targets.opening = last_words;
  TENON_TRY(targets_open(opened->agreed, &opened->targets));
  opened->checker = (checker){.options = &opened->agreed->options,
                              .interpreter = opened->targets.interpreter,
                              .targets = opened->targets.list,
                              .target_count = opened->targets.count,
                              .report = collect,
                              .user = opened,
                              .admit = admit,
                              .leave = leave,
                              .last_words = last_words,
                              .bench = workbench_create(opened->agreed->options.jobs)};
  return opened->checker.bench != nullptr ? TENON_OK : out_of_memory();
}

void station_close(station *closed) {
  workbench_destroy(closed->checker.bench);
  targets_close(&closed->targets);
}

static tenon_status check_task(station *at) {
  result whole = {.variant = nullptr};
  if (at->place != nullptr) move_on(at->place, 0);
  if (at->place == nullptr || !died_in(at, 0, &whole))
    return check_case(&at->checker, at->current->checked);
  for (int32_t i = 0; i < at->targets.count; i++) {
    whole.target = &at->targets.list[i];
    TENON_TRY(collect(at, at->current->checked, &whole));
  }
  return TENON_OK;
}

tenon_status station_check(station *at, const task *next, byte_list *lines) {
  at->current = next;
  at->checker.tile = next->tile;
  at->has_failure = at->lacks_memory = false;
  at->records = cJSON_CreateArray();
  tenon_status status = at->records != nullptr ? check_task(at) : out_of_memory();
  if (status == TENON_OK) {
    mark_fastest(at->records);
    status = records_print(at->records, lines);
  }
  cJSON_Delete(at->records);
  return status;
}
