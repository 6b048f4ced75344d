#include "ops/op.h"

static const tenon_concat_attrs defaults = TENON_CONCAT_DEFAULTS;
static const tenon_field fields[] = {TENON_INT_FIELD(tenon_concat_attrs, axis, 1, -TENON_MAX_RANK)};

static tenon_status infer(const tenon_node *concat, inference *result) {
  tenon_concat_attrs *attrs = result->attrs;
  const tenon_type *first = &concat->inputs[0]->type;
  TENON_TRY(check_dtype("x0", concat->inputs[0], TENON_DTYPES_ALL & ~TENON_DTYPE_BIT(TENON_QC8)));
  TENON_TRY(resolve_axis(first, &attrs->axis));
  tenon_type *y = &result->types[0];
  *y = *first;
  y->quantization = result->quantization;
  for (int32_t i = 1; i < concat->input_count; i++) {
    const tenon_type *x = &concat->inputs[i]->type;
    tenon_type wanted = *first;
    wanted.shape[attrs->axis] = x->shape[attrs->axis];
    REQUIRE(x->dtype == first->dtype && same_shape(x, &wanted),
            "x%d is %s and x0 is %s, but they may differ only along axis %" PRId64, i,
            print_type(x).text, print_type(first).text, attrs->axis);
    y->shape[attrs->axis] += x->shape[attrs->axis];
    REQUIRE(y->shape[attrs->axis] <= TENON_MAX_BYTES,
            "the result's size overflows the limit of 2^48 bytes");
  }
  return TENON_OK;
}

// sx / sy for each input.
static tenon_status scale(const tenon_node *concat, region *owner, tenon_scaling *out_scaling) {
  const tenon_type *y = &concat->outputs[0]->type;
  if (!tenon_dtype_in(y->dtype, TENON_DTYPES_QUANTIZED)) return TENON_OK;
  float *multipliers = nullptr;
  TENON_TRY(start_scaling(y, concat->input_count, owner, out_scaling, &multipliers));
  for (int32_t i = 0; i < concat->input_count; i++)
    multipliers[i] = scale_ratio(&concat->inputs[i]->type, y, 0);
  return TENON_OK;
}

const op_descriptor op_concat = {
    .info = {.name = "concat",
             .summary = "tensors joined along one axis",
             .inputs = TENON_NAMES("x"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 1,
             .variadic = true,
             ATTRS(fields, defaults)},
    .narrow_dtypes = TENON_DTYPES_HALF | TENON_DTYPES_QUANTIZED,
    .infer = infer,
    .scale = scale,
};
