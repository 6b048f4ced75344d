#include "ops/op.h"

static const tenon_reduce_attrs defaults = TENON_REDUCE_DEFAULTS;
static const char *const functions[] = {"max", "min", "amax", NULL};
static const char *const nan_rules[] = {"propagate", "skip", NULL};

static const tenon_field fields[] = {
    TENON_LIST_FIELD(tenon_reduce_attrs, over),
    TENON_WORD_FIELD(tenon_reduce_attrs, fn, functions),
    TENON_BOOL_FIELD(tenon_reduce_attrs, index),
    TENON_WORD_FIELD(tenon_reduce_attrs, nan, nan_rules),
    TENON_REAL_FIELD(tenon_reduce_attrs, alpha, 1),
    TENON_REAL_FIELD(tenon_reduce_attrs, beta, 1),
};

static tenon_status infer(const tenon_node *reduce, inference *result) {
  tenon_reduce_attrs *attrs = result->attrs;
  const tenon_type *x = &reduce->inputs[0]->type;
  TENON_TRY(check_dtype("x", reduce->inputs[0],
                        (TENON_DTYPES_FLOAT & ~TENON_DTYPES_FP8) | TENON_DTYPE_BIT(TENON_I8)));
  bool reduced[TENON_MAX_RANK] = {false};
  int64_t length = 1;
  for (int64_t *axis = attrs->over.values; axis < attrs->over.values + attrs->over.count; axis++) {
    TENON_TRY(resolve_axis(x, axis));
    REQUIRE(!reduced[*axis], "over has axis %" PRId64 " twice", *axis);
    REQUIRE(x->shape[*axis] > 0, "axis %" PRId64 " of %s is empty, so it has no extreme", *axis,
            print_type(x).text);
    reduced[*axis] = true;
    length *= x->shape[*axis];
  }
  tenon_type *y = &result->types[0];
  *y = (tenon_type){.dtype = x->dtype};
  for (int32_t axis = 0; axis < x->rank; axis++) {
    if (!reduced[axis]) y->shape[y->rank++] = x->shape[axis];
  }
  result->types[1] = *y;
  result->types[1].dtype = index_dtype(length);
  result->count = attrs->index ? 2 : 1;
  return TENON_OK;
}

static uint64_t features(const tenon_node *reduce) {
  return ((const tenon_reduce_attrs *)reduce->attrs)->beta != 0 ? TENON_FEATURE_OLD_OUTPUT : 0;
}

static double operations(const tenon_node *reduce) {
  return (double)reduce->inputs[0]->elements;
}

const op_descriptor op_reduce = {
    .info = {.name = "reduce",
             .summary = "the extreme over some axes, and its position",
             .inputs = TENON_NAMES("x"),
             .outputs = TENON_NAMES("y", "index"),
             .required_inputs = 1,
             ATTRS(fields, defaults)},
    .narrow_dtypes = TENON_DTYPES_HALF,
    .infer = infer,
    .features = features,
    .operations = operations,
};
