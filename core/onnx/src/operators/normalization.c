// Softmax and the normalizations.
#include <string.h>

#include "importers.h"

static operand *as_rows(builder *b, operand *x, int32_t axis) {
  return reshaped(b, x,
                  (tenon_list){2, {span(&x->type, 0, axis), span(&x->type, axis, x->type.rank)}});
}

// Before opset 13, all axes from the given one on count as one.
static operand *import_softmax(builder *b, operand *x) {
  const bool is_old = b->model->opset < 13;
  int32_t axis = resolve_axis(b, int_attribute(b, "axis", is_old ? 1 : -1), x->type.rank);
  const tenon_list shape = shape_of(&x->type);
  if (is_old && axis < shape.count - 1) {
    x = as_rows(b, x, axis);
    axis = 1;
  }
  const tenon_list order = stored_order(x);
  const tenon_softmax_attrs attrs = {inverse(order).values[axis], b->node->importer->form != 0};
  x = transposed(b, x, order);
  x = apply(b, CALL("softmax", 1, attrs), &x, 0);
  return reshaped(b, transposed(b, x, inverse(order)), shape);
}

// Over the axes from `axis` on. The scale and the bias are nullptr, or vectors.
static operand *normalized(builder *b, operand *x, int32_t axis, double epsilon, operand *scale,
                           operand *bias) {
  const origin source = {"layer_norm", {x, scale, bias}, .attrs.layer_norm = {axis, epsilon}};
  const tenon_layer_norm_attrs attrs = {1, epsilon};
  operand *y =
      apply(b, CALL("layer_norm", 3, attrs), (operand *[]){as_rows(b, x, axis), scale, bias}, 0);
  return with_origin(b, reshaped(b, y, shape_of(&x->type)), &source);
}

static operand *averaged(const operand *mean) {
  return comes_from(mean, "mean") ? mean->origin->inputs[0] : nullptr;
}

// Exporters spell it out below opset 17: d / sqrt(mean(d * d) + epsilon), where d = x - mean(x).
static operand *match_division(builder *b, operand *d, const operand *divisor) {
  operand *x = argument(d, TENON_FN_SUB, 0);
  const operand *sum = argument(divisor, TENON_FN_SQRT, 0);
  const operand *epsilon = argument(sum, TENON_FN_ADD, 1);
  const operand *squares = averaged(argument(sum, TENON_FN_ADD, 0));
  if (x == nullptr || epsilon == nullptr || averaged(argument(d, TENON_FN_SUB, 1)) != x ||
      argument(squares, TENON_FN_MUL, 0) != d || argument(squares, TENON_FN_MUL, 1) != d ||
      !epsilon->is_constant || epsilon->elements != 1 || epsilon->type.rank > x->type.rank ||
      !(number_of(b, epsilon) >= 0))
    return nullptr;
  return normalized(b, x, x->type.rank - 1, number_of(b, epsilon), nullptr, nullptr);
}

static operand *match_affine(builder *b, tenon_fn fn, const operand *norm, operand *vector) {
  if (!comes_from(norm, "layer_norm") || norm->readers != 1) return nullptr;
  operand *const *inputs = norm->origin->inputs;
  const int32_t last = norm->type.rank - 1;
  if (norm->origin->attrs.layer_norm.axis != last || vector->type.rank != 1 ||
      vector->elements != norm->type.shape[last] || inputs[2] != nullptr ||
      (fn == TENON_FN_MUL && inputs[1] != nullptr))
    return nullptr;
  return normalized(b, inputs[0], last, norm->origin->attrs.layer_norm.epsilon,
                    fn == TENON_FN_MUL ? vector : inputs[1], fn == TENON_FN_ADD ? vector : nullptr);
}

operand *match_layer_norm(builder *b, tenon_fn fn, operand *x, operand *y) {
  if (fn == TENON_FN_DIV) return match_division(b, x, y);
  if (fn != TENON_FN_MUL && fn != TENON_FN_ADD) return nullptr;
  operand *found = match_affine(b, fn, x, y);
  return found != nullptr ? found : match_affine(b, fn, y, x);
}

// A scale or a bias as one value for each normalized element.
static operand *as_vector(builder *b, operand *given, const operand *x, int32_t axis) {
  if (given == nullptr) return nullptr;
  tenon_list shape = shape_of(&x->type);
  for (int32_t i = 0; i < axis; i++) shape.values[i] = 1;
  return reshaped(b, expanded(b, given, shape),
                  (tenon_list){1, {span(&x->type, axis, shape.count)}});
}

static operand *inverse_deviation(builder *b, operand *variance) {
  operand *sum = with_number(b, TENON_FN_ADD, variance, real_attribute(b, "epsilon", 1e-5));
  return unary(b, TENON_FN_RECIPROCAL, unary(b, TENON_FN_SQRT, sum));
}

static operand *import_layer_norm(builder *b, operand *x) {
  const int32_t axis = resolve_axis(b, int_attribute(b, "axis", -1), x->type.rank);
  if (is_wanted(b, 1) || is_wanted(b, 2)) {
    const uint32_t axes = (1U << x->type.rank) - (1U << axis);
    operand *wide = converted(b, x, TENON_F32, nullptr);
    operand *mean = summed(b, wide, axes, true);
    operand *d = binary(b, TENON_FN_SUB, wide, mean);
    set_output(b, 1, mean);
    set_output(b, 2, inverse_deviation(b, summed(b, binary(b, TENON_FN_MUL, d, d), axes, true)));
  }
  operand *scale = as_vector(b, input(b, 1), x, axis);
  operand *bias = as_vector(b, input(b, 2), x, axis);
  return normalized(b, x, axis, real_attribute(b, "epsilon", 1e-5), scale, bias);
}

static operand *check_channels(builder *b, operand *x) {
  EXPECT(b, x->type.rank >= 2 && is_real(x), "%s has no channels of reals",
         print_type(&x->type).text);
  for (int64_t i = 1; i < b->node->input_count; i++) {
    const tenon_type *type = &input(b, i)->type;
    EXPECT(b, type->rank == 1 && type->shape[0] == x->type.shape[1],
           "input %" PRId64 " is %s, but x has %" PRId64 " channels", i, print_type(type).text,
           x->type.shape[1]);
  }
  return x;
}

// x * scale + shift along an axis, rounded to the type of x.
static operand *affine(builder *b, operand *x, int32_t axis, operand *scale, operand *shift) {
  const tenon_type type = x->type;
  x = converted(b, x, scale->type.dtype, nullptr);
  x = binary(b, TENON_FN_MUL, x, along(b, scale, axis, type.rank));
  if (shift != nullptr) x = binary(b, TENON_FN_ADD, x, along(b, shift, axis, type.rank));
  return converted(b, x, type.dtype, nullptr);
}

// Weights are large, and the interpreter's broadcast is written to be read.
static operand *scaled_weights(builder *b, operand *w, int32_t axis, operand *scale) {
  if (w->type.dtype != TENON_F32) return affine(b, w, axis, scale, nullptr);
  void *data = nullptr;
  operand *made = blank(b, &w->type, &data);
  const int64_t run = span(&w->type, axis + 1, w->type.rank);
  for (int64_t first = 0; data != nullptr && first < w->elements; first += run) {
    const float factor = ((const float *)scale->data)[first / run % scale->elements];
    for (int64_t i = first; i < first + run; i++)
      ((float *)data)[i] = ((const float *)w->data)[i] * factor;
  }
  return made;
}

// Returns nullptr unless x is a product whose columns are its channels, with no clamp.
static operand *fold_into_product(builder *b, const operand *x, operand *scale, operand *shift) {
  if (!is_open_product(x) || !scale->is_constant || !shift->is_constant) return nullptr;
  origin product = *x->origin;
  const bool is_conv = strcmp(product.op, "conv2d") == 0;
  const double *ends = clamp_of(&product);
  if (ends == nullptr || ends[0] != -INFINITY || ends[1] != INFINITY ||
      (!is_conv && x->type.rank != 2))
    return nullptr;
  operand **w = &product.inputs[TENON_INPUT_W];
  operand **bias = &product.inputs[TENON_INPUT_BIAS];
  if ((*w)->type.shape[is_conv ? 0 : 1] != scale->elements) return nullptr;
  *w = scaled_weights(b, *w, is_conv ? 0 : 1, scale);
  *bias = *bias != nullptr ? affine(b, *bias, 0, scale, shift)
                           : converted(b, shift, x->type.dtype, nullptr);
  return with_origin(b, viewed_like(b, run_product(b, &product, nullptr), x), &product);
}

static operand *import_batch_norm(builder *b, operand *x) {
  x = check_channels(b, x);
  if (b->status != TENON_OK) return x;
  const tenon_dtype wide = x->type.dtype == TENON_F64 ? TENON_F64 : TENON_F32;
  operand *given[4];
  for (int32_t i = 0; i < 4; i++) given[i] = converted(b, input(b, i + 1), wide, nullptr);
  operand *scale = binary(b, TENON_FN_MUL, given[0], inverse_deviation(b, given[3]));
  operand *shift = binary(b, TENON_FN_SUB, given[1], binary(b, TENON_FN_MUL, given[2], scale));
  operand *folded = fold_into_product(b, x, scale, shift);
  return folded != nullptr ? folded : affine(b, x, 1, scale, shift);
}

static operand *import_instance_norm(builder *b, operand *x) {
  x = check_channels(b, x);
  if (b->status != TENON_OK) return x;
  x = normalized(b, x, 2, real_attribute(b, "epsilon", 1e-5), nullptr, nullptr);
  return b->status == TENON_OK ? affine(b, x, 1, input(b, 1), input(b, 2)) : x;
}

const importer normalization_importers[] = {
    {"BatchNormalization", 9, "xxxxx", import_batch_norm, 0,
     "epsilon:f momentum:f training_mode:i=0"},
    {"InstanceNormalization", 6, "xxx", import_instance_norm, 0, "epsilon:f"},
    {"LayerNormalization", 17, "xx|x", import_layer_norm, 0, "axis:i epsilon:f stash_type:i=1", 2},
    {"LogSoftmax", 1, "x", import_softmax, true, "axis:i"},
    {"Softmax", 1, "x", import_softmax, false, "axis:i"},
    {nullptr},
};
