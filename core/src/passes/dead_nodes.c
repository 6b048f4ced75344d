#include "passes/passes.h"

void drop_dead_nodes(tenon_function *function) {
  for (tenon_value *each = function->module->values; each != NULL; each = each->next) {
    each->producer = NULL;
    each->uses = 0;
  }
  for (const function_output *output = function->outputs; output != NULL; output = output->next) {
    output->value->uses++;
  }
  for (node *each = function->last; each != NULL; each = each->previous) {
    bool needed = false;
    for (int32_t i = 0; i < each->abi.output_count; i++) {
      needed |= value_of(each->outputs[i])->uses > 0 && each->outputs[i]->elements > 0;
    }
    if (needed) {
      count_reads(each, 1);
    } else {
      function_remove_node(function, each);
    }
    for (int32_t i = 0; i < each->abi.output_count; i++) {
      if (needed) value_of(each->outputs[i])->producer = each;
      if (!needed && each->outputs[i]->elements == 0)
        value_of(each->outputs[i])->kind = VALUE_CONSTANT;
    }
  }
}
