#include <string.h>

#include "interp.h"

bool concat_is_raw(const tenon_node *node, int32_t operand) {
  return true;
}

TENON_VECTORIZED static void rescale_run(const operands *values, int32_t input, const char *from,
                                         int64_t count, char *to) {
  enum { CHUNK = 512 };
  const tenon_type *x = &values->node->inputs[input]->type;
  const tenon_scaling scaling = values->node->scaling;
  const float multiplier = scaling.multipliers[input];
  const double zero_point = x->quantization.zero_point;
  double chunk[CHUNK];
  for (int64_t first = 0; first < count; first += CHUNK) {
    const int64_t length = tenon_min(count - first, CHUNK);
    values->host->widen(x->dtype, from + first, length, chunk);
    for (int64_t i = 0; i < length; i++)
      chunk[i] = rescale(&scaling, (float)(chunk[i] - zero_point), multiplier) + scaling.zero_point;
    values->host->narrow(values->node->outputs[0]->type.dtype, chunk, length, to + first);
  }
}

// Without rescaling it is a copy, which keeps every bit.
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
      if (width == 0) continue;
      const char *from = (const char *)values->call->inputs[i].data + row * width * size;
      char *to = (char *)values->call->outputs[0].data + at * size;
      if (node->scaling.count > 0) {
        rescale_run(values, i, from, width, to);
      } else {
        memcpy(to, from, width * size);
      }
      at += width;
    }
  }
  return TENON_OK;
}
