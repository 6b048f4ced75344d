#include "ops/op.h"

static const tenon_reduce_attrs defaults = TENON_REDUCE_DEFAULTS;
static const char *const functions[] = {"max", "min", "amax", nullptr};
static const char *const nan_rules[] = {"propagate", "skip", nullptr};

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
  tenon_type *y = &result->types[0];
  TENON_TRY(drop_axes(x, &attrs->over, y));
  int64_t length = 1;
  for (int32_t i = 0; i < attrs->over.count; i++) {
    const int64_t axis = attrs->over.values[i];
    REQUIRE(x->shape[axis] > 0, "axis %" PRId64 " of %s is empty, so it has no extreme", axis,
            print_type(x).text);
    length *= x->shape[axis];
  }
  result->types[1] = *y;
  result->types[1].dtype = index_dtype(length);
  result->count = attrs->index ? 2 : 1;
  return TENON_OK;
}

static uint64_t features(const tenon_node *reduce) {
  return ((const tenon_reduce_attrs *)reduce->attrs)->beta != 0 ? TENON_FEATURE_OLD_OUTPUT : 0;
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
    .operations = count_input,
};

static const tenon_sum_attrs sum_defaults = TENON_SUM_DEFAULTS;
static const tenon_field sum_fields[] = {TENON_LIST_FIELD(tenon_sum_attrs, over),
                                         TENON_BOOL_FIELD(tenon_sum_attrs, mean)};

static tenon_status infer_sum(const tenon_node *sum, inference *result) {
  tenon_sum_attrs *attrs = result->attrs;
  const uint32_t integers = TENON_DTYPE_BIT(TENON_I32) | TENON_DTYPE_BIT(TENON_I64);
  TENON_TRY(check_dtype("x", sum->inputs[0], REAL_DTYPES | (attrs->mean ? 0 : integers)));
  return drop_axes(&sum->inputs[0]->type, &attrs->over, &result->types[0]);
}

const op_descriptor op_sum = {
    .info = {.name = "sum",
             .summary = "the sum or the mean over some axes",
             .inputs = TENON_NAMES("x"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 1,
             ATTRS(sum_fields, sum_defaults)},
    .narrow_dtypes = TENON_DTYPES_HALF,
    .infer = infer_sum,
    .operations = count_input,
};
