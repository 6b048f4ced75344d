// sum, avg_pool2d, softmax and layer_norm. docs/checking.md derives their bounds.
#include "check/problem.h"

typedef struct sums_params {
  tenon_list shape;
  int64_t input[4];
  bool scale, bias;
} sums_params;

static const sums_params defaults = {.scale = true, .bias = true};

// A division may be 5 units off, and a sum's bound has 3 to spare.
enum { DIVISION_TERMS = 2 };

static tenon_status add_shaped(const sweep_case *described, input_role role, problem *out) {
  const tenon_type x =
      list_type(described->dtype, &((const sums_params *)&described->params)->shape);
  out->judge = JUDGE_SUM;
  out->never_exact = true;
  offer_pass(described, out);
  return problem_add(out, "x", &x, role, false);
}

static tenon_status describe_sum(const sweep_case *described, problem *out) {
  TENON_TRY(add_shaped(described, ROLE_FACTOR, out));
  TENON_TRY(problem_infer(out));
  out->never_exact = ((const tenon_sum_attrs *)&described->attrs)->mean;
  out->terms = out->inputs[0].tensor.elements / tenon_max(out->outputs[0].elements, 1) +
               (out->never_exact ? DIVISION_TERMS : 0);
  return TENON_OK;
}

static tenon_status describe_average(const sweep_case *described, problem *out) {
  const int64_t *x = ((const sums_params *)&described->params)->input;
  const int64_t *kernel = ((const tenon_avg_pool2d_attrs *)&described->attrs)->kernel;
  TENON_TRY(problem_add(out, "x", &(tenon_type){described->dtype, 4, {x[0], x[1], x[2], x[3]}},
                        ROLE_FACTOR, false));
  out->judge = JUDGE_SUM;
  out->never_exact = true;
  out->terms = tenon_min(kernel[0], x[1]) * tenon_min(kernel[1], x[2]) + DIVISION_TERMS;
  offer_pass(described, out);
  return TENON_OK;
}

static tenon_status describe_softmax(const sweep_case *described, problem *out) {
  return add_shaped(described, ROLE_VALUE, out);
}

static void bound_softmax(const problem *drawn, double *values) {
  const tenon_softmax_attrs *attrs = (const tenon_softmax_attrs *)&drawn->attrs;
  const tenon_tensor *y = &drawn->outputs[0];
  const double length = (double)y->type.shape[(attrs->axis + y->type.rank) % y->type.rank];
  const double of_the_sum = length + log(length) + 6;
  for (int64_t i = 0; i < y->elements; i++) {
    const double size = fabs(values[i]);
    values[i] = attrs->log ? (of_the_sum + 8 * size) * 0x1p-24
                           : size * (of_the_sum + 12 - log(size + 0x1p-150)) * 0x1p-24 + 0x1p-125;
  }
}

// The shape that is normalized.
static tenon_type row_type(const problem *described) {
  const tenon_type *x = &described->inputs[0].tensor.type;
  const int64_t first = ((const tenon_layer_norm_attrs *)&described->attrs)->axis;
  tenon_type row = {.dtype = x->dtype};
  for (int64_t axis = first < 0 ? tenon_max(first + x->rank, 0) : first; axis < x->rank; axis++)
    row.shape[row.rank++] = x->shape[axis];
  return row;
}

static tenon_status describe_norm(const sweep_case *described, problem *out) {
  const sums_params *p = (const sums_params *)&described->params;
  TENON_TRY(add_shaped(described, ROLE_VALUE, out));
  const tenon_type row = row_type(out);
  TENON_TRY(problem_add(out, "scale", p->scale ? &row : nullptr, ROLE_VALUE, false));
  return problem_add(out, "bias", p->bias ? &row : nullptr, ROLE_VALUE, false);
}

static void bound_norm(const problem *drawn, double *values) {
  const tenon_type row = row_type(drawn);
  int64_t length = 1;
  for (int32_t axis = 0; axis < row.rank; axis++) length *= row.shape[axis];
  const double n = (double)length;
  for (int64_t first = 0; first < drawn->outputs[0].elements; first += length) {
    double mean = 0;
    double mean_size = 0;
    double variance = ((const tenon_layer_norm_attrs *)&drawn->attrs)->epsilon;
    for (int64_t i = first; i < first + length; i++) {
      mean += input_value(drawn, 0, i) / n;
      mean_size += fabs(input_value(drawn, 0, i)) / n;
    }
    for (int64_t i = first; i < first + length; i++)
      variance += pow(input_value(drawn, 0, i) - mean, 2) / n;
    const double shift = (n + 5) * 0x1p-24 * mean_size / sqrt(variance);
    const double relative = (n / 2 + 14) * 0x1p-24 + shift * shift / 2;
    for (int64_t i = first; i < first + length; i++) {
      const double normal = fabs(input_value(drawn, 0, i) - mean) / sqrt(variance);
      const double scale = drawn->inputs[1].is_absent ? 1 : fabs(input_value(drawn, 1, i - first));
      values[i] = scale * (shift + normal * relative) + fabs(values[i]) * 0x1p-24;
    }
  }
}

static const tenon_field shape_fields[] = {TENON_LIST_FIELD(sums_params, shape)};
static const tenon_field image_fields[] = {TENON_INT_FIELD(sums_params, input, 4, 0)};
static const tenon_field norm_fields[] = {TENON_LIST_FIELD(sums_params, shape),
                                          TENON_BOOL_FIELD(sums_params, scale),
                                          TENON_BOOL_FIELD(sums_params, bias)};

const case_builder avg_pool2d_cases = {"avg_pool2d", PARAMS(image_fields, defaults),
                                       .required = TENON_NAMES("input", "kernel"),
                                       .describe = describe_average};
const case_builder layer_norm_cases = {"layer_norm", PARAMS(norm_fields, defaults),
                                       .required = TENON_NAMES("shape"), .describe = describe_norm,
                                       .bounds = bound_norm};
const case_builder softmax_cases = {"softmax", PARAMS(shape_fields, defaults),
                                    .required = TENON_NAMES("shape"), .describe = describe_softmax,
                                    .bounds = bound_softmax};
const case_builder sum_cases = {"sum", PARAMS(shape_fields, defaults),
                                .required = TENON_NAMES("shape", "over"), .describe = describe_sum};
