// add, clamp, elementwise and chain.
#include "interp.h"

double clamp_value(double value, const double clamp[2], tenon_dtype dtype) {
  const double low = dtype == TENON_F64 ? clamp[0] : (float)clamp[0];
  const double high = dtype == TENON_F64 ? clamp[1] : (float)clamp[1];
  if (value < low) return low;
  return value > high ? high : value;
}

bool integers_are_raw(const tenon_node *node, int32_t operand) {
  return !tenon_dtype_in(node->inputs[0]->type.dtype,
                         TENON_DTYPES_FLOAT | TENON_DTYPES_QUANTIZED | TENON_DTYPE_BIT(TENON_BOOL));
}

int64_t read_integer(tenon_dtype dtype, const void *data, int64_t index) {
  if (dtype == TENON_I64) return ((const int64_t *)data)[index];
  if (dtype == TENON_I32) return ((const int32_t *)data)[index];
  const int64_t byte = ((const uint8_t *)data)[index];
  return dtype == TENON_I8 && byte > INT8_MAX ? byte - 256 : byte;
}

void write_integer(tenon_dtype dtype, void *data, int64_t index, int64_t value) {
  if (dtype == TENON_I64) {
    ((int64_t *)data)[index] = value;
  } else if (dtype == TENON_I32) {
    ((uint32_t *)data)[index] = (uint32_t)value;
  } else {
    ((uint8_t *)data)[index] = (uint8_t)value;
  }
}

int64_t broadcast_source(const tenon_tensor *x, const tenon_tensor *y, int64_t element) {
  if (x->elements == y->elements) return element;
  int64_t source = 0;
  for (int64_t back = 1, stride = 1; stride < x->elements; back++) {
    const int64_t size = y->type.shape[y->type.rank - back];
    if (x->type.shape[x->type.rank - back] == size) {
      source += element % size * stride;
      stride *= size;
    }
    element /= size;
  }
  return source;
}

static double sigmoid(double x) {
  return 1 / (1 + exp(-x));
}

static double hold_to_unit(double x) {
  return clamp_value(x, (const double[]){0, 1}, TENON_F64);
}

static double floored_remainder(double a, double b) {
  const double rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static double apply_real(const tenon_link *link, double a, double b, double condition) {
  switch (link->fn) {
    case TENON_FN_ABS: return fabs(a);
    case TENON_FN_NEG: return -a;
    case TENON_FN_SIGN: return isnan(a) ? a : (a > 0) - (a < 0);
    case TENON_FN_RELU: return a < 0 ? 0 : a;
    case TENON_FN_CLAMP:
      return clamp_value(a, (const double[]){link->alpha, link->beta}, TENON_F64);
    case TENON_FN_FLOOR: return floor(a);
    case TENON_FN_CEIL: return ceil(a);
    case TENON_FN_ROUND: return nearbyint(a);
    case TENON_FN_TRUNC: return trunc(a);
    case TENON_FN_RECIPROCAL: return 1 / a;
    case TENON_FN_SQRT: return sqrt(a);
    case TENON_FN_EXP: return exp(a);
    case TENON_FN_LOG: return log(a);
    case TENON_FN_SIN: return sin(a);
    case TENON_FN_COS: return cos(a);
    case TENON_FN_TAN: return tan(a);
    case TENON_FN_ASIN: return asin(a);
    case TENON_FN_ACOS: return acos(a);
    case TENON_FN_ATAN: return atan(a);
    case TENON_FN_SINH: return sinh(a);
    case TENON_FN_COSH: return cosh(a);
    case TENON_FN_TANH: return tanh(a);
    case TENON_FN_ASINH: return asinh(a);
    case TENON_FN_ACOSH: return acosh(a);
    case TENON_FN_ATANH: return atanh(a);
    case TENON_FN_ERF: return erf(a);
    case TENON_FN_SIGMOID: return sigmoid(a);
    case TENON_FN_SILU: return a * sigmoid(a);
    case TENON_FN_GELU: return a * (erfc(-a * M_SQRT1_2) / 2);
    case TENON_FN_GELU_TANH: return a * sigmoid(2 * sqrt(M_2_PI) * (a + 0.044715 * a * a * a));
    case TENON_FN_SOFTPLUS: return fmax(a, 0) + log1p(exp(-fabs(a)));
    case TENON_FN_SOFTSIGN: return a / (1 + fabs(a));
    case TENON_FN_LEAKY_RELU: return a < 0 ? link->alpha * a : a;
    case TENON_FN_ELU: return link->beta * (a < 0 ? link->alpha * expm1(a) : a);
    case TENON_FN_HARD_SIGMOID: return hold_to_unit(link->alpha * a + link->beta);
    case TENON_FN_HARD_SWISH: return a * hold_to_unit((a + 3) / 6);
    case TENON_FN_IS_NAN: return isnan(a) != 0;
    case TENON_FN_IS_INF: return isinf(a) != 0;
    case TENON_FN_NOT: return a == 0;
    case TENON_FN_ADD: return a + b;
    case TENON_FN_SUB: return a - b;
    case TENON_FN_MUL: return a * b;
    case TENON_FN_DIV: return a / b;
    case TENON_FN_POW: return pow(a, b);
    case TENON_FN_MIN: return b < a || isnan(b) ? b : a;
    case TENON_FN_MAX: return b > a || isnan(b) ? b : a;
    case TENON_FN_MOD: return floored_remainder(a, b);
    case TENON_FN_FMOD: return fmod(a, b);
    case TENON_FN_PRELU: return a < 0 ? a * b : a;
    case TENON_FN_EQUAL: return a == b;
    case TENON_FN_LESS: return a < b;
    case TENON_FN_LESS_EQUAL: return a <= b;
    case TENON_FN_GREATER: return a > b;
    case TENON_FN_GREATER_EQUAL: return a >= b;
    case TENON_FN_AND: return a != 0 && b != 0;
    case TENON_FN_OR: return a != 0 || b != 0;
    case TENON_FN_XOR: return (a != 0) != (b != 0);
    default: return condition != 0 ? a : b;
  }
}

__extension__ typedef __int128 wide_integer;

static wide_integer power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  for (int32_t bit = 63; bit >= 0; bit--)
    result *= result * (((uint64_t)exponent >> bit & 1) != 0 ? (uint64_t)base : 1);
  return result;
}

// Nothing overflows in 128 bits.
static wide_integer apply_integer(tenon_fn fn, wide_integer a, wide_integer b, bool condition) {
  switch (fn) {
    case TENON_FN_ABS: return a < 0 ? -a : a;
    case TENON_FN_NEG: return -a;
    case TENON_FN_SIGN: return (a > 0) - (a < 0);
    case TENON_FN_RELU: return a < 0 ? 0 : a;
    case TENON_FN_ADD: return a + b;
    case TENON_FN_SUB: return a - b;
    case TENON_FN_MUL: return a * b;
    case TENON_FN_DIV: return b != 0 ? a / b : 0;
    case TENON_FN_POW: return power((int64_t)a, (int64_t)b);
    case TENON_FN_MIN: return b < a ? b : a;
    case TENON_FN_MAX: return b > a ? b : a;
    case TENON_FN_MOD: return b != 0 ? (a % b + b) % b : 0;
    case TENON_FN_FMOD: return b != 0 ? a % b : 0;
    case TENON_FN_PRELU: return a < 0 ? a * b : a;
    case TENON_FN_EQUAL: return a == b;
    case TENON_FN_LESS: return a < b;
    case TENON_FN_LESS_EQUAL: return a <= b;
    case TENON_FN_GREATER: return a > b;
    case TENON_FN_GREATER_EQUAL: return a >= b;
    default: return condition ? a : b;
  }
}

static void run_integers(const operands *values, tenon_fn fn) {
  const tenon_tensor *y = values->node->outputs[0];
  for (int64_t i = 0; i < y->elements; i++) {
    int64_t given[3] = {};
    for (int32_t input = 0; input < tenon_fn_operands(fn); input++) {
      const tenon_tensor *x = values->node->inputs[input];
      given[input] =
          read_integer(x->type.dtype, values->call->inputs[input].data, broadcast_source(x, y, i));
    }
    write_integer(y->type.dtype, values->call->outputs[0].data, i,
                  (int64_t)apply_integer(fn, given[0], given[1], given[2] != 0));
  }
}

tenon_status interp_elementwise(const operands *values) {
  const tenon_node *node = values->node;
  const tenon_tensor *y = node->outputs[0];
  tenon_chain_attrs chain = tenon_chain_of(node->op, node->attrs);
  if (integers_are_raw(node, 0)) {
    run_integers(values, chain.links[0].fn);
    return TENON_OK;
  }
  for (int32_t i = 0; i < chain.count && y->type.dtype != TENON_F64; i++) {
    chain.links[i].alpha = (float)chain.links[i].alpha;
    chain.links[i].beta = (float)chain.links[i].beta;
  }
  double slots[TENON_CHAIN_INPUTS + TENON_CHAIN_LINKS] = {};
  for (int64_t i = 0; i < y->elements; i++) {
    for (int32_t input = 0; input < node->input_count && node->inputs[input] != nullptr; input++) {
      const tenon_tensor *x = node->inputs[input];
      slots[input] = values->inputs[input][broadcast_source(x, y, i)];
      if (tenon_dtype_in(x->type.dtype, TENON_DTYPES_QUANTIZED))
        slots[input] = (float)slots[input] * x->type.quantization.scale;
    }
    for (int32_t at = 0; at < chain.count; at++) {
      const tenon_link *link = &chain.links[at];
      double given[3] = {};
      for (int32_t j = 0; j < tenon_fn_operands(link->fn); j++) given[j] = slots[link->operands[j]];
      // A chain keeps f32 between its links, where a later one may round or compare.
      const double value = apply_real(link, given[0], given[1], given[2]);
      slots[TENON_CHAIN_INPUTS + at] = at + 1 < chain.count ? (float)value : value;
    }
    const double last = slots[TENON_CHAIN_INPUTS + chain.count - 1];
    const tenon_scaling *scaling = &node->scaling;
    values->outputs[0][i] =
        scaling->count > 0 ? rescale(scaling, (float)last, scaling->multipliers[0]) : last;
  }
  return TENON_OK;
}
