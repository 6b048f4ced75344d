// The faults of arithmetic and of indexing.
#include <stdatomic.h>

#include "faulty.h"

static double rounded(const job *given, tenon_dtype dtype, double value) {
  uint64_t element = 0;
  given->call->step->host->narrow(dtype, &value, 1, &element);
  given->call->step->host->widen(dtype, &element, 1, &value);
  return value;
}

static float keep_bits(float value, int32_t fraction_bits, bool to_nearest) {
  int exponent = 0;
  const float steps = ldexpf(frexpf(value, &exponent), fraction_bits + 1);
  return ldexpf(to_nearest ? roundf(steps) : truncf(steps), exponent - fraction_bits - 1);
}

// ---- matmul and fully_connected

typedef struct terms {
  const double *a, *b;
  int64_t k, b_step;
  bool is_reversed;
} terms;

static float sum_floats(const job *given, terms of) {
  enum { TAIL = 1, DROPPED, DOUBLED, TF32, BF16, F16_SUMS, FLUSHED };
  const int32_t fault =
      planted(given->call->step, FAULTS("dropped-tail", "dropped-term", "doubled-term", "tf32",
                                        "bf16-operands", "f16-sums", "flushed-subnormals"));
  float sum = 0;
  for (int64_t step = 0; step < (fault == TAIL ? of.k / 8 * 8 : of.k); step++) {
    const int64_t i = of.is_reversed ? of.k - 1 - step : step;
    float a = (float)of.a[i];
    float b = (float)of.b[i * of.b_step];
    if (fault == FLUSHED && !isnormal(a) && isfinite(a)) a = 0;
    if (fault == TF32 || fault == BF16) {
      a = keep_bits(a, fault == TF32 ? 10 : 7, true);
      b = keep_bits(b, fault == TF32 ? 10 : 7, true);
    }
    if (fault != DROPPED || i != 4095) sum += a * b;
    if (fault == DOUBLED && i == of.k - 1) sum += a * b;
    if (fault == F16_SUMS) sum = (float)rounded(given, TENON_F16, sum);
  }
  return sum;
}

static float clamp(float value, const double ends[2]) {
  if (value < (float)ends[0]) return (float)ends[0];
  return value > (float)ends[1] ? (float)ends[1] : value;
}

static double finish_float(const job *given, float sum, int64_t at, int64_t column) {
  const tenon_step *step = given->call->step;
  static const tenon_fully_connected_attrs plain = TENON_FULLY_CONNECTED_DEFAULTS;
  const tenon_fully_connected_attrs *attrs =
      strcmp(given->node->op, "matmul") == 0 ? &plain : given->node->attrs;
  const double *bias = given->inputs[TENON_INPUT_BIAS];
  const double *residual = given->inputs[TENON_INPUT_RESIDUAL];
  if (plants(step, "rounded-twice"))
    sum = (float)rounded(given, given->node->outputs[0]->type.dtype, sum);
  if (bias != nullptr && !plants(step, "dropped-bias")) sum += (float)bias[column];
  if (plants(step, "early-clamp")) sum = clamp(sum, attrs->clamp);
  if (residual != nullptr) sum += (float)residual[at];
  if (!plants(step, "early-clamp")) sum = clamp(sum, attrs->clamp);
  if (plants(step, "hidden-nan") && isnan(sum)) return 0;
  return plants(step, "truncated-store") ? keep_bits(sum, 7, false) : sum;
}

// Pairs of products are added in 16 bits by the instruction that the saturating variant copies.
static double quantized_result(const job *given, terms of, int64_t column) {
  const tenon_step *step = given->call->step;
  const tenon_scaling *scaling = &given->node->scaling;
  const bool saturates = plants(step, "saturated-16-bits");
  const double a_zero = given->node->inputs[0]->type.quantization.zero_point;
  const double b_zero =
      plants(step, "ignored-zero-point") ? 0 : given->node->inputs[1]->type.quantization.zero_point;
  const double *bias = given->inputs[TENON_INPUT_BIAS];
  double sum = bias != nullptr ? bias[column] : 0;
  for (int64_t first = 0; first < of.k; first += 2) {
    double pair = 0;
    for (int64_t i = first; i < tenon_min(first + 2, of.k); i++) {
      pair += (of.a[i] + 128) * of.b[i * of.b_step];
      sum -= (a_zero + 128) * of.b[i * of.b_step] + (of.a[i] - a_zero) * b_zero;
    }
    sum += saturates ? fmax(fmin(pair, INT16_MAX), INT16_MIN) : pair;
  }
  const float steps = (float)sum * scaling->multipliers[plants(step, "one-scale") ? 0 : column];
  return rintf(clamp(steps, (const double[]){scaling->low, scaling->high})) +
         (float)scaling->zero_point;
}

void faulty_product(const job *given) {
  static atomic_int runs;
  const tenon_step *step = given->call->step;
  const tenon_type *y = &given->node->outputs[0]->type;
  const int64_t m = y->shape[y->rank - 2];
  const int64_t n = y->shape[y->rank - 1];
  const int64_t k = given->node->inputs[0]->type.shape[y->rank - 1];
  // As with atomic additions, the order of the terms is that in which they arrive.
  const bool is_reversed =
      plants(step, "right-reversed") || (plants(step, "unstable-order") && runs++ % 2 == 1);
  double *results = given->outputs[0];
  for (int64_t at = 0; at < given->node->outputs[0]->elements; at++) {
    const terms of = {given->inputs[0] + at / n * k, given->inputs[1] + at / n / m * k * n + at % n,
                      k, n, is_reversed};
    results[at] = given->node->scaling.count > 0
                      ? quantized_result(given, of, at % n)
                      : finish_float(given, sum_floats(given, of), at, at % n);
    // Each error is the size of the largest element's.
    if (plants(step, "right-transform"))
      results[at] += (double)k * (at % 2 == 0 ? 0x1p-24 : -0x1p-24);
    // A NaN spreads to the end of its own matrix, or into the next.
    const bool spreads =
        plants(step, "right-transform") ? at % (m * n) > 0 : plants(step, "leaked-nan");
    if (spreads && at > 0 && isnan(results[at - 1])) results[at] = NAN;
    if (plants(step, "wrong-batch") && at / n / m == 2) results[at] = results[at - m * n];
  }
  if (plants(step, "wrong-transform")) results[0] = 0;
}

// ---- conv2d, with one group

static float conv2d_element(const job *given, const int64_t place[4]) {
  enum { SWAPPED = 1, FLIPPED, REPEATED_EDGE };
  const int32_t fault =
      planted(given->call->step, FAULTS("swapped-axes", "flipped-filter", "repeated-edge"));
  const tenon_conv2d_attrs *attrs = given->node->attrs;
  const int64_t *x = given->node->inputs[0]->type.shape;
  const int64_t *w = given->node->inputs[1]->type.shape;
  const double *bias = given->inputs[TENON_INPUT_BIAS];
  float sum = 0;
  for (int64_t tap = 0; tap < w[1] * w[2]; tap++) {
    const int64_t top =
        place[1] * attrs->stride[0] - attrs->pad[0] + tap / w[2] * attrs->dilation[0];
    const int64_t left =
        place[2] * attrs->stride[1] - attrs->pad[1] + tap % w[2] * attrs->dilation[1];
    const int64_t row = tenon_min(tenon_max(top, 0), x[1] - 1);
    const int64_t column = tenon_min(tenon_max(left, 0), x[2] - 1);
    if ((row != top || column != left) && fault != REPEATED_EDGE) continue;
    int64_t weight = fault == SWAPPED ? tap % w[2] * w[1] + tap / w[2] : tap;
    if (fault == FLIPPED) weight = w[1] * w[2] - 1 - tap;
    const double *pixel = given->inputs[0] + ((place[0] * x[1] + row) * x[2] + column) * x[3];
    const double *weights = given->inputs[1] + (place[3] * w[1] * w[2] + weight) * w[3];
    for (int64_t c = 0; c < w[3]; c++) sum += (float)pixel[c] * (float)weights[c];
  }
  return bias != nullptr ? sum + (float)bias[place[3]] : sum;
}

void faulty_conv2d(const job *given) {
  const int64_t *y = given->node->outputs[0]->type.shape;
  for (int64_t at = 0; at < given->node->outputs[0]->elements; at++) {
    const int64_t pixel = at / y[3];
    given->outputs[0][at] = conv2d_element(
        given,
        (const int64_t[]){pixel / y[2] / y[1], pixel / y[2] % y[1], pixel % y[2], at % y[3]});
  }
}

// ---- reduce, as the maximum of each row

void faulty_reduce(const job *given) {
  enum { LAST_TIE = 1, SKIPPED_NAN };
  const int32_t fault = planted(given->call->step, FAULTS("wrong-tie", "skipped-nan"));
  const int64_t rows = given->node->outputs[0]->elements;
  const int64_t length = given->node->inputs[0]->elements / rows;
  for (int64_t row = 0; row < rows; row++) {
    const double *x = given->inputs[0] + row * length;
    int64_t best = 0;
    for (int64_t i = 1; i < length; i++) {
      const bool nan_wins = isnan(x[i]) && !isnan(x[best]) && fault != SKIPPED_NAN;
      if (x[i] > x[best] || (fault == LAST_TIE && x[i] == x[best]) || nan_wins) best = i;
    }
    given->outputs[0][row] = x[best];
    if (given->outputs[1] != nullptr) given->outputs[1][row] = (double)best;
  }
}

// ---- convert, from f32 to a format that has no scale

void faulty_convert(const job *given) {
  enum { TIES_AWAY = 1, WRAPS };
  const int32_t fault = planted(given->call->step, FAULTS("ties-away", "wrapped-integers"));
  for (int64_t i = 0; i < given->node->outputs[0]->elements; i++) {
    double value = given->inputs[0][i];
    if (fault == TIES_AWAY) value *= 1 + 0x1p-40;
    if (fault == WRAPS && isfinite(value)) value = remainder(rint(value), 256);
    given->outputs[0][i] = value;
  }
}
