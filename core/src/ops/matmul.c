#include "ops/product.h"

static const tenon_matmul_attrs defaults = TENON_MATMUL_DEFAULTS;

static const tenon_field fields[] = {
    TENON_BOOL_FIELD(tenon_matmul_attrs, transpose_a),
    TENON_BOOL_FIELD(tenon_matmul_attrs, transpose_b),
    TENON_WORD_FIELD(tenon_matmul_attrs, requant, requant_words),
};

static int64_t depth_of(const tenon_node *product) {
  const tenon_matmul_attrs *attrs = product->attrs;
  return product->inputs[0]->type.shape[attrs->transpose_a ? 1 : 2];
}

static int32_t column_axis(const tenon_node *product) {
  return ((const tenon_matmul_attrs *)product->attrs)->transpose_b ? 1 : 2;
}

static tenon_status infer(const tenon_node *product, inference *result) {
  const tenon_matmul_attrs *attrs = product->attrs;
  TENON_TRY(check_rank("a", product->inputs[0], 3));
  TENON_TRY(check_rank("b", product->inputs[1], 3));
  const tenon_type *a = &product->inputs[0]->type;
  const tenon_type *b = &product->inputs[1]->type;
  const int32_t columns = column_axis(product);
  REQUIRE(a->shape[0] == b->shape[0] && depth_of(product) == b->shape[3 - columns],
          "a is %s and b is %s: their batch or their k differs", print_type(a).text,
          print_type(b).text);
  result->types[0] = (tenon_type){
      .rank = 3, .shape = {a->shape[0], a->shape[attrs->transpose_a ? 2 : 1], b->shape[columns]}};
  return infer_product(product, &op_matmul, result);
}

static uint64_t features(const tenon_node *product) {
  const tenon_matmul_attrs *attrs = product->attrs;
  return product_features(product, no_clamp, attrs->requant) |
         (attrs->transpose_a || attrs->transpose_b ? TENON_FEATURE_TRANSPOSE : 0);
}

static tenon_status scale(const tenon_node *product, region *owner, tenon_scaling *out_scaling) {
  return scale_product(product, no_clamp, owner, out_scaling);
}

static double operations(const tenon_node *product) {
  return 2 * (double)product->outputs[0]->elements * (double)depth_of(product);
}

const op_descriptor op_matmul = {
    .info = {.name = "matmul",
             .summary = "a batch of matrix products",
             .inputs = TENON_NAMES("a", "b"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 2,
             ATTRS(fields, defaults)},
    .narrow_dtypes = PRODUCT_NARROW_DTYPES,
    .infer = infer,
    .column_axis = column_axis,
    .features = features,
    .scale = scale,
    .operations = operations,
};
