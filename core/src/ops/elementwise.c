// add, clamp, elementwise and chain.
#include "ops/op.h"

enum {
  NUMBERS = REAL_DTYPES | TENON_DTYPE_BIT(TENON_I8) | TENON_DTYPE_BIT(TENON_U8) |
            TENON_DTYPE_BIT(TENON_I32) | TENON_DTYPE_BIT(TENON_I64),
  BOOLS = TENON_DTYPE_BIT(TENON_BOOL),
  CODES = TENON_DTYPE_BIT(TENON_QS8) | TENON_DTYPE_BIT(TENON_QU8),
};

static const char *const functions[TENON_FN_COUNT + 1] = {
    "abs",        "neg",       "sign",       "relu",     "clamp",         "floor",   "ceil",
    "round",      "trunc",     "reciprocal", "sqrt",     "exp",           "log",     "sin",
    "cos",        "tan",       "asin",       "acos",     "atan",          "sinh",    "cosh",
    "tanh",       "asinh",     "acosh",      "atanh",    "erf",           "sigmoid", "silu",
    "gelu",       "gelu_tanh", "softplus",   "softsign", "leaky_relu",    "elu",     "hard_sigmoid",
    "hard_swish", "is_nan",    "is_inf",     "not",      "add",           "sub",     "mul",
    "div",        "pow",       "min",        "max",      "mod",           "fmod",    "prelu",
    "equal",      "less",      "less_equal", "greater",  "greater_equal", "and",     "or",
    "xor",        "where",     nullptr};

static bool is_logic(tenon_fn fn) {
  return fn == TENON_FN_NOT || (fn >= TENON_FN_AND && fn <= TENON_FN_XOR);
}

static uint32_t dtypes_of(tenon_fn fn) {
  if (is_logic(fn)) return BOOLS;
  if (fn == TENON_FN_EQUAL || fn == TENON_FN_WHERE) return NUMBERS | BOOLS;
  return fn <= TENON_FN_RELU || fn >= TENON_FN_ADD ? NUMBERS : REAL_DTYPES;
}

// Checks one function's operands, and gives the type of its result.
static tenon_status infer_link(const tenon_link *link, const tenon_tensor *const operands[3],
                               tenon_type *y) {
  static const char *const names[] = {"a", "b", "condition"};
  const tenon_fn fn = link->fn;
  *y = operands[0]->type;
  const uint32_t dtypes[] = {dtypes_of(fn), TENON_DTYPE_BIT(y->dtype), BOOLS};
  for (int32_t i = 0; i < tenon_fn_operands(fn); i++) {
    TENON_TRY(check_dtype(names[i], operands[i], dtypes[i]));
    const tenon_type before = *y;
    REQUIRE(broadcast_with(y, &operands[i]->type), "%s is %s, which does not broadcast with %s",
            names[i], print_type(&operands[i]->type).text, print_type(&before).text);
  }
  if (fn == TENON_FN_IS_NAN || fn == TENON_FN_IS_INF ||
      (fn >= TENON_FN_EQUAL && fn <= TENON_FN_GREATER_EQUAL))
    y->dtype = TENON_BOOL;
  return fn == TENON_FN_CLAMP ? check_clamp((const double[]){link->alpha, link->beta}) : TENON_OK;
}

static tenon_status infer_function(const tenon_node *checked, inference *result) {
  const tenon_link link = tenon_chain_of(checked->op, checked->attrs).links[0];
  const int32_t count = tenon_fn_operands(link.fn);
  for (int32_t i = 0; i < checked->input_count; i++) {
    REQUIRE((checked->inputs[i] != nullptr) == (i < count), "%s takes %d input%s",
            functions[link.fn], count, count == 1 ? "" : "s");
  }
  const tenon_tensor *operands[3];
  for (int32_t i = 0; i < 3; i++) operands[i] = checked->inputs[i < count ? i : 0];
  return infer_link(&link, operands, &result->types[0]);
}

const op_descriptor op_add = {
    .info = {.name = "add",
             .summary = "a + b, broadcast",
             .inputs = TENON_NAMES("a", "b"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 2},
    .narrow_dtypes = TENON_DTYPES_HALF,
    .infer = infer_function,
};

static const tenon_elementwise_attrs defaults = TENON_ELEMENTWISE_DEFAULTS;
static const tenon_field fields[] = {TENON_WORD_FIELD(tenon_elementwise_attrs, fn, functions),
                                     TENON_REAL_FIELD(tenon_elementwise_attrs, alpha, 1),
                                     TENON_REAL_FIELD(tenon_elementwise_attrs, beta, 1)};

const op_descriptor op_elementwise = {
    .info = {.name = "elementwise",
             .summary = "a function of one, two or three tensors, broadcast",
             .inputs = TENON_NAMES("a", "b", "condition"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 1,
             ATTRS(fields, defaults)},
    .narrow_dtypes = TENON_DTYPES_HALF,
    .infer = infer_function,
};

static const tenon_chain_attrs no_links = {};

static tenon_status infer_chain(const tenon_node *chain, inference *result) {
  const tenon_chain_attrs *attrs = chain->attrs;
  REQUIRE(chain->input_count <= TENON_CHAIN_INPUTS && attrs->count >= 1 &&
              attrs->count <= TENON_CHAIN_LINKS,
          "it may have 1 to %d inputs and 1 to %d links", TENON_CHAIN_INPUTS, TENON_CHAIN_LINKS);
  tenon_tensor values[TENON_CHAIN_INPUTS + TENON_CHAIN_LINKS] = {{.elements = 0}};
  uint32_t known = 0;
  uint32_t used = 0;
  for (int32_t i = 0; i < chain->input_count; i++) {
    TENON_TRY(check_dtype("an input", chain->inputs[i],
                          (REAL_DTYPES & ~TENON_DTYPE_BIT(TENON_F64)) | BOOLS | CODES));
    values[i] = *chain->inputs[i];
    if (tenon_dtype_in(values[i].type.dtype, CODES)) values[i].type.dtype = TENON_F32;
    known |= 1U << i;
  }
  int32_t slot = TENON_CHAIN_INPUTS;
  for (const tenon_link *link = attrs->links; link < attrs->links + attrs->count; link++) {
    REQUIRE((uint32_t)link->fn < TENON_FN_COUNT, "there is no function %d", (int)link->fn);
    const tenon_tensor *operands[3] = {values, values, values};
    for (int32_t i = 0; i < tenon_fn_operands(link->fn); i++) {
      const int32_t from = link->operands[i];
      REQUIRE(from >= 0 && from < slot && (known >> from & 1) != 0,
              "operand %d is no input and no earlier link", from);
      operands[i] = &values[from];
      used |= 1U << from;
    }
    TENON_TRY(infer_link(link, operands, &values[slot].type));
    known |= 1U << slot++;
  }
  REQUIRE((used | 1U << (slot - 1)) == known, "an input or a link is not used");
  tenon_type *y = &result->types[0];
  *y = values[slot - 1].type;
  y->quantization = result->quantization;
  if (attrs->quantized_to == 0) return TENON_OK;
  REQUIRE(y->dtype == TENON_F32 &&
              (attrs->quantized_to == TENON_QS8 || attrs->quantized_to == TENON_QU8),
          "only an f32 result can be quantized, and only to qs8 or qu8");
  y->dtype = attrs->quantized_to;
  return TENON_OK;
}

static uint64_t chain_features(const tenon_node *chain) {
  bool has_codes = tenon_dtype_in(chain->outputs[0]->type.dtype, CODES);
  for (int32_t i = 0; i < chain->input_count; i++)
    has_codes |= tenon_dtype_in(chain->inputs[i]->type.dtype, CODES);
  return has_codes ? TENON_FEATURE_QUANTIZED : 0;
}

static tenon_status scale_chain(const tenon_node *chain, region *owner,
                                tenon_scaling *out_scaling) {
  const tenon_type *y = &chain->outputs[0]->type;
  if (!tenon_dtype_in(y->dtype, CODES)) return TENON_OK;
  float *multiplier = nullptr;
  TENON_TRY(start_scaling(y, 1, owner, out_scaling, &multiplier));
  *multiplier = scale_ratio(&(tenon_type){TENON_F32}, y, 0);
  return TENON_OK;
}

static double chain_operations(const tenon_node *chain) {
  return (double)chain->outputs[0]->elements * ((const tenon_chain_attrs *)chain->attrs)->count;
}

const op_descriptor op_chain = {
    .info = {.name = "chain",
             .summary = "several elementwise functions in one pass",
             .inputs = TENON_NAMES("x"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 1,
             .variadic = true,
             .defaults = &no_links,
             .attrs_size = sizeof no_links},
    .infer = infer_chain,
    .features = chain_features,
    .scale = scale_chain,
    .operations = chain_operations,
};

static const tenon_clamp_attrs clamp_defaults = TENON_CLAMP_DEFAULTS;
static const tenon_field clamp_fields[] = {TENON_REAL_FIELD(tenon_clamp_attrs, clamp, 2)};

static tenon_status infer_clamp(const tenon_node *clamp, inference *result) {
  const tenon_clamp_attrs *attrs = clamp->attrs;
  TENON_TRY(check_dtype("x", clamp->inputs[0], REAL_DTYPES));
  result->types[0] = clamp->inputs[0]->type;
  return check_clamp(attrs->clamp);
}

const op_descriptor op_clamp = {
    .info = {.name = "clamp",
             .summary = "each element held to a range",
             .inputs = TENON_NAMES("x"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 1,
             ATTRS(clamp_fields, clamp_defaults)},
    .narrow_dtypes = TENON_DTYPES_HALF,
    .infer = infer_clamp,
};
