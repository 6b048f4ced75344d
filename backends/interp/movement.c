// gather, slice, transpose, reshape, expand and pad, on elements as they are stored.
#include "interp.h"

// Gives the element of x that goes to an element of y, or -1 for none.
typedef int64_t source_function(const tenon_node *node, int64_t element);

static tenon_status move_elements(const operands *values, source_function *source_of,
                                  const void *fill) {
  const tenon_tensor *y = values->node->outputs[0];
  const int64_t size = tenon_dtype_size(y->type.dtype);
  for (int64_t i = 0; i < y->elements; i++) {
    const int64_t source = source_of(values->node, i);
    memcpy((char *)values->call->outputs[0].data + i * size,
           source >= 0 ? (const char *)values->call->inputs[0].data + source * size : fill, size);
  }
  return TENON_OK;
}

static int64_t element_at(const tenon_type *x, const int64_t *place) {
  int64_t element = 0;
  for (int32_t axis = 0; axis < x->rank; axis++) {
    if (place[axis] < 0 || place[axis] >= x->shape[axis]) return -1;
    element = element * x->shape[axis] + place[axis];
  }
  return element;
}

static int64_t slice_source(const tenon_node *node, int64_t element) {
  const tenon_slice_attrs *attrs = node->attrs;
  int64_t place[TENON_MAX_RANK] = {};
  locate(&node->outputs[0]->type, element, place);
  for (int32_t axis = 0; axis < attrs->start.count; axis++)
    place[axis] = attrs->start.values[axis] + place[axis] * attrs->step.values[axis];
  return element_at(&node->inputs[0]->type, place);
}

static int64_t transpose_source(const tenon_node *node, int64_t element) {
  const tenon_list *order = &((const tenon_transpose_attrs *)node->attrs)->order;
  int64_t place[TENON_MAX_RANK] = {};
  int64_t before[TENON_MAX_RANK] = {};
  locate(&node->outputs[0]->type, element, place);
  for (int32_t axis = 0; axis < order->count; axis++) before[order->values[axis]] = place[axis];
  return element_at(&node->inputs[0]->type, before);
}

static int64_t expand_source(const tenon_node *node, int64_t element) {
  return broadcast_source(node->inputs[0], node->outputs[0], element);
}

static int64_t pad_source(const tenon_node *node, int64_t element) {
  const tenon_list *before = &((const tenon_pad_attrs *)node->attrs)->before;
  int64_t place[TENON_MAX_RANK] = {};
  locate(&node->outputs[0]->type, element, place);
  for (int32_t axis = 0; axis < before->count; axis++) place[axis] -= before->values[axis];
  return element_at(&node->inputs[0]->type, place);
}

static const uint64_t no_fill = 0;

tenon_status interp_slice(const operands *values) {
  return move_elements(values, slice_source, &no_fill);
}

tenon_status interp_transpose(const operands *values) {
  return move_elements(values, transpose_source, &no_fill);
}

tenon_status interp_expand(const operands *values) {
  return move_elements(values, expand_source, &no_fill);
}

tenon_status interp_pad(const operands *values) {
  const tenon_type *y = &values->node->outputs[0]->type;
  double value = ((const tenon_pad_attrs *)values->node->attrs)->value;
  if (tenon_dtype_in(y->dtype, TENON_DTYPES_QUANTIZED)) value = y->quantization.zero_point;
  uint64_t fill = 0;
  values->host->narrow(y->dtype, &value, 1, &fill);
  return move_elements(values, pad_source, &fill);
}

tenon_status interp_reshape(const operands *values) {
  memcpy(values->call->outputs[0].data, values->call->inputs[0].data,
         values->node->outputs[0]->bytes);
  return TENON_OK;
}

tenon_status interp_gather(const operands *values) {
  const tenon_node *node = values->node;
  const tenon_type *x = &node->inputs[0]->type;
  const tenon_tensor *indices = node->inputs[1];
  const int64_t axis = ((const tenon_gather_attrs *)node->attrs)->axis;
  const int64_t rows = x->shape[axis];
  int64_t bytes = tenon_dtype_size(x->dtype);
  for (int64_t later = axis + 1; later < x->rank; later++) bytes *= x->shape[later];
  for (int64_t i = 0; i * bytes < node->outputs[0]->bytes; i++) {
    const int64_t position = i % indices->elements;
    const int64_t index = read_integer(indices->type.dtype, values->call->inputs[1].data, position);
    if (index < -rows || index >= rows)
      return values->host->reject(node, TENON_FAULT_ROW, position, index);
    const int64_t row = i / indices->elements * rows + (index < 0 ? index + rows : index);
    memcpy((char *)values->call->outputs[0].data + i * bytes,
           (const char *)values->call->inputs[0].data + row * bytes, bytes);
  }
  return TENON_OK;
}
