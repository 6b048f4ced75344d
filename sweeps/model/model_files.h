// A model's inputs and outputs as .npy files.
#ifndef TENON_SWEEPS_MODEL_MODEL_FILES_H
#define TENON_SWEEPS_MODEL_MODEL_FILES_H

#include "model/model_run.h"

// Sets of inputs, each with one for each of the model's, in its order.
typedef struct model_samples {
  tenon_onnx_input *inputs;
  int32_t count;
} model_samples;

// Each word is NAME=FILE, or FILE if the model has one input. The list ends with nullptr. The nth
// file of each name belongs to the nth set.
tenon_status read_model_samples(const tenon_onnx_model *model, const char *flag,
                                const char *const *words, pool *owner, model_samples *out);

// The FILE of such a word.
const char *sample_path(const tenon_onnx_model *model, const char *word);

// Writes FOLDER/NAME.npy for each output, and prints where. `kept` lists files that must not be
// overwritten, and ends with nullptr.
tenon_status write_model_outputs(model_run *run, const char *folder, const char *const *kept);

#endif
