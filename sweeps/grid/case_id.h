// A case as text. An id leaves defaults out, so it stays the same when an operator gains a
// parameter, and it has no character that a shell would act on.
#ifndef TENON_SWEEPS_GRID_CASE_ID_H
#define TENON_SWEEPS_GRID_CASE_ID_H

#include "grid/case.h"

// Sets the case's id.
tenon_status case_make_id(sweep_case *named);

// Whether the id is of a case that only its grid can give.
bool id_needs_grid(const char *id);

// The caller calls case_free even after a failure.
tenon_status case_from_id(const char *id, sweep_case *out_case);

// All parameters, defaults too, in the form that a grid's "params" takes.
cJSON *case_params_json(const sweep_case *described);

// A JSON number that reads back exactly; a string for NaN and the infinities.
cJSON *json_number(double value);

#endif
