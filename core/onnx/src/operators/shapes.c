// The operators that add no node: constants, arithmetic on shapes, and views.
#include "importers.h"

static operand *import_identity(builder *b, operand *x) {
  return x;
}

static operand *import_dropout(builder *b, operand *x) {
  SUPPORT(b, input(b, 2) == nullptr || number_of(b, input(b, 2)) == 0, "training is not supported");
  if (is_wanted(b, 1)) set_output(b, 1, expanded(b, scalar(b, TENON_BOOL, 1), shape_of(&x->type)));
  return x;
}

static operand *import_constant(builder *b, operand *none) {
  const Onnx__NodeProto *proto = b->node->proto;
  EXPECT(b, proto->n_attribute == 1, "it must have one attribute");
  const Onnx__AttributeProto *value = proto->attribute[0];
  switch (value->type) {
    case ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT:
      return constant(b, &(tenon_type){TENON_F32}, &value->f);
    case ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT:
      return constant(b, &(tenon_type){TENON_I64}, &value->i);
    case ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOATS:
      return constant(b, &(tenon_type){TENON_F32, 1, {(int64_t)value->n_floats}}, value->floats);
    case ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS:
      return constant(b, &(tenon_type){TENON_I64, 1, {(int64_t)value->n_ints}}, value->ints);
    default: return constant(b, &b->node->tensor.type, b->node->tensor.data);
  }
}

static operand *import_constant_of_shape(builder *b, operand *shape) {
  operand *value =
      b->node->proto->n_attribute > 0 ? import_constant(b, nullptr) : scalar(b, TENON_F32, 0);
  return expanded(b, reshaped(b, value, (tenon_list){}), as_list(b, integers_from(b, nullptr, 0)));
}

static operand *import_range(builder *b, operand *start) {
  const double first = number_of(b, start);
  const double limit = number_of(b, input(b, 1));
  const double step = number_of(b, input(b, 2));
  const double count = ceil((limit - first) / step);
  EXPECT(b, isfinite(count) && count < 0x1p48, "the range has no end");
  SUPPORT(b, is_real(start) || fabs(first) + fabs(limit) < 0x1p53, "its ends are beyond 2^53");
  const tenon_dtype dtype = start->type.dtype;
  void *data = nullptr;
  operand *y = blank(b, &(tenon_type){dtype, 1, {(int64_t)fmax(count, 0)}}, &data);
  for (int64_t i = 0; data != nullptr && i < y->elements; i++) {
    const double value = first + (double)i * step;
    tenon_narrow(dtype, &value, 1, (char *)data + i * tenon_dtype_size(dtype));
  }
  return y;
}

static int64_t clamp_position(int64_t position, int64_t count) {
  return position < 0 ? tenon_max(position + count, 0) : tenon_min(position, count);
}

static operand *import_shape(builder *b, operand *x) {
  const int64_t start = clamp_position(int_attribute(b, "start", 0), x->type.rank);
  const int64_t end = clamp_position(int_attribute(b, "end", x->type.rank), x->type.rank);
  return constant(b, &(tenon_type){TENON_I64, 1, {tenon_max(end - start, 0)}},
                  x->type.shape + start);
}

static operand *import_size(builder *b, operand *x) {
  return constant(b, &(tenon_type){TENON_I64}, &x->elements);
}

static operand *import_reshape(builder *b, operand *x) {
  tenon_list shape = as_list(b, integers_from(b, nullptr, 1));
  int64_t *open = nullptr;
  int64_t rest = x->elements;
  for (int32_t axis = 0; axis < shape.count; axis++) {
    int64_t *size = &shape.values[axis];
    if (*size == 0 && int_attribute(b, "allowzero", 0) == 0) {
      EXPECT(b, axis < x->type.rank, "size %d is 0, but %s has no such axis to copy", axis,
             print_type(&x->type).text);
      *size = x->type.shape[axis];
    }
    EXPECT(b, *size >= 0 || (*size == -1 && open == nullptr),
           "only one size may be negative, as -1");
    if (*size == -1) open = size;
    if (*size > 0) rest /= *size;
  }
  if (open != nullptr) *open = rest;
  return reshaped(b, x, shape);
}

static operand *import_flatten(builder *b, operand *x) {
  const int32_t rank = x->type.rank;
  const int64_t given = int_attribute(b, "axis", 1);
  const int32_t axis = given == rank ? rank : resolve_axis(b, given, rank);
  return reshaped(b, x, (tenon_list){2, {span(&x->type, 0, axis), span(&x->type, axis, rank)}});
}

static operand *import_squeeze(builder *b, operand *x) {
  const integers axes = integers_from(b, "axes", 1);
  const uint32_t named = resolve_axes(b, axes, x->type.rank);
  tenon_list shape = {};
  for (int32_t axis = 0; axis < x->type.rank; axis++) {
    const int64_t size = x->type.shape[axis];
    const bool goes = axes.count > 0 ? (named >> axis & 1) != 0 : size == 1;
    EXPECT(b, !goes || size == 1, "axis %d of %s is not 1", axis, print_type(&x->type).text);
    if (!goes) shape.values[shape.count++] = size;
  }
  return reshaped(b, x, shape);
}

static operand *import_unsqueeze(builder *b, operand *x) {
  const integers axes = integers_from(b, "axes", 1);
  EXPECT(b, axes.is_given, "it has no axes");
  SUPPORT(b, x->type.rank + axes.count <= TENON_MAX_RANK, "the result has over %d axes",
          TENON_MAX_RANK);
  tenon_list shape = {x->type.rank + (int32_t)axes.count};
  const uint32_t added = resolve_axes(b, axes, shape.count);
  for (int32_t axis = 0, from = 0; axis < shape.count; axis++)
    shape.values[axis] = (added >> axis & 1) != 0 ? 1 : x->type.shape[from++];
  return reshaped(b, x, shape);
}

static operand *import_transpose(builder *b, operand *x) {
  const integers perm = integers_from(b, "perm", ABSENT);
  tenon_list order = {x->type.rank};
  EXPECT(b, !perm.is_given || perm.count == order.count, "perm has %" PRId64 " axes, but x is %s",
         perm.count, print_type(&x->type).text);
  (void)resolve_axes(b, perm, order.count);
  for (int32_t i = 0; i < order.count; i++)
    order.values[i] = resolve_axis(b, perm.is_given ? perm.values[i] : -1 - i, order.count);
  return transposed(b, x, order);
}

const importer shape_importers[] = {
    {"Constant", 1, "", import_constant, 0,
     "value:t value_float:f value_floats:F value_int:i value_ints:I"},
    {"ConstantOfShape", 9, "c", import_constant_of_shape, 0, "value:t"},
    {"Dropout", 10, "x|tc", import_dropout, 0, "ratio:f seed:i", 1},
    {"Flatten", 1, "x", import_flatten, 0, "axis:i"},
    {"Identity", 1, "x", import_identity},
    {"Range", 11, "ccc", import_range},
    {"Reshape", 5, "xc", import_reshape, 0, "allowzero:i"},
    {"Shape", 1, "t", import_shape, 0, "start:i end:i"},
    {"Size", 1, "t", import_size},
    {"Squeeze", 1, "x|c", import_squeeze, 0, "axes:I"},
    {"Transpose", 1, "x", import_transpose, 0, "perm:I"},
    {"Unsqueeze", 1, "x|c", import_unsqueeze, 0, "axes:I"},
    {nullptr},
};
