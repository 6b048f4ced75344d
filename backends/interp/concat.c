#include <string.h>

#include "interp.h"

// Without rescaling it is a copy, which keeps every bit.
bool concat_is_raw(const tenon_node *node, int32_t operand) {
  return node->scaling.count == 0;
}

tenon_status interp_concat(const operands *values) {
  const tenon_node *node = values->node;
  const tenon_type *y = &node->outputs[0]->type;
  const int64_t size = tenon_dtype_size(y->dtype);
  int64_t rows = 1;
  for (int64_t axis = 0; axis < ((const tenon_concat_attrs *)node->attrs)->axis; axis++)
    rows *= y->shape[axis];
  int64_t at = 0;
  for (int64_t row = 0; row < rows; row++) {
    for (int32_t i = 0; i < node->input_count; i++) {
      const int64_t width = node->inputs[i]->elements / rows;
      if (width > 0 && concat_is_raw(node, i)) {
        memcpy((char *)values->call->outputs[0].data + at * size,
               (const char *)values->call->inputs[i].data + row * width * size, width * size);
      }
      for (int64_t j = 0; !concat_is_raw(node, i) && j < width; j++) {
        values->outputs[0][at + j] =
            rescale(&node->scaling, (float)values->inputs[i][row * width + j],
                    node->scaling.multipliers[i]);
      }
      at += width;
    }
  }
  return TENON_OK;
}
