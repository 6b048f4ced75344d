#include "report/console.h"

#include <string.h>

enum { REASONS_SHOWN = 10 };

void console_start(console *shown, const cJSON *header) {
  const cJSON *each = nullptr;
  cJSON_ArrayForEach(each, cJSON_GetObjectItem(header, "backends")) {
    print_texts(stdout, TEXT_LINE, "backend %s: %s", text_of(each, "backend"),
                text_of(each, "device"));
    if (text_of(each, "driver")[0] != '\0')
      print_texts(stdout, TEXT_LINE, " (%s)", text_of(each, "driver"));
    printf("\n");
  }
  cJSON_ArrayForEach(each, cJSON_GetObjectItem(header, "grids")) {
    if (cJSON_IsString(each)) print_texts(stdout, TEXT_LINE, "grid %s\n", each->valuestring);
  }
  const double cases = number_of(header, "cases");
  const double jobs = number_of(header, "jobs");
  printf("%.0f case%s, seed %.0f", cases, cases == 1 ? "" : "s", number_of(header, "seed"));
  if (cJSON_HasObjectItem(header, "shard"))
    printf(", shard %.0f/%.0f", number_of(header, "shard"), number_of(header, "shards"));
  if (jobs > 1) printf(", %.0f jobs", jobs);
  printf("\n");
  (void)fflush(stdout);
}

void print_failure(FILE *to, const cJSON *record, text_style style) {
  static const char *const lines[][2] = {{"where", "where"},
                                         {"known", "known"},
                                         {"repro", "repeat"},
                                         {"shrunk_repro", "smallest"},
                                         {"dump", "tensors"}};
  (void)fputs("  ", to);
  if (text_of(record, "data")[0] != '\0')
    print_texts(to, style, "on %s data: ", text_of(record, "data"));
  print_texts(to, style, "%s\n", text_of(record, "message"));
  for (int32_t i = 0; i < TENON_COUNT(lines); i++) {
    const char *text = text_of(record, lines[i][0]);
    if (text[0] != '\0') print_texts(to, style, "  %s: %s\n", lines[i][1], text);
  }
}

void print_title(const char *label, const cJSON *record) {
  print_texts(stdout, TEXT_LINE, "%s %s/%s %s\n", label, text_of(record, "backend"),
              text_of(record, "variant"), text_of(record, "case"));
}

static void print_time(console *shown, const cJSON *record) {
  progress_hide(&shown->bar);
  printf("%11.2f us %9.1f GFLOP/s %7.1f GB/s  %-7s ", number_of(record, "time_us"),
         number_of(record, "gflops"), number_of(record, "gbps"),
         cJSON_HasObjectItem(record, "fastest") ? "fastest" : "");
  print_texts(stdout, TEXT_LINE, "%s/%s  %s\n", text_of(record, "backend"),
              text_of(record, "variant"), text_of(record, "case"));
}

static void print_result(console *shown, const cJSON *record, outcome found) {
  if (is_failure(found) && !is_known(record)) {
    progress_hide(&shown->bar);
    print_title(found == OUTCOME_FAIL    ? "FAIL"
                : found == OUTCOME_CRASH ? "CRASH"
                                         : "TIMEOUT",
                record);
    print_failure(stdout, record, TEXT_TERMINAL);
  } else if (is_known(record)) {
    if (found != OUTCOME_PASS && shown->known > REASONS_SHOWN) return;
    progress_hide(&shown->bar);
    print_title(found == OUTCOME_PASS ? "UNEXPECTED PASS" : "known failure", record);
    print_texts(stdout, TEXT_TERMINAL, "  known: %s\n", text_of(record, "known"));
  } else if (found != OUTCOME_PASS && shown->unsupported + shown->skipped <= REASONS_SHOWN) {
    progress_hide(&shown->bar);
    print_texts(stdout, TEXT_TERMINAL, "%s %s %s\n  %s\n", outcome_names[found],
                text_of(record, "backend"), text_of(record, "case"), text_of(record, "message"));
  }
  if (!shown->hides_times && number_of(record, "time_us") > 0) print_time(shown, record);
}

static uint64_t variant_key(const char *backend, const char *op, const char *variant) {
  return key_of(TENON_NAMES(backend, op, variant));
}

tenon_status console_add(console *shown, const case_records *added) {
  for (const cJSON *record = added->list->child; record != nullptr; record = record->next) {
    const outcome found = outcome_of(record);
    const bool known = is_known(record);
    shown->passed += found == OUTCOME_PASS;
    shown->failed += is_failure(found) && !known;
    shown->known += is_failure(found) && known;
    shown->unexpected += found == OUTCOME_PASS && known;
    shown->unsupported += found == OUTCOME_UNSUPPORTED;
    shown->skipped += found == OUTCOME_SKIPPED;
    shown->weak += cJSON_HasObjectItem(record, "weak");
    shown->raised += cJSON_HasObjectItem(record, "limit_raised");
    const char *op = text_of(record, "op");
    const uint64_t variant =
        variant_key(text_of(record, "backend"), op, text_of(record, "variant"));
    const bool ran = found == OUTCOME_PASS || is_failure(found);
    if (table_add(&shown->reached, key_of(TENON_NAMES(op))) == nullptr ||
        (ran && table_add(&shown->reached, variant) == nullptr))
      return out_of_memory();
    if (!shown->hides_results) print_result(shown, record, found);
  }
  shown->cases++;
  (void)fflush(stdout);
  progress_advance(&shown->bar, shown->failed);
  return TENON_OK;
}

// `first` is the operator's first row.
static void print_unreached_variants(const console *shown, const char *backend,
                                     const cJSON *first) {
  const char *op = text_of(first, "op");
  bool has_line = false;
  for (const cJSON *each = first; each != nullptr; each = each->next) {
    const char *variant = text_of(each, "name");
    if (strcmp(text_of(each, "op"), op) != 0 ||
        table_find(&shown->reached, variant_key(backend, op, variant)) != nullptr)
      continue;
    if (!has_line)
      print_texts(stdout, TEXT_LINE, "variants of %s that no case reached on %s:", op, backend);
    print_texts(stdout, TEXT_LINE, " %s", variant);
    has_line = true;
  }
  if (has_line) printf("\n");
}

// An operator that had no case stands for all its variants.
static void print_unreached(const console *shown, const cJSON *backend) {
  const char *name = text_of(backend, "backend");
  bool has_line = false;
  for (int32_t pass = 0; pass < 2; pass++) {
    key_table listed = {};
    const cJSON *each = nullptr;
    cJSON_ArrayForEach(each, cJSON_GetObjectItem(backend, "variants")) {
      const uint64_t op = key_of(TENON_NAMES(text_of(each, "op")));
      if ((table_find(&shown->reached, op) == nullptr) != (pass == 1) ||
          table_find(&listed, op) != nullptr)
        continue;
      (void)table_add(&listed, op);
      if (pass == 0) {
        print_unreached_variants(shown, name, each);
        continue;
      }
      if (!has_line)
        print_texts(stdout, TEXT_LINE, "operators with no case of their own on %s:", name);
      print_texts(stdout, TEXT_LINE, " %s", text_of(each, "op"));
      has_line = true;
    }
    table_free(&listed);
  }
  if (has_line) printf("\n");
}

static void print_count(const char *label, int64_t count) {
  if (count > 0) printf("%s: %" PRId64 "\n", label, count);
}

void console_summary(console *shown, const cJSON *header) {
  progress_hide(&shown->bar);
  const cJSON *backend = nullptr;
  cJSON_ArrayForEach(backend, cJSON_GetObjectItem(header, "backends")) {
    if (shown->cases > 1 && !cJSON_HasObjectItem(header, "rerun")) print_unreached(shown, backend);
  }
  print_count("weak passes, whose reference is empty, all zeros or saturated", shown->weak);
  print_count("passes whose limit against f32 was raised to the format's own loss", shown->raised);
  print_count("unsupported", shown->unsupported);
  print_count("known failures", shown->known);
  print_count("unexpected passes", shown->unexpected);
  if (shown->passed + shown->failed + shown->known == 0) printf("nothing was checked\n");
  printf("%" PRId64 " passed, %" PRId64 " failed, %" PRId64 " skipped\n", shown->passed,
         shown->failed, shown->unsupported + shown->skipped + shown->known);
  (void)fflush(stdout);
}
