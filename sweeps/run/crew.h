// The workers of a sweep. It hands them cases, replaces those that die or hang, and puts their
// results back in order. With --in-process it checks each case itself.
#ifndef TENON_SWEEPS_RUN_CREW_H
#define TENON_SWEEPS_RUN_CREW_H

#include "run/queue.h"

typedef struct crew crew;

// Returns nullptr when memory runs out.
crew *crew_create(const plan *agreed, delivery to);
// Kills the workers that are left.
void crew_destroy(crew *team);

// Has the backends opened, unless they are open for the plan's number of jobs already. The
// description lasts until that number changes.
tenon_status crew_survey(crew *team, const cJSON **out_backends);

// Follows a survey. Workers start as the `total` cases prove long enough for them.
tenon_status crew_start(crew *team, int64_t total);
// Waits while all workers are busy.
tenon_status crew_submit(crew *team, const task *next);
// Waits for the last result, and for the workers to close their backends. Sets `*out_clean` unless
// one of them failed at that.
tenon_status crew_finish(crew *team, bool *out_clean);
// Delivers what has arrived, for a sweep that ends early.
tenon_status crew_salvage(crew *team);

#endif
