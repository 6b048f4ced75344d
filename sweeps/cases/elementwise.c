// add, clamp and elementwise.
#include "check/problem.h"

typedef struct elementwise_params {
  tenon_list shape;
  int64_t broadcast;                          // the leading axes that b lacks
  tenon_list a_ones, b_ones, condition_ones;  // the axes along which an input has size 1
} elementwise_params;

static const elementwise_params defaults = {.broadcast = 0};

static tenon_status add_operand(const sweep_case *described, int32_t index, input_role role,
                                problem *out) {
  const elementwise_params *p = (const elementwise_params *)&described->params;
  const tenon_list *ones =
      (const tenon_list *[]){&p->a_ones, &p->b_ones, &p->condition_ones}[index];
  const char *name = described->op->inputs[index];
  tenon_list shape = p->shape;
  for (int32_t i = 0; i < ones->count; i++) {
    ENSURE(ones->values[i] >= 0 && ones->values[i] < shape.count,
           "%s_ones has an axis that the shape lacks", name);
    shape.values[ones->values[i]] = 1;
  }
  ENSURE(p->broadcast >= 0 && p->broadcast <= shape.count, "broadcast is not from 0 to the rank");
  tenon_type type = {.dtype = index == 2 ? TENON_BOOL : described->dtype};
  for (int64_t axis = index == 1 ? p->broadcast : 0; axis < shape.count; axis++)
    type.shape[type.rank++] = shape.values[axis];
  return problem_add(out, name, &type, index == 2 ? ROLE_MADE : role, false);
}

static tenon_status describe_add(const sweep_case *described, problem *out) {
  out->judge = JUDGE_SUM;
  out->terms = 1;
  offer_pass(described, out);
  TENON_TRY(add_operand(described, 0, ROLE_FACTOR, out));
  return add_operand(described, 1, ROLE_FACTOR, out);
}

static tenon_status describe_clamp(const sweep_case *described, problem *out) {
  offer_pass(described, out);
  return add_operand(described, 0, ROLE_VALUE, out);
}

// In units of 2^-24; docs/checking.md derives them. The other functions are exact.
static const double units[TENON_FN_COUNT] = {
    [TENON_FN_RECIPROCAL] = 5,   [TENON_FN_DIV] = 5,        [TENON_FN_SQRT] = 6,
    [TENON_FN_EXP] = 6,          [TENON_FN_LOG] = 6,        [TENON_FN_SIN] = 8,
    [TENON_FN_COS] = 8,          [TENON_FN_ASIN] = 8,       [TENON_FN_ACOS] = 8,
    [TENON_FN_SINH] = 8,         [TENON_FN_COSH] = 8,       [TENON_FN_ASINH] = 8,
    [TENON_FN_ACOSH] = 8,        [TENON_FN_TAN] = 10,       [TENON_FN_ATAN] = 10,
    [TENON_FN_TANH] = 10,        [TENON_FN_ATANH] = 10,     [TENON_FN_ERF] = 32,
    [TENON_FN_POW] = 32,         [TENON_FN_SIGMOID] = 12,   [TENON_FN_SILU] = 13,
    [TENON_FN_GELU] = 20,        [TENON_FN_GELU_TANH] = 13, [TENON_FN_SOFTPLUS] = 11,
    [TENON_FN_SOFTSIGN] = 6,     [TENON_FN_LEAKY_RELU] = 1, [TENON_FN_ELU] = 8,
    [TENON_FN_HARD_SIGMOID] = 2, [TENON_FN_HARD_SWISH] = 4, [TENON_FN_MOD] = 1};

static tenon_status describe_function(const sweep_case *described, problem *out) {
  const tenon_fn fn = ((const tenon_elementwise_attrs *)&described->attrs)->fn;
  out->judge = units[fn] > 0 ? JUDGE_SUM : JUDGE_BITS;
  out->never_exact = true;
  offer_pass(described, out);
  for (int32_t i = 0; i < tenon_fn_operands(fn); i++)
    TENON_TRY(add_operand(described, i, ROLE_VALUE, out));
  return TENON_OK;
}

static tenon_status fill_condition(const sweep_case *filled, problem *out) {
  const problem_input *last = &out->inputs[out->input_count - 1];
  for (int64_t i = 0; last->role == ROLE_MADE && !last->is_pinned && i < last->tensor.elements; i++)
    ((uint8_t *)last->storage)[i] = (uint8_t)random_below(out, 2);
  return TENON_OK;
}

static void bound_function(const problem *drawn, double *values) {
  const tenon_elementwise_attrs *attrs = (const tenon_elementwise_attrs *)&drawn->attrs;
  const tenon_fn fn = attrs->fn;
  const bool may_flush = fn == TENON_FN_SIGMOID || fn == TENON_FN_SILU ||
                         fn == TENON_FN_GELU_TANH || fn == TENON_FN_SOFTPLUS;
  for (int64_t i = 0; i < drawn->outputs[0].elements; i++) {
    const double a = tenon_fn_operands(fn) == 1 ? input_value(drawn, 0, i) : 0;
    double size = fn == TENON_FN_GELU ? fabs(a) : fabs(values[i]);
    if (fn == TENON_FN_HARD_SIGMOID)
      size = fmin(fabs(attrs->alpha * a), 1 + fabs(attrs->beta)) + fabs(attrs->beta);
    const double argument = fn == TENON_FN_GELU_TANH ? fmax(-a * (1.6 + 0.072 * a * a), 1) : 0;
    const double flushed =
        may_flush ? 0x1p-125 * (fn == TENON_FN_SILU || fn == TENON_FN_GELU_TANH ? fabs(a) : 1) : 0;
    values[i] = (units[fn] + 5 * argument) * (size * 0x1p-24 + 0x1p-150) + flushed;
  }
}

static const tenon_field fields[] = {TENON_LIST_FIELD(elementwise_params, shape),
                                     TENON_INT_FIELD(elementwise_params, broadcast, 1, 0),
                                     TENON_LIST_FIELD(elementwise_params, a_ones),
                                     TENON_LIST_FIELD(elementwise_params, b_ones),
                                     TENON_LIST_FIELD(elementwise_params, condition_ones)};

#define FIRST_FIELDS(count) \
  .fields = fields, .field_count = (count), .defaults = &defaults, .params_size = sizeof defaults

const case_builder add_cases = {"add", FIRST_FIELDS(4), .required = TENON_NAMES("shape"),
                                .describe = describe_add};
const case_builder clamp_cases = {"clamp", FIRST_FIELDS(1), .required = TENON_NAMES("shape"),
                                  .describe = describe_clamp};
const case_builder elementwise_cases = {"elementwise",
                                        PARAMS(fields, defaults),
                                        .required = TENON_NAMES("shape", "fn"),
                                        .describe = describe_function,
                                        .fill = fill_condition,
                                        .bounds = bound_function};
