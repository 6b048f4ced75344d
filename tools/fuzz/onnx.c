// Opens a model, builds it with small sizes, and runs it on the interpreter if it is small.
#include <string.h>

#include "fuzz.h"
#include "model/model_run.h"

static constexpr int32_t MOST_INPUTS = 16;
static constexpr int32_t MOST_BYTES = 1 << 14;
static constexpr int32_t MOST_OPERATIONS = 1 << 18;

// Inputs hold ones, which are valid as most sizes, axes and indices.
static bool make_inputs(const tenon_onnx_model *model, pool *owner, tenon_onnx_input *inputs) {
  const tenon_onnx_port *port = nullptr;
  for (int32_t i = 0; (port = tenon_onnx_input_at(model, i)) != nullptr; i++) {
    tenon_type type = port->type;
    type.rank = (int32_t)tenon_max(type.rank, 0);
    for (int32_t axis = 0; axis < type.rank; axis++) {
      if (type.shape[axis] < 0) type.shape[axis] = 2;
    }
    tenon_tensor tensor;
    if (i == MOST_INPUTS || tenon_tensor_describe(&type, &tensor) != TENON_OK ||
        tensor.bytes > MOST_BYTES)
      return false;
    char *values = pool_take(owner, tensor.bytes);
    for (int64_t at = 0; at < tensor.bytes; at += tenon_dtype_size(type.dtype))
      tenon_narrow(type.dtype, &(double){1}, 1, values + at);
    inputs[i] = (tenon_onnx_input){port->name, type, values};
  }
  return true;
}

static bool is_small(const tenon_function *function, tenon_backend *interpreter) {
  tenon_executable *executable = nullptr;
  bool small = tenon_compile(function, interpreter, nullptr, &executable) == TENON_OK;
  const tenon_step_info *step = nullptr;
  for (int64_t i = 0; small && (step = tenon_executable_step(executable, i)) != nullptr; i++)
    small = step->operations + step->bytes <= MOST_OPERATIONS;
  tenon_executable_destroy(executable);
  return small;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static tenon_backend *interpreter;
  const tenon_backend_options one = {TENON_SIZED(tenon_backend_options),
                                     .options = &(tenon_option){"threads", "1"}, .option_count = 1};
  insist(interpreter != nullptr || tenon_backend_open("interp", &one, &interpreter) == TENON_OK,
         "there is no interpreter");
  const char *path = as_file(data, size);
  tenon_onnx_model *model = nullptr;
  if (tenon_onnx_open(path, &model) != TENON_OK) {
    insist(strstr(tenon_error_message(), path) != nullptr, "a refusal names no file");
    return 0;
  }
  model_run run = {.module = nullptr};
  tenon_onnx_input inputs[MOST_INPUTS];
  const tenon_onnx_options options = {TENON_SIZED(tenon_onnx_options), inputs,
                                      count_model_inputs(model), .constant_bytes = MOST_BYTES};
  if (make_inputs(model, &run.owner, inputs) &&
      model_run_build(&run, model, &options) == TENON_OK && is_small(run.function, interpreter) &&
      model_run_compile(&run, interpreter, nullptr) == TENON_OK) {
    tenon_onnx_input *ports = nullptr;
    insist(select_ports(model, inputs, &run.owner, &ports) == TENON_OK &&
               bind_model_inputs(run.context, ports) == TENON_OK,
           "an input cannot be bound");
    (void)tenon_run(run.context);
  }
  model_run_free(&run);
  tenon_onnx_close(model);
  return 0;
}
