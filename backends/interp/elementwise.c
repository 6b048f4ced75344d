#include "interp.h"

double clamp_value(double value, const double clamp[2], tenon_dtype dtype) {
  const double low = dtype == TENON_F64 ? clamp[0] : (float)clamp[0];
  const double high = dtype == TENON_F64 ? clamp[1] : (float)clamp[1];
  if (value < low) return low;
  return value > high ? high : value;
}

tenon_status interp_add(const operands *values) {
  const int64_t period = values->node->inputs[1]->elements;
  for (int64_t i = 0; i < values->node->outputs[0]->elements; i++) {
    values->outputs[0][i] = values->inputs[0][i] + values->inputs[1][i % period];
  }
  return TENON_OK;
}

tenon_status interp_clamp(const operands *values) {
  const tenon_clamp_attrs *attrs = values->node->attrs;
  const tenon_tensor *y = values->node->outputs[0];
  for (int64_t i = 0; i < y->elements; i++) {
    values->outputs[0][i] = clamp_value(values->inputs[0][i], attrs->clamp, y->type.dtype);
  }
  return TENON_OK;
}
