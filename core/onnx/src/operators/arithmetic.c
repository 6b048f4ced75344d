// Elementwise operators and casts.
#include <string.h>

#include "importers.h"

tenon_list broadcast_shapes(builder *b, tenon_list first, tenon_list second) {
  tenon_list both = first.count >= second.count ? first : second;
  const tenon_list *shorter = first.count >= second.count ? &second : &first;
  for (int32_t i = 0; i < shorter->count; i++) {
    int64_t *size = &both.values[both.count - shorter->count + i];
    if (*size == 1) *size = shorter->values[i];
    if (shorter->values[i] == 1 || shorter->values[i] == *size) continue;
    (void)fail(b, TENON_INVALID, "the sizes %" PRId64 " and %" PRId64 " do not broadcast", *size,
               shorter->values[i]);
  }
  return both;
}

operand *along(builder *b, operand *vector, int32_t axis, int32_t rank) {
  tenon_list shape = {rank - axis, {vector->elements, 1, 1, 1, 1, 1, 1, 1}};
  return reshaped(b, vector, shape);
}

// Gives an operand for a node that works on `leader` as it is stored, or nullptr where that would
// need a broadcast of another kind. Staying in the stored shape lets the node fuse into a product.
static operand *beside(builder *b, operand *x, const operand *leader) {
  const tenon_type *stored = &tenon_value_tensor(leader->stored)->type;
  if (x->elements == leader->elements) return reshaped(b, x, shape_of(stored));
  if (x->elements == 1) return reshaped(b, x, (tenon_list){});
  int32_t last = x->type.rank - 1;
  while (last > 0 && leader->type.shape[last] == 1) last--;
  const bool is_row =
      x->type.shape[last] == x->elements && stored->shape[stored->rank - 1] == x->elements;
  return is_row ? reshaped(b, x, (tenon_list){1, {x->elements}}) : nullptr;
}

// The newest input that has the result's size decides the order of the axes.
static operand *broadcast(builder *b, tenon_node_options call, operand *const *given) {
  const int32_t count = call.input_count;
  tenon_list shape = {};
  for (int32_t i = 0; i < count; i++) shape = broadcast_shapes(b, shape, shape_of(&given[i]->type));
  const tenon_type type = with_shape(given[0]->type, shape);
  operand *inputs[3];
  operand *leader = nullptr;
  for (int32_t i = 0; i < count; i++) {
    operand *x = inputs[i] = with_rank(b, given[i], shape.count);
    if (!x->is_constant && same_shape(&x->type, &type) &&
        (leader == nullptr || x->age > leader->age))
      leader = x;
  }
  if (leader == nullptr) return apply(b, call, given, 0);
  const tenon_list order = stored_order(leader);
  const operand *model = transposed(b, leader, order);
  operand *flat[3];
  bool is_flat = true;
  for (int32_t i = 0; i < count; i++) {
    inputs[i] = transposed(b, inputs[i], order);
    if (b->status != TENON_OK) return &b->nothing;
    flat[i] = beside(b, inputs[i], model);
    is_flat &= flat[i] != nullptr;
  }
  return viewed_like(b, apply(b, call, is_flat ? flat : inputs, 0), leader);
}

static operand *function(builder *b, tenon_elementwise_attrs attrs, operand *x, operand *y,
                         operand *condition) {
  const origin source = {"elementwise", {x, y, condition}, .attrs.elementwise = attrs};
  const tenon_node_options call = CALL("elementwise", tenon_fn_operands(attrs.fn), attrs);
  return with_origin(b, broadcast(b, call, source.inputs), &source);
}

operand *unary(builder *b, tenon_fn fn, operand *x) {
  return function(b, (tenon_elementwise_attrs){fn, 1, 1}, x, nullptr, nullptr);
}

operand *binary(builder *b, tenon_fn fn, operand *x, operand *y) {
  return function(b, (tenon_elementwise_attrs){fn, 1, 1}, x, y, nullptr);
}

operand *with_number(builder *b, tenon_fn fn, operand *x, double number) {
  return binary(b, fn, x, scalar(b, x->type.dtype, number));
}

operand *chosen(builder *b, operand *condition, operand *x, operand *y) {
  return function(b, (tenon_elementwise_attrs){TENON_FN_WHERE, 1, 1}, x, y, condition);
}

// Compiling fuses a clamp into a product. It is noted here too, for a QuantizeLinear that follows.
operand *clamped(builder *b, operand *x, double low, double high) {
  operand *y =
      function(b, (tenon_elementwise_attrs){TENON_FN_CLAMP, low, high}, x, nullptr, nullptr);
  if (!is_open_product(x)) return y;
  origin product = *x->origin;
  double *ends = clamp_of(&product);
  if (ends == nullptr) return y;
  ends[0] = fmin(fmax(ends[0], low), high);
  ends[1] = fmin(fmax(ends[1], low), high);
  return with_origin(b, y, &product);
}

operand *converted(builder *b, operand *x, tenon_dtype dtype,
                   const tenon_quantization *quantization) {
  if (x->type.dtype == dtype) return x;
  const tenon_convert_attrs attrs = {dtype};
  tenon_node_options call = CALL("convert", 1, attrs);
  if (quantization != nullptr) call.quantization = *quantization;
  return broadcast(b, call, &x);
}

// ONNX cuts a fraction off, and drops an integer's high bits.
static operand *cast(builder *b, operand *x, tenon_dtype dtype) {
  const tenon_dtype from = x->type.dtype;
  if (from == dtype || from == TENON_BOOL || dtype == TENON_BOOL ||
      tenon_dtype_in(dtype, TENON_DTYPES_FLOAT))
    return converted(b, x, dtype, nullptr);
  if (is_real(x)) return converted(b, unary(b, TENON_FN_TRUNC, x), dtype, nullptr);
  if (tenon_dtype_size(dtype) > tenon_dtype_size(from)) return converted(b, x, dtype, nullptr);
  const double range = ldexp(1, 8 * tenon_dtype_size(dtype));
  const double half = dtype == TENON_U8 ? 0 : range / 2;
  x = with_number(b, TENON_FN_ADD, converted(b, x, TENON_I64, nullptr), half);
  x = with_number(b, TENON_FN_SUB, with_number(b, TENON_FN_MOD, x, range), half);
  return converted(b, x, dtype, nullptr);
}

static operand *import_cast(builder *b, operand *x) {
  tenon_dtype dtype = TENON_F32;
  EXPECT(b, find_dtype(int_attribute(b, "to", 0), &dtype), "it has no attribute 'to'");
  return cast(b, x, dtype);
}

static operand *import_cast_like(builder *b, operand *x) {
  return cast(b, x, input(b, 1)->type.dtype);
}

static tenon_fn own_fn(const builder *b) {
  return (tenon_fn)b->node->importer->form;
}

static operand *import_unary(builder *b, operand *x) {
  return unary(b, own_fn(b), x);
}

bool comes_from(const operand *x, const char *op) {
  return x != nullptr && x->origin != nullptr && strcmp(x->origin->op, op) == 0;
}

operand *argument(const operand *x, tenon_fn fn, int32_t index) {
  const bool matches = comes_from(x, "elementwise") && x->origin->attrs.elementwise.fn == fn;
  return matches ? x->origin->inputs[index] : nullptr;
}

// To within the rounding that an exporter leaves.
static bool is_about(builder *b, const operand *x, double number) {
  return x != nullptr && x->is_constant && x->elements == 1 && is_real(x) &&
         fabs(number_of(b, x) / number - 1) < (x->type.dtype == TENON_F64 ? 1e-15 : 1e-7);
}

// The other operand, where y is a function of two, and one of those is about `number`.
static operand *beside_number(builder *b, const operand *y, tenon_fn fn, double number) {
  operand *first = argument(y, fn, 0);
  operand *second = argument(y, fn, 1);
  operand *other = is_about(b, second, number) ? first : nullptr;
  if (fn != TENON_FN_DIV && is_about(b, first, number)) other = second;
  return other != nullptr && other->type.rank == y->type.rank ? other : nullptr;
}

// Exporters spell it out below opset 20, as the product of x, 1/2 and 1 + erf(x / sqrt(2)).
static operand *match_gelu(builder *b, operand *left, operand *right) {
  for (int32_t side = 0; side < 2; side++) {
    const operand *pair = side == 0 ? left : right;
    operand *factors[] = {argument(pair, TENON_FN_MUL, 0), argument(pair, TENON_FN_MUL, 1),
                          side == 0 ? right : left};
    for (int32_t i = 0; i < 3; i++) {
      const operand *scaled =
          argument(beside_number(b, factors[i], TENON_FN_ADD, 1), TENON_FN_ERF, 0);
      operand *x = beside_number(b, scaled, TENON_FN_DIV, M_SQRT2);
      if (x == nullptr) x = beside_number(b, scaled, TENON_FN_MUL, M_SQRT1_2);
      const bool is_next = factors[(i + 1) % 3] == x;
      const operand *half = factors[(i + (is_next ? 2 : 1)) % 3];
      if (x != nullptr && (is_next || factors[(i + 2) % 3] == x) && is_about(b, half, 0.5) &&
          half->type.rank <= x->type.rank && half->type.dtype == x->type.dtype)
        return unary(b, TENON_FN_GELU, x);
    }
  }
  return nullptr;
}

// Also for the operators that take any number of inputs.
static operand *import_binary(builder *b, operand *x) {
  for (int64_t i = 1; i < b->node->input_count; i++) {
    operand *whole = match_layer_norm(b, own_fn(b), x, input(b, i));
    if (whole == nullptr && own_fn(b) == TENON_FN_MUL) whole = match_gelu(b, x, input(b, i));
    x = whole != nullptr ? whole : binary(b, own_fn(b), x, input(b, i));
  }
  return x;
}

static operand *import_mean(builder *b, operand *x) {
  return with_number(b, TENON_FN_DIV, import_binary(b, x), (double)b->node->input_count);
}

static operand *import_mod(builder *b, operand *x) {
  return binary(b, int_attribute(b, "fmod", 0) != 0 ? TENON_FN_FMOD : TENON_FN_MOD, x, input(b, 1));
}

static operand *import_pow(builder *b, operand *x) {
  operand *power = input(b, 1);
  if (power->is_constant && power->elements == 1 && number_of(b, power) == 2) {
    x = with_rank(b, x, power->type.rank);
    return binary(b, TENON_FN_MUL, x, x);
  }
  tenon_dtype dtype = x->type.dtype;
  if (power->type.dtype != dtype && !is_real(x)) dtype = is_real(power) ? TENON_F64 : TENON_I64;
  if (power->type.dtype != dtype && tenon_dtype_in(dtype, TENON_DTYPES_HALF)) dtype = TENON_F32;
  return cast(b, binary(b, TENON_FN_POW, cast(b, x, dtype), cast(b, power, dtype)), x->type.dtype);
}

static operand *import_where(builder *b, operand *condition) {
  return chosen(b, condition, input(b, 1), input(b, 2));
}

static operand *import_relu(builder *b, operand *x) {
  return is_real(x) ? clamped(b, x, 0, INFINITY) : unary(b, TENON_FN_RELU, x);
}

static operand *import_clip(builder *b, operand *x) {
  operand *ends[] = {input(b, 1), input(b, 2)};
  double limits[] = {-INFINITY, INFINITY};
  bool is_fixed = is_real(x) && x->type.dtype != TENON_F64;
  for (int32_t i = 0; i < 2; i++) {
    if (ends[i] == nullptr) continue;
    ends[i] = reshaped(b, ends[i], (tenon_list){});
    is_fixed &= ends[i]->is_constant;
    if (is_fixed) limits[i] = number_of(b, ends[i]);
  }
  if (is_fixed && limits[0] <= limits[1]) return clamped(b, x, limits[0], limits[1]);
  if (ends[0] != nullptr) x = binary(b, TENON_FN_MAX, x, ends[0]);
  return ends[1] != nullptr ? binary(b, TENON_FN_MIN, x, ends[1]) : x;
}

// The activations that have an alpha, and perhaps a beta.
static operand *import_activation(builder *b, operand *x) {
  const tenon_fn fn = own_fn(b);
  const double alpha = fn == TENON_FN_LEAKY_RELU ? 0.01 : fn == TENON_FN_HARD_SIGMOID ? 0.2 : 1;
  const tenon_elementwise_attrs attrs = {
      fn, real_attribute(b, "alpha", alpha),
      real_attribute(b, "beta", fn == TENON_FN_HARD_SIGMOID ? 0.5 : 1)};
  return function(b, attrs, x, nullptr, nullptr);
}

static operand *import_selu(builder *b, operand *x) {
  const tenon_elementwise_attrs attrs = {TENON_FN_ELU, real_attribute(b, "alpha", 1.67326319),
                                         real_attribute(b, "gamma", 1.05070102)};
  return function(b, attrs, x, nullptr, nullptr);
}

static operand *import_gelu(builder *b, operand *x) {
  return unary(b, attribute_is(b, "approximate", "tanh") ? TENON_FN_GELU_TANH : TENON_FN_GELU, x);
}

static operand *import_mish(builder *b, operand *x) {
  return binary(b, TENON_FN_MUL, x, unary(b, TENON_FN_TANH, unary(b, TENON_FN_SOFTPLUS, x)));
}

static operand *import_is_inf(builder *b, operand *x) {
  const bool negative = int_attribute(b, "detect_negative", 1) != 0;
  const bool positive = int_attribute(b, "detect_positive", 1) != 0;
  if (negative && positive) return unary(b, TENON_FN_IS_INF, x);
  return with_number(b, TENON_FN_EQUAL, x, negative ? -INFINITY : positive ? INFINITY : NAN);
}

const importer arithmetic_importers[] = {
    {"Abs", 6, "x", import_unary, TENON_FN_ABS},
    {"Acos", 7, "x", import_unary, TENON_FN_ACOS},
    {"Acosh", 9, "x", import_unary, TENON_FN_ACOSH},
    {"Add", 7, "xx", import_binary, TENON_FN_ADD},
    {"And", 7, "xx", import_binary, TENON_FN_AND},
    {"Asin", 7, "x", import_unary, TENON_FN_ASIN},
    {"Asinh", 9, "x", import_unary, TENON_FN_ASINH},
    {"Atan", 7, "x", import_unary, TENON_FN_ATAN},
    {"Atanh", 9, "x", import_unary, TENON_FN_ATANH},
    {"Cast", 6, "x", import_cast, 0, "to:d saturate:i"},
    {"CastLike", 15, "xt", import_cast_like, 0, "saturate:i"},
    {"Ceil", 6, "x", import_unary, TENON_FN_CEIL},
    {"Clip", 11, "x|xx", import_clip},
    {"Cos", 7, "x", import_unary, TENON_FN_COS},
    {"Cosh", 9, "x", import_unary, TENON_FN_COSH},
    {"Div", 7, "xx", import_binary, TENON_FN_DIV},
    {"Elu", 6, "x", import_activation, TENON_FN_ELU, "alpha:f"},
    {"Equal", 7, "xx", import_binary, TENON_FN_EQUAL},
    {"Erf", 9, "x", import_unary, TENON_FN_ERF},
    {"Exp", 6, "x", import_unary, TENON_FN_EXP},
    {"Floor", 6, "x", import_unary, TENON_FN_FLOOR},
    {"Gelu", 20, "x", import_gelu, 0, "approximate:s=none|tanh"},
    {"Greater", 7, "xx", import_binary, TENON_FN_GREATER},
    {"GreaterOrEqual", 12, "xx", import_binary, TENON_FN_GREATER_EQUAL},
    {"HardSigmoid", 6, "x", import_activation, TENON_FN_HARD_SIGMOID, "alpha:f beta:f"},
    {"HardSwish", 14, "x", import_unary, TENON_FN_HARD_SWISH},
    {"IsInf", 10, "x", import_is_inf, 0, "detect_negative:i detect_positive:i"},
    {"IsNaN", 9, "x", import_unary, TENON_FN_IS_NAN},
    {"LeakyRelu", 6, "x", import_activation, TENON_FN_LEAKY_RELU, "alpha:f"},
    {"Less", 7, "xx", import_binary, TENON_FN_LESS},
    {"LessOrEqual", 12, "xx", import_binary, TENON_FN_LESS_EQUAL},
    {"Log", 6, "x", import_unary, TENON_FN_LOG},
    {"Max", 6, "x+", import_binary, TENON_FN_MAX},
    {"Mean", 6, "x+", import_mean, TENON_FN_ADD},
    {"Min", 6, "x+", import_binary, TENON_FN_MIN},
    {"Mish", 18, "x", import_mish},
    {"Mod", 10, "xx", import_mod, 0, "fmod:i"},
    {"Mul", 7, "xx", import_binary, TENON_FN_MUL},
    {"Neg", 6, "x", import_unary, TENON_FN_NEG},
    {"Not", 1, "x", import_unary, TENON_FN_NOT},
    {"Or", 7, "xx", import_binary, TENON_FN_OR},
    {"PRelu", 7, "xx", import_binary, TENON_FN_PRELU},
    {"Pow", 7, "xx", import_pow},
    {"Reciprocal", 6, "x", import_unary, TENON_FN_RECIPROCAL},
    {"Relu", 6, "x", import_relu},
    {"Round", 11, "x", import_unary, TENON_FN_ROUND},
    {"Selu", 6, "x", import_selu, 0, "alpha:f gamma:f"},
    {"Sigmoid", 6, "x", import_unary, TENON_FN_SIGMOID},
    {"Sign", 9, "x", import_unary, TENON_FN_SIGN},
    {"Sin", 7, "x", import_unary, TENON_FN_SIN},
    {"Sinh", 9, "x", import_unary, TENON_FN_SINH},
    {"Softplus", 1, "x", import_unary, TENON_FN_SOFTPLUS},
    {"Softsign", 1, "x", import_unary, TENON_FN_SOFTSIGN},
    {"Sqrt", 6, "x", import_unary, TENON_FN_SQRT},
    {"Sub", 7, "xx", import_binary, TENON_FN_SUB},
    {"Sum", 6, "x+", import_binary, TENON_FN_ADD},
    {"Tan", 7, "x", import_unary, TENON_FN_TAN},
    {"Tanh", 6, "x", import_unary, TENON_FN_TANH},
    {"Where", 9, "xxx", import_where},
    {"Xor", 7, "xx", import_binary, TENON_FN_XOR},
    {nullptr},
};
