#include "check/graph.h"

#include <string.h>

const problem_input *old_output(const problem *source) {
  const problem_input *last = &source->inputs[source->input_count - 1];
  return source->input_count > 0 && last->role == ROLE_OLD_OUTPUT ? last : NULL;
}

static tenon_status add_input(tenon_module *module, const problem_input *input,
                              const tenon_value **out_value) {
  const tenon_tensor *tensor = &input->tensor;
  *out_value = NULL;
  if (input->is_absent) return TENON_OK;
  if (input->is_constant && tensor->data != NULL) {
    return tenon_module_borrow_constant(module, &tensor->type, tensor->data, tensor->bytes,
                                        out_value);
  }
  return tenon_module_add_placeholder(module, input->name, &tensor->type, out_value);
}

tenon_status graph_build(const problem *source, graph *out) {
  *out = (graph){NULL};
  TENON_TRY(tenon_module_create(&out->module));
  TENON_TRY(tenon_module_add_function(out->module, &out->function));
  const int32_t count = source->input_count - (old_output(source) != NULL);
  const tenon_value **inputs = pool_zeros(source->owner, count, sizeof(tenon_value *));
  if (inputs == NULL) return out_of_memory();
  for (int32_t i = 0; i < count; i++)
    TENON_TRY(add_input(out->module, &source->inputs[i], &inputs[i]));
  const tenon_node_options options = {TENON_SIZED(tenon_node_options),
                                      .op = source->op->name,
                                      .name = source->op->outputs[0],
                                      .inputs = inputs,
                                      .input_count = count,
                                      .attrs = source->op->attrs_size > 0 ? &source->attrs : NULL,
                                      .attrs_size = source->op->attrs_size,
                                      .quantization = source->result_quantization};
  TENON_TRY(tenon_function_add_node(out->function, &options, out->outputs));
  for (int32_t i = 0; i < TENON_MAX_OUTPUTS && out->outputs[i] != NULL; i++) {
    TENON_TRY(tenon_function_add_output(out->function, source->op->outputs[i], out->outputs[i]));
  }
  return TENON_OK;
}

static tenon_status bind_inputs(const problem *source, tenon_context *context) {
  for (const problem_input *input = source->inputs; input < source->inputs + source->input_count;
       input++) {
    if (is_port(input))
      TENON_TRY(tenon_bind_input(context, input->name, input->tensor.data, input->tensor.bytes));
  }
  return TENON_OK;
}

tenon_status graph_build_converted(const problem *plain, tenon_dtype dtype,
                                   tenon_backend *interpreter, graph *out) {
  TENON_TRY(graph_build(plain, out));
  tenon_profile *profile = NULL;
  tenon_status status = TENON_OK;
  if (tenon_dtype_in(dtype, TENON_DTYPES_QUANTIZED)) {
    status = tenon_profile_create(out->function, interpreter, &profile);
    if (status == TENON_OK) status = bind_inputs(plain, tenon_profile_context(profile));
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
  TENON_TRY(bind_inputs(source, context));
  for (int32_t i = 0; i < TENON_MAX_OUTPUTS && built->outputs[i] != NULL; i++) {
    const int64_t bytes = tenon_value_tensor(built->outputs[i])->bytes;
    results[i] = pool_take(source->owner, bytes);
    if (results[i] == NULL) return out_of_memory();
    if (i == 0 && old_output(source) != NULL)
      memcpy(results[i], old_output(source)->tensor.data, bytes);
    TENON_TRY(tenon_bind_output(context, source->op->outputs[i], results[i], bytes));
  }
  return tenon_run(context);
}

tenon_status run_reference(const problem *source, tenon_backend *interpreter,
                           void *out_results[TENON_MAX_OUTPUTS]) {
  const tenon_compile_options plain = {TENON_SIZED(tenon_compile_options), .unoptimized = true};
  graph built;
  tenon_executable *executable = NULL;
  tenon_context *context = NULL;
  tenon_status status = graph_build(source, &built);
  if (status == TENON_OK) status = tenon_compile(built.function, interpreter, &plain, &executable);
  if (status == TENON_OK) status = tenon_context_create(executable, &context);
  if (status == TENON_OK) status = bind_and_run(source, &built, context, out_results);
  tenon_context_destroy(context);
  tenon_executable_destroy(executable);
  tenon_module_destroy(built.module);
  return status;
}
