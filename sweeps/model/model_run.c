#include "model/model_run.h"

#include <string.h>

tenon_status model_run_build(model_run *run, const tenon_onnx_model *model,
                             const tenon_onnx_options *options) {
  TENON_TRY(tenon_module_create(&run->module));
  return tenon_onnx_build(model, run->module, options, &run->function);
}

tenon_status model_run_compile(model_run *run, tenon_backend *backend,
                               const tenon_compile_options *options) {
  tenon_compile_options last_use = {TENON_SIZED(tenon_compile_options)};
  if (options != nullptr) last_use = *options;
  last_use.spent_module = run->module;
  run->module = nullptr;
  TENON_TRY(tenon_compile(run->function, backend, &last_use, &run->executable));
  TENON_TRY(tenon_context_create(run->executable, &run->context));
  while (tenon_executable_port(run->executable, run->port_count) != nullptr) run->port_count++;
  run->ports = pool_zeros(&run->owner, run->port_count, sizeof(tenon_tensor));
  if (run->ports == nullptr) return out_of_memory();
  for (int64_t i = 0; i < run->port_count; i++) {
    const tenon_port_info *port = tenon_executable_port(run->executable, i);
    if (!port->is_output) continue;
    void *data = pool_take(&run->owner, port->tensor->bytes);
    if (data == nullptr) return out_of_memory();
    run->ports[i] = *port->tensor;
    run->ports[i].data = data;
    TENON_TRY(tenon_bind_output(run->context, port->name, data, port->tensor->bytes));
  }
  return TENON_OK;
}

void model_run_free(model_run *freed) {
  tenon_context_destroy(freed->context);
  tenon_executable_destroy(freed->executable);
  tenon_module_destroy(freed->module);
  pool_free(&freed->owner);
  *freed = (model_run){.module = nullptr};
}

tenon_status select_ports(const tenon_onnx_model *model, const tenon_onnx_input *inputs,
                          pool *owner, tenon_onnx_input **out_ports) {
  tenon_onnx_input *next = pool_zeros(owner, count_model_inputs(model) + 1, sizeof *next);
  if (next == nullptr) return out_of_memory();
  *out_ports = next;
  const tenon_onnx_port *port = nullptr;
  for (int32_t i = 0; (port = tenon_onnx_input_at(model, i)) != nullptr; i++) {
    if (port->needs_values) continue;
    const size_t size = strlen(port->name) + 1;
    char *name = pool_take(owner, (int64_t)size);
    if (name == nullptr) return out_of_memory();
    *next++ = (tenon_onnx_input){memcpy(name, port->name, size), inputs[i].type, inputs[i].data};
  }
  return TENON_OK;
}

tenon_status bind_model_inputs(tenon_context *context, const tenon_onnx_input *ports) {
  for (; ports->name != nullptr; ports++) {
    tenon_tensor tensor;
    TENON_TRY(tenon_tensor_describe(&ports->type, &tensor));
    TENON_TRY(tenon_bind_input(context, ports->name, ports->data, tensor.bytes));
  }
  return TENON_OK;
}

int32_t count_model_inputs(const tenon_onnx_model *model) {
  int32_t count = 0;
  while (tenon_onnx_input_at(model, count) != nullptr) count++;
  return count;
}
