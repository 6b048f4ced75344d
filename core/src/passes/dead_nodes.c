#include "passes/passes.h"

void drop_dead_nodes(tenon_function *function) {
  for (tenon_value *each = function->module->values; each != nullptr; each = each->next) {
    each->producer = nullptr;
    each->uses = 0;
  }
  for (const function_output *output = function->outputs; output != nullptr;
       output = output->next) {
    output->value->uses++;
  }
  for (node *each = function->last; each != nullptr; each = each->previous) {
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
