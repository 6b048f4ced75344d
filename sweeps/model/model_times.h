// What tenon-run prints about a model whose inputs are bound, and which has run once.
#ifndef TENON_SWEEPS_MODEL_MODEL_TIMES_H
#define TENON_SWEEPS_MODEL_MODEL_TIMES_H

#include "model/model_run.h"

// The median time of a run, from host memory to host memory.
// `loading` is the seconds that it took to make the run.
tenon_status print_time(const model_run *run, double loading);
// The median time of each node, and the sum for each operator.
tenon_status print_profile(model_run *run);

#endif
