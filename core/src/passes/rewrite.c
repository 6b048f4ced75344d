#include "passes/rewrite.h"

tenon_status insert_node(tenon_function *function, node *place, tenon_node_options options,
                         tenon_tensor *const *inputs, node **out_node) {
  const tenon_value **values =
      region_allocate(&function->module->region, options.input_count, sizeof(tenon_value *));
  if (values == nullptr) return fail_no_memory();
  for (int32_t i = 0; i < options.input_count; i++) values[i] = value_of(inputs[i]);
  options.struct_size = sizeof options;
  options.inputs = values;
  if (options.name == nullptr) options.name = place->abi.name;
  const tenon_value *results[TENON_MAX_OUTPUTS];
  TENON_TRY(tenon_function_add_node(function, &options, results));
  node *added = *out_node = function->last;
  function_remove_node(function, added);
  function_link_node(function, added, place);
  for (int32_t i = 0; i < added->abi.output_count; i++)
    value_of(added->outputs[i])->producer = added;
  count_reads(added, 1);
  return TENON_OK;
}

tenon_status insert_reshape(tenon_function *function, node *place, tenon_list shape,
                            tenon_tensor **tensor) {
  if (value_of(*tensor)->kind == VALUE_CONSTANT) {
    tenon_value source = *value_of(*tensor);
    source.tensor.type.rank = shape.count;
    memcpy(source.tensor.type.shape, shape.values, sizeof shape.values);
    TENON_TRY(module_import(function->module, &source, &(const tenon_value *){nullptr}));
    *tensor = &function->module->values->tensor;
    return TENON_OK;
  }
  const tenon_shape_attrs attrs = {shape};
  node *added = nullptr;
  TENON_TRY(insert_node(function, place, NODE("reshape", 1, attrs), tensor, &added));
  *tensor = added->outputs[0];
  return TENON_OK;
}

void replace_node(tenon_function *function, node *replaced, node *successor) {
  successor->outputs[0] = replaced->outputs[0];
  value_of(replaced->outputs[0])->producer = successor;
  count_reads(replaced, -1);
  function_remove_node(function, replaced);
}
