// What models_gpu.py needs of Tenon: an ONNX model whose ports all lie on the device.
#include <stdlib.h>

#include "model/model_files.h"
#include "model/model_run.h"

enum { MAX_PORTS = 8 };

typedef struct device_model {
  model_run run;
  tenon_buffer *buffers[MAX_PORTS];
} device_model;

// `files` has NAME=FILE.npy for each input, then nullptr. Returns nullptr on failure.
TENON_EXPORT device_model *bench_model_start(tenon_backend *backend, const char *path,
                                             const char **files, tenon_dtype dtype);
TENON_EXPORT tenon_status bench_model_run(const device_model *started, int64_t runs);
// Copies out the last port, which is an output.
TENON_EXPORT tenon_status bench_model_fetch(const device_model *started, void *to, int64_t bytes);
TENON_EXPORT void bench_model_stop(device_model *started);

static tenon_status bind_ports(device_model *made, tenon_backend *backend,
                               const tenon_onnx_input *inputs, int32_t input_count) {
  ENSURE(made->run.port_count <= MAX_PORTS, "the model has too many ports");
  for (int64_t i = 0; i < made->run.port_count; i++) {
    const tenon_port_info *port = tenon_executable_port(made->run.executable, i);
    TENON_TRY(tenon_buffer_create(backend, port->tensor->bytes, &made->buffers[i]));
    TENON_TRY(tenon_bind_buffer(made->run.context, port->name, made->buffers[i], 0));
    for (const tenon_onnx_input *input = inputs; input < inputs + input_count; input++) {
      if (strcmp(input->name, port->name) == 0)
        TENON_TRY(tenon_buffer_write(made->buffers[i], 0, input->data, port->tensor->bytes));
    }
  }
  return TENON_OK;
}

static tenon_status load(device_model *made, tenon_backend *backend, const tenon_onnx_model *model,
                         const char **files, tenon_dtype dtype) {
  model_run *run = &made->run;
  model_samples given;
  TENON_TRY(read_model_samples(model, "files", files, &run->owner, &given));
  const int32_t count = count_model_inputs(model);
  TENON_TRY(model_run_build(
      run, model, &(tenon_onnx_options){TENON_SIZED(tenon_onnx_options), given.inputs, count}));
  const tenon_convert_options narrow = {TENON_SIZED(tenon_convert_options), dtype};
  if (dtype != TENON_F32) TENON_TRY(tenon_function_convert(run->function, &narrow, &run->function));
  TENON_TRY(model_run_compile(run, backend, nullptr));
  return bind_ports(made, backend, given.inputs, count);
}

device_model *bench_model_start(tenon_backend *backend, const char *path, const char **files,
                                tenon_dtype dtype) {
  device_model *made = calloc(1, sizeof *made);
  tenon_onnx_model *model = nullptr;
  if (made != nullptr && (tenon_onnx_open(path, &model) != TENON_OK ||
                          load(made, backend, model, files, dtype) != TENON_OK)) {
    bench_model_stop(made);
    made = nullptr;
  }
  tenon_onnx_close(model);
  return made;
}

tenon_status bench_model_run(const device_model *started, int64_t runs) {
  for (int64_t i = 0; i < runs; i++) TENON_TRY(tenon_submit(started->run.context));
  return tenon_wait(started->run.context);
}

tenon_status bench_model_fetch(const device_model *started, void *to, int64_t bytes) {
  return tenon_buffer_read(started->buffers[started->run.port_count - 1], 0, to, bytes);
}

void bench_model_stop(device_model *started) {
  model_run_free(&started->run);
  for (int32_t i = 0; i < MAX_PORTS; i++) tenon_buffer_destroy(started->buffers[i]);
  free(started);
}
