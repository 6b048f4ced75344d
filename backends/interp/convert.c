#include <string.h>

#include "interp.h"

// f64 cannot hold every i64. Keeping a sticky last bit in place of the lost ones makes a second,
// coarser rounding give what a single one would.
static double widen_with_sticky_bit(int64_t value) {
  if (value > -(INT64_C(1) << 53) && value < INT64_C(1) << 53) return (double)value;
  return (double)((value & ~INT64_C(0x7ff)) | ((value & 0x7ff) != 0 ? 0x800 : 0));
}

bool convert_is_raw(const tenon_node *node, int32_t operand) {
  return node->inputs[0]->type.dtype == TENON_I64 && node->outputs[0]->type.dtype == TENON_I64;
}

tenon_status interp_convert(const operands *values) {
  const tenon_scaling *scaling = &values->node->scaling;
  const tenon_type *from = &values->node->inputs[0]->type;
  const tenon_type *to = &values->node->outputs[0]->type;
  const tenon_tensor *x = values->node->inputs[0];
  if (convert_is_raw(values->node, 0)) {
    memcpy(values->call->outputs[0].data, values->call->inputs[0].data, x->bytes);
    return TENON_OK;
  }
  const int64_t stride = tenon_channel_stride(from->dtype == TENON_QC8 ? from : to);
  for (int64_t i = 0; i < x->elements; i++) {
    double value = values->inputs[0][i];
    if (from->dtype == TENON_I64 && to->dtype != TENON_F64) {
      value = widen_with_sticky_bit(((const int64_t *)values->call->inputs[0].data)[i]);
    }
    if (scaling->count > 0) {
      const float multiplier =
          scaling->multipliers[scaling->count > 1 ? i / stride % scaling->count : 0];
      value = tenon_dtype_in(to->dtype, TENON_DTYPES_QUANTIZED)
                  ? rescale(scaling, (float)value, multiplier)
                  : (float)value * multiplier;
    }
    values->outputs[0][i] = value;
  }
  return TENON_OK;
}
