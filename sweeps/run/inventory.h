// --backends: what is on the search path, with its devices and variants, or why it does not load.
#ifndef TENON_SWEEPS_RUN_INVENTORY_H
#define TENON_SWEEPS_RUN_INVENTORY_H

#include "run/plan.h"

// Fails as TENON_UNAVAILABLE if none loads, or one that --backend names does not.
tenon_status inventory_print(const plan *agreed);

#endif
