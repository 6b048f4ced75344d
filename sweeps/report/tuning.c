// The tuning file: for each backend, the fastest variant of each node. docs/c-api.md has the
// format.
#include <stdlib.h>
#include <string.h>

#include "report/report.h"

typedef struct winner {
  int32_t backend;  // its place in the header
  double time_us;
  char *line;
} winner;

// Several cases can be one node, and a suite with tiles gives a case's variants in parts.
typedef struct tuning {
  const cJSON *backends;
  key_table places;  // in `winners`, from 1
  byte_list winners;
} tuning;

static tenon_status tuning_open(void *state, FILE *to, const cJSON *header) {
  *(tuning *)state = (tuning){cJSON_GetObjectItem(header, "backends"), {sizeof(size_t)}};
  return TENON_OK;
}

static tenon_status add_time(tuning *self, int32_t backend, const cJSON *record) {
  const char *node = text_of(record, "node");
  size_t *place = table_add(&self->places, key_of(TENON_NAMES(node)) + backend);
  if (place == nullptr) return out_of_memory();
  if (*place == 0) {
    TENON_TRY(bytes_append(&self->winners, &(winner){backend, INFINITY}, sizeof(winner)));
    *place = self->winners.size / sizeof(winner);
  }
  winner *best = (winner *)self->winners.data + *place - 1;
  if (!(number_of(record, "time_us") < best->time_us)) return TENON_OK;
  best->time_us = number_of(record, "time_us");
  free(best->line);
  size_t size = 0;
  FILE *line = open_memstream(&best->line, &size);
  if (line == nullptr) {
    best->line = nullptr;
    return out_of_memory();
  }
  print_texts(line, TEXT_LINE, "%s %s # %s\n", node, text_of(record, "variant"),
              text_of(record, "case"));
  return fclose(line) == 0 ? TENON_OK : out_of_memory();
}

static tenon_status tuning_add(void *state, FILE *to, const case_records *added) {
  tuning *self = state;
  for (const cJSON *record = added->list->child; record != nullptr; record = record->next) {
    if (outcome_of(record) != OUTCOME_PASS || text_of(record, "node")[0] == '\0') continue;
    int32_t place = 0;
    const cJSON *backend = nullptr;
    cJSON_ArrayForEach(backend, self->backends) {
      if (strcmp(text_of(backend, "backend"), text_of(record, "backend")) == 0)
        TENON_TRY(add_time(self, place, record));
      place++;
    }
  }
  return TENON_OK;
}

static tenon_status tuning_close(void *state, FILE *to, const console *counts) {
  tuning *self = state;
  winner *winners = (winner *)self->winners.data;
  const size_t count = self->winners.size / sizeof(winner);
  (void)fputs("tenon-tuning 1\n", to);
  int32_t place = 0;
  const cJSON *backend = nullptr;
  cJSON_ArrayForEach(backend, self->backends) {
    print_texts(to, TEXT_LINE, "backend %s\ndevice %s\n", text_of(backend, "backend"),
                text_of(backend, "device"));
    for (size_t i = 0; i < count; i++) {
      if (winners[i].backend == place && winners[i].line != nullptr)
        (void)fputs(winners[i].line, to);
    }
    place++;
  }
  for (size_t i = 0; i < count; i++) free(winners[i].line);
  free(winners);
  table_free(&self->places);
  return TENON_OK;
}

const report_format tuning_format = {sizeof(tuning), tuning_open, tuning_add, tuning_close};
