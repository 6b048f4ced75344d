#include "ops/product.h"

static const tenon_fully_connected_attrs defaults = TENON_FULLY_CONNECTED_DEFAULTS;

static const tenon_field fields[] = {
    TENON_REAL_FIELD(tenon_fully_connected_attrs, clamp, 2),
    TENON_WORD_FIELD(tenon_fully_connected_attrs, requant, requant_words),
};

static int32_t column_axis(const tenon_node *product) {
  return 1;
}

static tenon_status infer(const tenon_node *layer, inference *result) {
  const tenon_fully_connected_attrs *attrs = layer->attrs;
  TENON_TRY(check_rank("x", layer->inputs[TENON_INPUT_X], 2));
  TENON_TRY(check_rank("w", layer->inputs[TENON_INPUT_W], 2));
  TENON_TRY(check_clamp(attrs->clamp));
  const int64_t *x = layer->inputs[TENON_INPUT_X]->type.shape;
  const int64_t *w = layer->inputs[TENON_INPUT_W]->type.shape;
  REQUIRE(x[1] == w[0], "x has %" PRId64 " columns, but w has %" PRId64 " rows", x[1], w[0]);
  result->types[0] = (tenon_type){.rank = 2, .shape = {x[0], w[1]}};
  TENON_TRY(infer_product(layer, &op_fully_connected, result));
  return check_addends(layer, &result->types[0]);
}

static uint64_t features(const tenon_node *layer) {
  const tenon_fully_connected_attrs *attrs = layer->attrs;
  return product_features(layer, attrs->clamp, attrs->requant);
}

static tenon_status scale(const tenon_node *layer, region *owner, tenon_scaling *out_scaling) {
  const tenon_fully_connected_attrs *attrs = layer->attrs;
  return scale_product(layer, attrs->clamp, owner, out_scaling);
}

static double operations(const tenon_node *layer) {
  return 2 * (double)layer->outputs[0]->elements * (double)layer->inputs[0]->type.shape[1];
}

static bool absorb(node *producer, const node *consumer) {
  tenon_fully_connected_attrs *attrs = producer->attrs;
  return absorb_into_product(producer, consumer, attrs->clamp);
}

const op_descriptor op_fully_connected = {
    .info = {.name = "fully_connected",
             .summary = "a matrix times constant weights, plus a bias",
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
