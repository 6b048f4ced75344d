#include "ops/product.h"

static const tenon_conv2d_attrs defaults = TENON_CONV2D_DEFAULTS;

static const tenon_field fields[] = {
    TENON_INT_FIELD(tenon_conv2d_attrs, stride, 2, 1),
    TENON_INT_FIELD(tenon_conv2d_attrs, pad, 4, 0),
    TENON_INT_FIELD(tenon_conv2d_attrs, dilation, 2, 1),
    TENON_INT_FIELD(tenon_conv2d_attrs, groups, 1, 1),
    TENON_REAL_FIELD(tenon_conv2d_attrs, clamp, 2),
    TENON_WORD_FIELD(tenon_conv2d_attrs, requant, requant_words),
};

static int32_t column_axis(const tenon_node *product) {
  return 0;
}

static tenon_status infer(const tenon_node *conv, inference *result) {
  const tenon_conv2d_attrs *attrs = conv->attrs;
  TENON_TRY(check_rank("x", conv->inputs[TENON_INPUT_X], 4));
  TENON_TRY(check_rank("w", conv->inputs[TENON_INPUT_W], 4));
  TENON_TRY(check_clamp(attrs->clamp));
  const int64_t *x = conv->inputs[TENON_INPUT_X]->type.shape;
  const int64_t *w = conv->inputs[TENON_INPUT_W]->type.shape;
  REQUIRE(x[3] % attrs->groups == 0 && w[0] % attrs->groups == 0,
          "%" PRId64 " groups do not divide both the %" PRId64 " channels and the %" PRId64
          " filters",
          attrs->groups, x[3], w[0]);
  REQUIRE(w[3] == x[3] / attrs->groups, "w has %" PRId64 " channels, but x has %" PRId64 " a group",
          w[3], x[3] / attrs->groups);
  tenon_type *y = &result->types[0];
  *y = (tenon_type){.rank = 4, .shape = {x[0], 0, 0, w[0]}};
  for (int32_t axis = 0; axis < 2; axis++) {
    TENON_TRY(count_windows(axis, x[axis + 1], w[axis + 1], attrs->stride, attrs->pad,
                            attrs->dilation, &y->shape[axis + 1]));
  }
  TENON_TRY(infer_product(conv, &op_conv2d, result));
  return check_addends(conv, y);
}

static uint64_t features(const tenon_node *conv) {
  const tenon_conv2d_attrs *attrs = conv->attrs;
  return product_features(conv, attrs->clamp, attrs->requant) |
         (attrs->groups > 1 ? TENON_FEATURE_GROUPS : 0) |
         (attrs->dilation[0] > 1 || attrs->dilation[1] > 1 ? TENON_FEATURE_DILATION : 0);
}

static tenon_status scale(const tenon_node *conv, region *owner, tenon_scaling *out_scaling) {
  const tenon_conv2d_attrs *attrs = conv->attrs;
  return scale_product(conv, attrs->clamp, owner, out_scaling);
}

static double operations(const tenon_node *conv) {
  const int64_t *w = conv->inputs[TENON_INPUT_W]->type.shape;
  return 2 * (double)conv->outputs[0]->elements * (double)(w[1] * w[2] * w[3]);
}

static bool absorb(node *producer, const node *consumer) {
  tenon_conv2d_attrs *attrs = producer->attrs;
  return absorb_into_product(producer, consumer, attrs->clamp);
}

const op_descriptor op_conv2d = {
    .info = {.name = "conv2d",
             .summary = "2D convolution of NHWC images",
             .inputs = TENON_NAMES("x", "w", "bias", "residual"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 2,
             ATTRS(fields, defaults)},
    .constant_inputs = 1 << TENON_INPUT_W | 1 << TENON_INPUT_BIAS,
    .narrow_dtypes = PRODUCT_NARROW_DTYPES,
    .infer = infer,
    .column_axis = column_axis,
    .features = features,
    .scale = scale,
    .operations = operations,
    .absorb = absorb,
};
