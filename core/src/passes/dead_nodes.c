#include <stdlib.h>

#include "passes/passes.h"
#include "status.h"

tenon_status drop_dead_nodes(tenon_function *function) {
  bool *live = calloc(function->module->value_count + 1, sizeof *live);
  if (live == NULL) return fail_no_memory();
  for (const function_output *output = function->outputs; output != NULL; output = output->next) {
    live[output->value->index] = true;
  }
  for (node *each = function->last; each != NULL; each = each->previous) {
    bool needed = false;
    for (int32_t i = 0; i < each->abi.output_count; i++) {
      needed |= live[value_of(each->outputs[i])->index] && each->outputs[i]->elements > 0;
    }
    if (!needed) function_remove_node(function, each);
    for (int32_t i = 0; !needed && i < each->abi.output_count; i++) {
      if (each->outputs[i]->elements == 0) value_of(each->outputs[i])->kind = VALUE_CONSTANT;
    }
    for (int32_t i = 0; needed && i < each->abi.input_count; i++) {
      if (each->inputs[i] != NULL) live[value_of(each->inputs[i])->index] = true;
    }
  }
  free(live);
  return TENON_OK;
}
