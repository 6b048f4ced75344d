// Functions: adding, checking and copying their nodes.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "module.h"
#include "ops/op.h"
#include "status.h"

tenon_status tenon_module_add_function(tenon_module *module, tenon_function **out_function) {
  REQUIRE_ARGUMENTS(module != nullptr && out_function != nullptr);
  *out_function = region_allocate(&module->region, 1, sizeof **out_function);
  if (*out_function == nullptr) return fail_no_memory();
  (*out_function)->module = module;
  return TENON_OK;
}

// The module owns its values; callers merely hold them as const.
static tenon_value *owned(const tenon_value *value) {
  return (tenon_value *)(uintptr_t)value;
}

static bool is_visible(const tenon_function *function, const tenon_value *value) {
  return value->module == function->module &&
         (value->kind != VALUE_RESULT || value->function == function);
}

tenon_status tenon_function_add_output(tenon_function *function, const char *name,
                                       const tenon_value *value) {
  REQUIRE_ARGUMENTS(function != nullptr && name != nullptr && value != nullptr);
  REQUIRE(is_visible(function, value), "output '%s' belongs to another module or function", name);
  region *owner = &function->module->region;
  function_output *output = region_allocate(owner, 1, sizeof *output);
  const char *copy = region_string(owner, name);
  if (output == nullptr || copy == nullptr) return fail_no_memory();
  *output = (function_output){.name = copy, .value = owned(value), .next = function->outputs};
  function->outputs = output;
  return TENON_OK;
}

tenon_status fail_in_node(tenon_status status, const tenon_node *failed) {
  if (strncmp(tenon_error_message(), "node '", strlen("node '")) == 0) return status;
  (void)tenon_fail(status, "node '%s' (%s): %s", failed->name, failed->op, tenon_error_message());
  return status;
}

static int32_t count_names(const char *const *names) {
  int32_t count = 0;
  while (names[count] != nullptr) count++;
  return count;
}

static tenon_status set_inputs(const tenon_function *function, const tenon_node_options *options,
                               node *added) {
  const tenon_op_info *info = &added->op->info;
  const int32_t given = options->input_count;
  const int32_t count = info->variadic ? given : count_names(info->inputs);
  REQUIRE(given >= info->required_inputs, "it has %d inputs, but needs %d", given,
          info->required_inputs);
  REQUIRE(given <= count, "it has %d inputs, but takes at most %d", given, count);
  REQUIRE(options->inputs != nullptr, "its list of inputs is NULL");
  added->inputs = region_allocate(&function->module->region, count, sizeof(tenon_tensor *));
  if (added->inputs == nullptr) return fail_no_memory();
  for (int32_t i = 0; i < given; i++) {
    const tenon_value *input = options->inputs[i];
    if (input == nullptr) {
      REQUIRE(i >= info->required_inputs && !info->variadic, "input %d is NULL", i);
      continue;
    }
    REQUIRE(is_visible(function, input), "input %d belongs to another module or function", i);
    added->inputs[i] = &owned(input)->tensor;
  }
  added->abi.inputs = (const tenon_tensor *const *)added->inputs;
  added->abi.input_count = count;
  return TENON_OK;
}

static tenon_status set_attrs(region *owner, const tenon_node_options *options, node *added) {
  const tenon_op_info *info = &added->op->info;
  added->attrs = region_copy(owner, info->defaults, info->attrs_size);
  if (added->attrs == nullptr) return fail_no_memory();
  added->abi.attrs = added->attrs;
  if (options->attrs != nullptr) {
    REQUIRE(options->attrs_size > 0 && options->attrs_size <= info->attrs_size,
            "attrs_size is %zu, but its attributes have %zu bytes", options->attrs_size,
            info->attrs_size);
    memcpy(added->attrs, options->attrs, options->attrs_size);
  }
  return check_fields(info, added->attrs);
}

static tenon_status set_outputs(tenon_function *function, const tenon_node_options *options,
                                node *added) {
  inference result = {.count = count_names(added->op->info.outputs),
                      .quantization = options->quantization,
                      .attrs = added->attrs};
  TENON_TRY(added->op->infer(&added->abi, &result));
  for (int32_t i = 0; i < result.count; i++) {
    tenon_value *value = nullptr;
    TENON_TRY(module_add_value(function->module, VALUE_RESULT, &result.types[i], &value));
    value->function = function;
    added->outputs[i] = &value->tensor;
  }
  added->abi.outputs = (const tenon_tensor *const *)added->outputs;
  added->abi.output_count = result.count;
  return TENON_OK;
}

tenon_status node_derive(region *owner, node *changed) {
  const op_descriptor *op = changed->op;
  changed->abi.features = op->features != nullptr ? op->features(&changed->abi) : 0;
  return op->scale != nullptr ? op->scale(&changed->abi, owner, &changed->abi.scaling) : TENON_OK;
}

static tenon_status fill_node(tenon_function *function, const tenon_node_options *options,
                              node *added) {
  TENON_TRY(set_inputs(function, options, added));
  TENON_TRY(set_attrs(&function->module->region, options, added));
  TENON_TRY(set_outputs(function, options, added));
  return node_derive(&function->module->region, added);
}

tenon_status tenon_function_add_node(tenon_function *function, const tenon_node_options *options,
                                     const tenon_value **out_values) {
  tenon_node_options given;
  TENON_TRY(read_sized_struct(options, &given, sizeof given));
  REQUIRE_ARGUMENTS(function != nullptr && given.op != nullptr && out_values != nullptr);
  const op_descriptor *op = find_op(given.op);
  REQUIRE(op != nullptr, "there is no operator '%s'", given.op);

  char position[24];
  (void)snprintf(position, sizeof position, "%" PRId64, function->node_count);
  node *added = region_allocate(&function->module->region, 1, sizeof *added);
  const char *name =
      region_string(&function->module->region, given.name != nullptr ? given.name : position);
  if (added == nullptr || name == nullptr) return fail_no_memory();
  added->op = op;
  added->abi = (tenon_node){TENON_SIZED(tenon_node), .op = op->info.name, .name = name};
  const tenon_status status = fill_node(function, &given, added);
  if (status != TENON_OK) return fail_in_node(status, &added->abi);

  function_link_node(function, added, nullptr);
  for (int32_t i = 0; op->info.outputs[i] != nullptr; i++)
    out_values[i] = value_of(added->outputs[i]);
  return TENON_OK;
}

void function_link_node(tenon_function *function, node *linked, node *next) {
  linked->next = next;
  linked->previous = next != nullptr ? next->previous : function->last;
  *(linked->previous != nullptr ? &linked->previous->next : &function->first) = linked;
  *(next != nullptr ? &next->previous : &function->last) = linked;
  function->node_count++;
}

void count_reads(const node *reader, int64_t by) {
  for (int32_t i = 0; i < reader->abi.input_count; i++) {
    if (reader->inputs[i] != nullptr) value_of(reader->inputs[i])->uses += by;
  }
}

void function_remove_node(tenon_function *function, node *removed) {
  *(removed->previous != nullptr ? &removed->previous->next : &function->first) = removed->next;
  *(removed->next != nullptr ? &removed->next->previous : &function->last) = removed->previous;
  function->node_count--;
}

tenon_node_options node_options(const node *source, const tenon_value *const *inputs) {
  const size_t attrs_size = source->op->info.attrs_size;
  return (tenon_node_options){TENON_SIZED(tenon_node_options),
                              .op = source->abi.op,
                              .name = source->abi.name,
                              .inputs = inputs,
                              .input_count = source->abi.input_count,
                              .attrs = attrs_size > 0 ? source->attrs : nullptr,
                              .attrs_size = attrs_size,
                              .quantization = source->outputs[0]->type.quantization};
}

// `copies` holds the counterpart of each value of the source's module, once it has one.
static tenon_status copy_value(tenon_module *module, const tenon_value *source,
                               const tenon_value **copies, const tenon_value **out_copy) {
  if (copies[source->index] == nullptr) {
    TENON_TRY(module_import(module, source, &copies[source->index]));
  }
  *out_copy = copies[source->index];
  return TENON_OK;
}

static tenon_status copy_body(const tenon_function *source, tenon_function *copy, region *scratch) {
  const tenon_value **copies =
      region_allocate(scratch, source->module->value_count, sizeof(tenon_value *));
  if (copies == nullptr) return fail_no_memory();
  for (const node *each = source->first; each != nullptr; each = each->next) {
    const tenon_value **inputs =
        region_allocate(scratch, each->abi.input_count, sizeof(tenon_value *));
    if (inputs == nullptr) return fail_no_memory();
    for (int32_t i = 0; i < each->abi.input_count; i++) {
      if (each->inputs[i] == nullptr) continue;
      TENON_TRY(copy_value(copy->module, value_of(each->inputs[i]), copies, &inputs[i]));
    }
    const tenon_node_options options = node_options(each, inputs);
    const tenon_value *outputs[TENON_MAX_OUTPUTS] = {nullptr};
    TENON_TRY(tenon_function_add_node(copy, &options, outputs));
    for (int32_t i = 0; i < each->abi.output_count; i++) {
      copies[value_of(each->outputs[i])->index] = outputs[i];
    }
  }
  for (const function_output *output = source->outputs; output != nullptr; output = output->next) {
    const tenon_value *value = nullptr;
    TENON_TRY(copy_value(copy->module, output->value, copies, &value));
    TENON_TRY(tenon_function_add_output(copy, output->name, value));
  }
  return TENON_OK;
}

tenon_status function_copy(const tenon_function *source, tenon_function **out_copy) {
  tenon_module *module = nullptr;
  TENON_TRY(tenon_module_create(&module));
  module->serial = source->module->serial;
  region scratch = {nullptr};
  tenon_function *copy = nullptr;
  tenon_status status = tenon_module_add_function(module, &copy);
  if (status == TENON_OK) status = copy_body(source, copy, &scratch);
  region_release(&scratch);
  if (status != TENON_OK) {
    tenon_module_destroy(module);
    return status;
  }
  *out_copy = copy;
  return TENON_OK;
}
