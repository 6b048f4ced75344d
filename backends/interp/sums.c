// sum, avg_pool2d, softmax and layer_norm.
#include "interp.h"

static int64_t product_from(const tenon_type *type, int64_t axis) {
  int64_t product = 1;
  while (axis < type->rank) product *= type->shape[axis++];
  return product;
}

tenon_status interp_sum(const operands *values) {
  const tenon_sum_attrs *attrs = values->node->attrs;
  const tenon_tensor *x = values->node->inputs[0];
  const tenon_dtype dtype = x->type.dtype;
  const bool is_integer = integers_are_raw(values->node, 0);
  // The result with the summed axes kept, at size 1.
  tenon_tensor y = *values->node->outputs[0];
  y.type = x->type;
  for (int32_t i = 0; i < attrs->over.count; i++) y.type.shape[attrs->over.values[i]] = 1;
  double *sums = values->outputs[0];
  memset(sums, 0, is_integer ? y.bytes : y.elements * (int64_t)sizeof(double));
  for (int64_t i = 0; i < x->elements; i++) {
    const int64_t at = broadcast_source(&y, x, i);
    if (is_integer) {
      write_integer(dtype, sums, at,
                    (int64_t)((uint64_t)read_integer(dtype, sums, at) +
                              (uint64_t)read_integer(dtype, values->inputs[0], i)));
    } else {
      sums[at] += values->inputs[0][i];
    }
  }
  const int64_t terms = x->elements / y.elements;
  for (int64_t i = 0; attrs->mean && i < y.elements; i++) sums[i] /= (double)terms;
  return TENON_OK;
}

static void average_one(const operands *values, int64_t output) {
  const tenon_avg_pool2d_attrs *attrs = values->node->attrs;
  const int64_t *x = values->node->inputs[0]->type.shape;
  int64_t place[TENON_MAX_RANK] = {};
  locate(&values->node->outputs[0]->type, output, place);
  double sum = 0;
  double count = 0;
  for (int64_t i = 0; i < attrs->kernel[0]; i++) {
    for (int64_t j = 0; j < attrs->kernel[1]; j++) {
      const int64_t row = place[1] * attrs->stride[0] - attrs->pad[0] + i * attrs->dilation[0];
      const int64_t column = place[2] * attrs->stride[1] - attrs->pad[1] + j * attrs->dilation[1];
      const bool is_real = row >= 0 && row < x[1] && column >= 0 && column < x[2];
      if (is_real)
        sum += values->inputs[0][((place[0] * x[1] + row) * x[2] + column) * x[3] + place[3]];
      count +=
          attrs->count_pad ? row < x[1] + attrs->pad[2] && column < x[2] + attrs->pad[3] : is_real;
    }
  }
  values->outputs[0][output] = sum / count;
}

tenon_status interp_avg_pool2d(const operands *values) {
  for_each_row(values, values->node->outputs[0]->elements,
               (double)values->node->inputs[0]->elements, average_one);
  return TENON_OK;
}

tenon_status interp_softmax(const operands *values) {
  const tenon_softmax_attrs *attrs = values->node->attrs;
  const tenon_tensor *tensor = values->node->inputs[0];
  const int64_t stride = product_from(&tensor->type, attrs->axis + 1);
  const int64_t span = tensor->type.shape[attrs->axis] * stride;
  for (int64_t line = 0; line < tensor->elements / span * stride; line++) {
    const int64_t first = line / stride * span + line % stride;
    const double *x = values->inputs[0] + first;
    double most = -INFINITY;
    double sum = 0;
    for (int64_t i = 0; i < span; i += stride) most = fmax(most, x[i]);
    for (int64_t i = 0; i < span; i += stride) sum += exp(x[i] - most);
    for (int64_t i = 0; i < span; i += stride)
      values->outputs[0][first + i] = attrs->log ? x[i] - most - log(sum) : exp(x[i] - most) / sum;
  }
  return TENON_OK;
}

tenon_status interp_layer_norm(const operands *values) {
  const tenon_layer_norm_attrs *attrs = values->node->attrs;
  const tenon_tensor *const *inputs = values->node->inputs;
  const int64_t length = product_from(&inputs[0]->type, attrs->axis);
  const double epsilon =
      inputs[0]->type.dtype == TENON_F64 ? attrs->epsilon : (float)attrs->epsilon;
  for (int64_t first = 0; first < inputs[0]->elements; first += length) {
    const double *x = values->inputs[0] + first;
    double mean = 0;
    double squares = 0;
    for (int64_t i = 0; i < length; i++) mean += x[i];
    mean /= (double)length;
    for (int64_t i = 0; i < length; i++) squares += (x[i] - mean) * (x[i] - mean);
    const double deviation = sqrt(squares / (double)length + epsilon);
    for (int64_t i = 0; i < length; i++) {
      const double scaled =
          (x[i] - mean) / deviation * (inputs[1] != nullptr ? values->inputs[1][i] : 1);
      values->outputs[0][first + i] = inputs[2] != nullptr ? scaled + values->inputs[2][i] : scaled;
    }
  }
  return TENON_OK;
}
