#include "check/graph.h"

#include <string.h>

const problem_input *old_output(const problem *source) {
  const problem_input *last = &source->inputs[source->input_count - 1];
  return source->input_count > 0 && last->role == ROLE_OLD_OUTPUT ? last : nullptr;
}

port_name name_in_clone(const char *name, int32_t clone) {
  port_name made = {""};
  memcpy(made.text, name, strnlen(name, TENSOR_NAME_SIZE));
  if (clone > 0) (void)snprintf(made.text, sizeof made.text, "%.16s#%d", name, clone + 1);
  return made;
}

static tenon_status add_input(tenon_module *module, const problem_input *input, int32_t clone,
                              const tenon_value **out_value) {
  const tenon_tensor *tensor = &input->tensor;
  *out_value = nullptr;
  if (input->is_absent) return TENON_OK;
  if (input->is_constant && tensor->data != nullptr) {
    return tenon_module_borrow_constant(module, &tensor->type, tensor->data, tensor->bytes,
                                        out_value);
  }
  return tenon_module_add_placeholder(module, name_in_clone(input->name, clone).text, &tensor->type,
                                      out_value);
}

static tenon_status add_clone(const problem *source, int32_t clone, graph *out) {
  const port_name name = name_in_clone(source->op->outputs[0], clone);
  const int32_t count = source->input_count - (old_output(source) != nullptr);
  const tenon_value **inputs = pool_zeros(source->owner, count, sizeof(tenon_value *));
  if (inputs == nullptr) return out_of_memory();
  for (int32_t i = 0; i < count; i++)
    TENON_TRY(add_input(out->module, &source->inputs[i], clone, &inputs[i]));
  const tenon_node_options options = {
      TENON_SIZED(tenon_node_options),
      .op = source->op->name,
      .name = name.text,
      .inputs = inputs,
      .input_count = count,
      .attrs = source->op->attrs_size > 0 ? &source->attrs : nullptr,
      .attrs_size = source->op->attrs_size,
      .quantization = source->result_quantization};
  TENON_TRY(tenon_function_add_node(out->function, &options, out->outputs));
  for (int32_t i = 0; i < TENON_MAX_OUTPUTS && out->outputs[i] != nullptr; i++) {
    TENON_TRY(tenon_function_add_output(
        out->function, name_in_clone(source->op->outputs[i], clone).text, out->outputs[i]));
  }
  return TENON_OK;
}

tenon_status graph_build(const problem *source, int32_t clones, graph *out) {
  *out = (graph){nullptr};
  TENON_TRY(tenon_module_create(&out->module));
  TENON_TRY(tenon_module_add_function(out->module, &out->function));
  for (int32_t clone = 0; clone < clones; clone++) TENON_TRY(add_clone(source, clone, out));
  return TENON_OK;
}

static tenon_status bind_inputs(const problem *source, int32_t clone, tenon_context *context) {
  for (const problem_input *input = source->inputs; input < source->inputs + source->input_count;
       input++) {
    if (is_port(input))
      TENON_TRY(tenon_bind_input(context, name_in_clone(input->name, clone).text,
                                 input->tensor.data, input->tensor.bytes));
  }
  return TENON_OK;
}

tenon_status graph_build_converted(const problem *plain, int32_t clones, tenon_dtype dtype,
                                   tenon_backend *interpreter, graph *out) {
  TENON_TRY(graph_build(plain, clones, out));
  tenon_profile *profile = nullptr;
  tenon_status status = TENON_OK;
  if (tenon_dtype_in(dtype, TENON_DTYPES_QUANTIZED)) {
    status = tenon_profile_create(out->function, interpreter, &profile);
    for (int32_t clone = 0; clone < clones && status == TENON_OK; clone++)
      status = bind_inputs(plain, clone, tenon_profile_context(profile));
    if (status == TENON_OK) status = tenon_profile_run(profile);
  }
  const tenon_convert_options options = {TENON_SIZED(tenon_convert_options), .dtype = dtype,
                                         .profile = profile, .narrow_ports = true};
  if (status == TENON_OK) status = tenon_function_convert(out->function, &options, &out->function);
  tenon_profile_destroy(profile);
  return status;
}

static tenon_status bind_and_run(const problem *source, const graph *built, tenon_context *context,
                                 void **results) {
  TENON_TRY(bind_inputs(source, 0, context));
  for (int32_t i = 0; i < TENON_MAX_OUTPUTS && built->outputs[i] != nullptr; i++) {
    const int64_t bytes = tenon_value_tensor(built->outputs[i])->bytes;
    if (results[i] == nullptr) results[i] = pool_take(source->owner, bytes);
    if (results[i] == nullptr) return out_of_memory();
    if (i == 0 && old_output(source) != nullptr)
      memcpy(results[i], old_output(source)->tensor.data, bytes);
    TENON_TRY(tenon_bind_output(context, source->op->outputs[i], results[i], bytes));
  }
  return tenon_run(context);
}

tenon_status run_reference(const problem *source, tenon_backend *interpreter,
                           void *results[TENON_MAX_OUTPUTS]) {
  const tenon_compile_options plain = {TENON_SIZED(tenon_compile_options), .unoptimized = true};
  graph built;
  tenon_executable *executable = nullptr;
  tenon_context *context = nullptr;
  tenon_status status = graph_build(source, 1, &built);
  if (status == TENON_OK) status = tenon_compile(built.function, interpreter, &plain, &executable);
  if (status == TENON_OK) status = tenon_context_create(executable, &context);
  if (status == TENON_OK) status = bind_and_run(source, &built, context, results);
  tenon_context_destroy(context);
  tenon_executable_destroy(executable);
  tenon_module_destroy(built.module);
  return status;
}
