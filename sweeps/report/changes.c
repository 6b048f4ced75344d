#include "report/changes.h"

#include <string.h>

#include "report/console.h"

typedef struct earlier {
  float time_us;
  bool ran, failed, is_met;
} earlier;

void changes_start(changes *found, double slowdown) {
  *found = (changes){slowdown, {sizeof(earlier)}};
}

void changes_free(changes *found) {
  table_free(&found->before);
}

static tenon_status note_records(void *user, const case_records *read) {
  changes *found = user;
  for (const cJSON *record = read->list->child; record != nullptr; record = record->next) {
    const outcome was = outcome_of(record);
    const bool ran = was == OUTCOME_PASS || is_failure(was);
    earlier *any = table_add(&found->before, backend_case_key(record));
    if (any == nullptr) return out_of_memory();
    any->ran |= ran;
    earlier *same = table_add(&found->before, result_key(record));
    if (same == nullptr) return out_of_memory();
    found->results_before += ran - same->ran;
    *same = (earlier){(float)number_of(record, "time_us"), ran, is_failure(was)};
  }
  return TENON_OK;
}

tenon_status changes_load(changes *found, const char *baseline) {
  return records_read(baseline, &(records_reader){.records = note_records, .user = found});
}

static void compare_times(changes *found, const cJSON *record, double before) {
  const double now = number_of(record, "time_us");
  if (!(before > 0 && now > 0)) return;
  const double ratio = now / before;
  found->timed++;
  found->log_ratios += log(ratio);
  if (!(ratio > found->slowdown)) return;
  found->slowdowns++;
  struct slowdown *place = &found->worst[SLOWDOWNS_SHOWN - 1];
  if (ratio <= place->ratio) return;
  for (; place > found->worst && place[-1].ratio < ratio; place--) *place = place[-1];
  place->ratio = ratio;
  (void)snprintf(place->line, sizeof place->line, "%.2fx, from %.4g to %.4g us: %s/%s %s", ratio,
                 before, now, text_of(record, "backend"), text_of(record, "variant"),
                 text_of(record, "case"));
}

tenon_status changes_add(changes *found, const case_records *added) {
  for (const cJSON *record = added->list->child; record != nullptr; record = record->next) {
    earlier *same = table_find(&found->before, result_key(record));
    const earlier *any = table_find(&found->before, backend_case_key(record));
    const outcome now = outcome_of(record);
    const bool failed_before = same != nullptr && same->failed;
    if (same != nullptr) {
      found->results_met += same->ran && !same->is_met;
      same->is_met = true;
    }
    if (now == OUTCOME_PASS) {
      found->fixed += failed_before;
      if (same != nullptr) compare_times(found, record, same->time_us);
    } else if (is_failure(now)) {
      if (failed_before || is_known(record)) continue;
      found->new_failures++;
      print_title("NEW FAILURE", record);
      print_failure(stdout, record, TEXT_TERMINAL);
    } else if (any != nullptr && any->ran) {
      found->new_unsupported++;
      print_title(now == OUTCOME_SKIPPED ? "NEWLY SKIPPED" : "NEWLY UNSUPPORTED", record);
      print_texts(stdout, TEXT_TERMINAL, "  %s\n", text_of(record, "message"));
    }
  }
  return TENON_OK;
}

bool changes_print(const changes *found) {
  for (int32_t i = 0; i < tenon_min(found->slowdowns, SLOWDOWNS_SHOWN); i++)
    print_texts(stdout, TEXT_LINE, "SLOWER %s\n", found->worst[i].line);
  printf("against the baseline: %" PRId64 " new failures, %" PRId64 " newly unsupported, %" PRId64
         " slower, %" PRId64 " fixed, %" PRId64 " no longer run\n",
         found->new_failures, found->new_unsupported, found->slowdowns, found->fixed,
         found->results_before - found->results_met);
  if (found->timed > 0) {
    printf("time against the baseline: %.3fx, the geometric mean of %" PRId64 " results\n",
           exp(found->log_ratios / (double)found->timed), found->timed);
  }
  return found->new_failures + found->new_unsupported + found->slowdowns > 0;
}
