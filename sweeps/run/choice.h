// The cases that a sweep's options choose. They are made one at a time, so their number costs no
// memory.
#ifndef TENON_SWEEPS_RUN_CHOICE_H
#define TENON_SWEEPS_RUN_CHOICE_H

#include "run/crew.h"

typedef struct choice {
  const plan *agreed;
  crew *team;  // asked for the variants, where a suite's sizes depend on their tiles
  grid *grids;
  int32_t grid_count;
  sweep_case single;  // from --case, unless that needs its grid
} choice;

// The first two members are set before. The caller calls choice_free even after a failure.
tenon_status choice_load(choice *loaded);
void choice_free(choice *freed);

typedef tenon_status (*task_visitor)(void *user, const task *chosen);
tenon_status choice_walk(const choice *walked, task_visitor visit, void *user);

// Says why no case was chosen.
tenon_status choice_explain(const choice *empty);

#endif
