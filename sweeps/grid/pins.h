// The values that a grid gives under "inputs" and "expect".
#ifndef TENON_SWEEPS_GRID_PINS_H
#define TENON_SWEEPS_GRID_PINS_H

#include "reading/scope.h"

// How many values a pin lists, or -1 for one number that stands for all.
tenon_status pin_count(const scope *within, const cJSON *pin, int64_t *out_count);

// Reads a pin for a tensor, rounded to its dtype. With nullptr for `to` it only checks the pin.
tenon_status pin_read(const scope *within, const cJSON *pin, const tenon_tensor *tensor, void *to);

#endif
