// The operators that only move elements: gather, slice, transpose, reshape, expand and pad. Each
// keeps its input's dtype and quantization.
#include "ops/op.h"

#define LIST_FROM(type, member, least) \
  {#member, TENON_FIELD_LIST, 1, offsetof(type, member), least, nullptr}

static tenon_status start_result(const tenon_node *checked, tenon_type *y) {
  *y = checked->inputs[0]->type;
  return check_dtype("x", checked->inputs[0], TENON_DTYPES_ALL & ~TENON_DTYPE_BIT(TENON_QC8));
}

static tenon_status check_count(const char *name, const tenon_list *list, const tenon_type *x) {
  REQUIRE(list->count == x->rank, "%s has %d values, but x is %s", name, list->count,
          print_type(x).text);
  return TENON_OK;
}

static double twice_the_result(const tenon_node *checked) {
  return 2 * (double)checked->outputs[0]->bytes;
}

static const tenon_gather_attrs gather_defaults = TENON_GATHER_DEFAULTS;
static const tenon_field gather_fields[] = {
    TENON_INT_FIELD(tenon_gather_attrs, axis, 1, -TENON_MAX_RANK)};

static tenon_status infer_gather(const tenon_node *gather, inference *result) {
  int64_t *axis = &((tenon_gather_attrs *)result->attrs)->axis;
  const tenon_type *x = &gather->inputs[0]->type;
  const tenon_type *indices = &gather->inputs[1]->type;
  tenon_type *y = &result->types[0];
  TENON_TRY(start_result(gather, y));
  TENON_TRY(check_dtype("indices", gather->inputs[1],
                        TENON_DTYPE_BIT(TENON_I32) | TENON_DTYPE_BIT(TENON_I64)));
  TENON_TRY(resolve_axis(x, axis));
  REQUIRE(x->rank + indices->rank - 1 <= TENON_MAX_RANK, "the result would have more than %d axes",
          TENON_MAX_RANK);
  y->rank = (int32_t)*axis;
  for (int32_t i = 0; i < indices->rank; i++) y->shape[y->rank++] = indices->shape[i];
  for (int64_t i = *axis + 1; i < x->rank; i++) y->shape[y->rank++] = x->shape[i];
  return TENON_OK;
}

const op_descriptor op_gather = {
    .info = {.name = "gather",
             .summary = "the positions along one axis that a tensor of indices names",
             .inputs = TENON_NAMES("x", "indices"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 2,
             ATTRS(gather_fields, gather_defaults)},
    .narrow_dtypes = TENON_DTYPES_HALF,
    .infer = infer_gather,
    .bytes = twice_the_result,
};

static const tenon_slice_attrs slice_defaults = TENON_SLICE_DEFAULTS;
static const tenon_field slice_fields[] = {LIST_FROM(tenon_slice_attrs, start, 0),
                                           LIST_FROM(tenon_slice_attrs, size, 0),
                                           LIST_FROM(tenon_slice_attrs, step, -TENON_MAX_BYTES)};

static tenon_status infer_slice(const tenon_node *slice, inference *result) {
  tenon_slice_attrs *attrs = result->attrs;
  const tenon_type *x = &slice->inputs[0]->type;
  TENON_TRY(start_result(slice, &result->types[0]));
  if (attrs->step.count == 0) {
    while (attrs->step.count < x->rank) attrs->step.values[attrs->step.count++] = 1;
  }
  TENON_TRY(check_count("start", &attrs->start, x));
  TENON_TRY(check_count("size", &attrs->size, x));
  TENON_TRY(check_count("step", &attrs->step, x));
  for (int32_t axis = 0; axis < x->rank; axis++) {
    const int64_t start = attrs->start.values[axis];
    const int64_t size = attrs->size.values[axis];
    const int64_t step = attrs->step.values[axis];
    REQUIRE(step != 0, "the step along axis %d is 0", axis);
    const int64_t most_steps = step > 0 ? (x->shape[axis] - 1 - start) / step : start / -step;
    REQUIRE(size == 0 || (start < x->shape[axis] && size - 1 <= most_steps),
            "%" PRId64 " positions from %" PRId64 " in steps of %" PRId64 " leave axis %d of %s",
            size, start, step, axis, print_type(x).text);
    result->types[0].shape[axis] = size;
  }
  return TENON_OK;
}

const op_descriptor op_slice = {
    .info = {.name = "slice",
             .summary = "evenly spaced positions along each axis",
             .inputs = TENON_NAMES("x"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 1,
             ATTRS(slice_fields, slice_defaults)},
    .narrow_dtypes = TENON_DTYPES_HALF,
    .infer = infer_slice,
    .bytes = twice_the_result,
};

static const tenon_transpose_attrs transpose_defaults = TENON_TRANSPOSE_DEFAULTS;
static const tenon_field transpose_fields[] = {TENON_LIST_FIELD(tenon_transpose_attrs, order)};

static tenon_status infer_transpose(const tenon_node *transpose, inference *result) {
  tenon_list *order = &((tenon_transpose_attrs *)result->attrs)->order;
  const tenon_type *x = &transpose->inputs[0]->type;
  TENON_TRY(start_result(transpose, &result->types[0]));
  TENON_TRY(check_count("order", order, x));
  bool taken[TENON_MAX_RANK] = {false};
  for (int32_t i = 0; i < x->rank; i++) {
    TENON_TRY(resolve_axis(x, &order->values[i]));
    REQUIRE(!taken[order->values[i]], "order has axis %" PRId64 " twice", order->values[i]);
    taken[order->values[i]] = true;
    result->types[0].shape[i] = x->shape[order->values[i]];
  }
  return TENON_OK;
}

const op_descriptor op_transpose = {
    .info = {.name = "transpose",
             .summary = "the axes in another order",
             .inputs = TENON_NAMES("x"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 1,
             ATTRS(transpose_fields, transpose_defaults)},
    .narrow_dtypes = TENON_DTYPES_HALF,
    .infer = infer_transpose,
};

static const tenon_shape_attrs shape_defaults = TENON_SHAPE_DEFAULTS;
static const tenon_field shape_fields[] = {LIST_FROM(tenon_shape_attrs, to, 0)};

static tenon_status take_shape(const tenon_node *checked, tenon_type *y) {
  const tenon_list *to = &((const tenon_shape_attrs *)checked->attrs)->to;
  TENON_TRY(start_result(checked, y));
  y->rank = to->count;
  memcpy(y->shape, to->values, sizeof y->shape);
  return TENON_OK;
}

static tenon_status infer_reshape(const tenon_node *reshape, inference *result) {
  tenon_tensor y;
  TENON_TRY(take_shape(reshape, &result->types[0]));
  TENON_TRY(tenon_tensor_describe(&result->types[0], &y));
  REQUIRE(y.elements == reshape->inputs[0]->elements,
          "x is %s, but %s has another count of elements",
          print_type(&reshape->inputs[0]->type).text, print_type(&y.type).text);
  return TENON_OK;
}

const op_descriptor op_reshape = {
    .info = {.name = "reshape",
             .summary = "the same elements in another shape",
             .inputs = TENON_NAMES("x"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 1,
             ATTRS(shape_fields, shape_defaults)},
    .narrow_dtypes = TENON_DTYPES_HALF,
    .is_view = true,
    .infer = infer_reshape,
};

static tenon_status infer_expand(const tenon_node *expand, inference *result) {
  const tenon_type *y = &result->types[0];
  TENON_TRY(take_shape(expand, &result->types[0]));
  tenon_type both = expand->inputs[0]->type;
  REQUIRE(broadcast_with(&both, y) && same_shape(&both, y),
          "x is %s, which does not broadcast to %s", print_type(&expand->inputs[0]->type).text,
          print_type(y).text);
  return TENON_OK;
}

const op_descriptor op_expand = {
    .info = {.name = "expand",
             .summary = "a tensor broadcast to a larger shape",
             .inputs = TENON_NAMES("x"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 1,
             ATTRS(shape_fields, shape_defaults)},
    .narrow_dtypes = TENON_DTYPES_HALF,
    .infer = infer_expand,
};

static const tenon_pad_attrs pad_defaults = TENON_PAD_DEFAULTS;
static const tenon_field pad_fields[] = {LIST_FROM(tenon_pad_attrs, before, 0),
                                         LIST_FROM(tenon_pad_attrs, after, 0),
                                         TENON_REAL_FIELD(tenon_pad_attrs, value, 1)};

static tenon_status infer_pad(const tenon_node *pad, inference *result) {
  const tenon_pad_attrs *attrs = pad->attrs;
  tenon_type *y = &result->types[0];
  TENON_TRY(start_result(pad, y));
  TENON_TRY(check_count("before", &attrs->before, y));
  TENON_TRY(check_count("after", &attrs->after, y));
  REQUIRE(attrs->value == 0 || !tenon_dtype_in(y->dtype, TENON_DTYPES_QUANTIZED),
          "value is %g, but must be 0 for a quantized x", attrs->value);
  for (int32_t axis = 0; axis < y->rank; axis++)
    y->shape[axis] += attrs->before.values[axis] + attrs->after.values[axis];
  return TENON_OK;
}

const op_descriptor op_pad = {
    .info = {.name = "pad",
             .summary = "a constant around a tensor",
             .inputs = TENON_NAMES("x"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 1,
             ATTRS(pad_fields, pad_defaults)},
    .narrow_dtypes = TENON_DTYPES_HALF,
    .infer = infer_pad,
};
