#include "ops/op.h"

static const tenon_convert_attrs defaults = TENON_CONVERT_DEFAULTS;
static const tenon_field fields[] = {TENON_WORD_FIELD(tenon_convert_attrs, to, tenon_dtype_names)};

static tenon_status infer(const tenon_node *convert, inference *result) {
  const tenon_type *x = &convert->inputs[0]->type;
  tenon_type *y = &result->types[0];
  *y = *x;
  y->dtype = ((const tenon_convert_attrs *)convert->attrs)->to;
  y->quantization = result->quantization;
  REQUIRE(x->dtype != TENON_QC8 || y->dtype != TENON_QC8 ||
              x->quantization.channel_axis == y->quantization.channel_axis,
          "x has channel axis %d, but y has %d", x->quantization.channel_axis,
          y->quantization.channel_axis);
  return TENON_OK;
}

// sx / sy for each channel, where the scale of a tensor that is not quantized is 1.
static tenon_status scale(const tenon_node *convert, region *owner, tenon_scaling *out_scaling) {
  const tenon_type *x = &convert->inputs[0]->type;
  const tenon_type *y = &convert->outputs[0]->type;
  if (!tenon_dtype_in(x->dtype, TENON_DTYPES_QUANTIZED) &&
      !tenon_dtype_in(y->dtype, TENON_DTYPES_QUANTIZED))
    return TENON_OK;
  float *multipliers = nullptr;
  TENON_TRY(start_scaling(y, scale_count(x->dtype == TENON_QC8 ? x : y), owner, out_scaling,
                          &multipliers));
  for (int64_t i = 0; i < out_scaling->count; i++) multipliers[i] = scale_ratio(x, y, i);
  return TENON_OK;
}

const op_descriptor op_convert = {
    .info = {.name = "convert",
             .summary = "each element in another number format",
             .inputs = TENON_NAMES("x"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 1,
             ATTRS(fields, defaults)},
    .infer = infer,
    .scale = scale,
};
