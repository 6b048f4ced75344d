// softmax and layer_norm.
#include "ops/op.h"

static tenon_status infer_along(const tenon_node *checked, int64_t *axis, tenon_type *y) {
  TENON_TRY(check_dtype("x", checked->inputs[0], REAL_DTYPES));
  *y = checked->inputs[0]->type;
  return resolve_axis(y, axis);
}

static const tenon_softmax_attrs softmax_defaults = TENON_SOFTMAX_DEFAULTS;
static const tenon_field softmax_fields[] = {
    TENON_INT_FIELD(tenon_softmax_attrs, axis, 1, -TENON_MAX_RANK),
    TENON_BOOL_FIELD(tenon_softmax_attrs, log)};

static tenon_status infer_softmax(const tenon_node *softmax, inference *result) {
  return infer_along(softmax, &((tenon_softmax_attrs *)result->attrs)->axis, &result->types[0]);
}

const op_descriptor op_softmax = {
    .info = {.name = "softmax",
             .summary = "exponentials that add up to 1 along one axis, or their logarithms",
             .inputs = TENON_NAMES("x"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 1,
             ATTRS(softmax_fields, softmax_defaults)},
    .narrow_dtypes = TENON_DTYPES_HALF,
    .infer = infer_softmax,
};

static const tenon_layer_norm_attrs norm_defaults = TENON_LAYER_NORM_DEFAULTS;
static const tenon_field norm_fields[] = {
    TENON_INT_FIELD(tenon_layer_norm_attrs, axis, 1, -TENON_MAX_RANK),
    TENON_REAL_FIELD(tenon_layer_norm_attrs, epsilon, 1)};

static tenon_status infer_norm(const tenon_node *norm, inference *result) {
  tenon_layer_norm_attrs *attrs = result->attrs;
  const tenon_type *y = &result->types[0];
  TENON_TRY(infer_along(norm, &attrs->axis, &result->types[0]));
  REQUIRE(attrs->epsilon >= 0, "epsilon is %g, but must be at least 0", attrs->epsilon);
  tenon_type row = {.dtype = y->dtype};
  for (int64_t axis = attrs->axis; axis < y->rank; axis++) row.shape[row.rank++] = y->shape[axis];
  if (norm->inputs[1] != nullptr) TENON_TRY(check_type("scale", norm->inputs[1], &row));
  return norm->inputs[2] != nullptr ? check_type("bias", norm->inputs[2], &row) : TENON_OK;
}

const op_descriptor op_layer_norm = {
    .info = {.name = "layer_norm",
             .summary = "mean 0 and variance 1 over the last axes, then a scale and a bias",
             .inputs = TENON_NAMES("x", "scale", "bias"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 1,
             ATTRS(norm_fields, norm_defaults)},
    .narrow_dtypes = TENON_DTYPES_HALF,
    .infer = infer_norm,
};
