// An ONNX model that is built, compiled and bound to host memory.
#ifndef TENON_SWEEPS_MODEL_MODEL_RUN_H
#define TENON_SWEEPS_MODEL_MODEL_RUN_H

#include "support.h"
#include "tenon/onnx.h"

// Starts as all zeros. The caller calls model_run_free even after a failure.
typedef struct model_run {
  pool owner;
  tenon_module *module;
  tenon_function *function;
  tenon_executable *executable;
  tenon_context *context;
  tenon_tensor *ports;  // as the executable orders them; the outputs have data
  int64_t port_count;
} model_run;

tenon_status model_run_build(model_run *run, const tenon_onnx_model *model,
                             const tenon_onnx_options *options);

// Compiles `function`, makes the context, and gives it memory for the outputs.
tenon_status model_run_compile(model_run *run, tenon_backend *backend,
                               const tenon_compile_options *options);
void model_run_free(model_run *freed);

// `inputs` has one for each of the model's, in its order. Gives those that are ports of a function,
// in a list that ends with an empty one and outlives the model.
tenon_status select_ports(const tenon_onnx_model *model, const tenon_onnx_input *inputs,
                          pool *owner, tenon_onnx_input **out_ports);
tenon_status bind_model_inputs(tenon_context *context, const tenon_onnx_input *ports);

int32_t count_model_inputs(const tenon_onnx_model *model);

#endif
