// An ONNX model as a grid: a suite for each distinct layer, then one for the whole model.
#ifndef TENON_SWEEPS_MODEL_MODEL_GRID_H
#define TENON_SWEEPS_MODEL_MODEL_GRID_H

#include <cjson/cJSON.h>

#include "model/model_run.h"

// `sizes` has those of symbolic dimensions. The caller deletes the grid even after a failure.
tenon_status model_as_grid(const char *path, const tenon_option *sizes, int32_t size_count,
                           cJSON **out_grid);

// Gives each input of the model a type and seeded values. `sizes` is an object with those of
// symbolic dimensions, or nullptr. Another open size is 1 on the first axis, and 32 elsewhere.
tenon_status draw_model_inputs(const tenon_onnx_model *model, const cJSON *sizes, uint64_t seed,
                               pool *owner, tenon_onnx_options *out_options);

#endif
