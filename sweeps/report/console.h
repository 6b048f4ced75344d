// What a sweep prints, and the counts behind its exit status.
#ifndef TENON_SWEEPS_REPORT_CONSOLE_H
#define TENON_SWEEPS_REPORT_CONSOLE_H

#include "report/progress.h"
#include "report/records.h"

typedef struct console {
  progress bar;
  bool hides_times, hides_results;
  int64_t cases, passed, failed, unsupported, skipped, known, unexpected, weak, raised;
  key_table reached;  // operators, and variants of them
} console;

void console_start(console *shown, const cJSON *header);
tenon_status console_add(console *shown, const case_records *added);
// Ends with the line of counts.
void console_summary(console *shown, const cJSON *header);

void print_title(const char *label, const cJSON *record);
// Prints the lines under a failure's title.
void print_failure(FILE *to, const cJSON *record, text_style style);

#endif
