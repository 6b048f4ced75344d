// A process's opened backends, which turn one case after another into records.
#ifndef TENON_SWEEPS_RUN_STATION_H
#define TENON_SWEEPS_RUN_STATION_H

#include <stdatomic.h>

#include "report/text.h"
#include "run/targets.h"

enum { NAME_BYTES = 256 };

// What a worker is at, in memory that its parent can read after it has died.
typedef struct whereabouts {
  _Atomic uint64_t beat;  // changes whenever the worker moves on
  int32_t task;           // its place in the batch, or -1
  uint64_t run;           // stands for the variant and its data; 0 outside any variant
  int32_t target;
  char variant[NAME_BYTES];
  bool lost_device;
  char last_words[MESSAGE_BYTES];
} whereabouts;

// How a worker ended, and where.
typedef struct death {
  int32_t task;
  uint64_t run;
  outcome outcome;
  char message[MESSAGE_BYTES];
  int32_t target;
  char variant[NAME_BYTES];
} death;

void death_settle(const death *end, result *open);

// The first two members are set before it is opened.
typedef struct station {
  const plan *agreed;
  whereabouts *place;  // nullptr where the process is no worker
  targets targets;
  checker checker;

  // Runs that killed an earlier worker get the result of that, and are not tried again.
  const death *deaths;
  int32_t death_count;

  const task *current;
  cJSON *records;
  bool has_failure, lacks_memory;  // of the last case
} station;

// The caller closes it even after a failure.
tenon_status station_open(station *opened);
void station_close(station *closed);

// Appends the case's lines.
tenon_status station_check(station *at, const task *next, byte_list *lines);

#endif
