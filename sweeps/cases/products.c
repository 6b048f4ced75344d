// conv2d, fully_connected and matmul.
#include "check/problem.h"

typedef struct product_params {
  int64_t input[4], filters, kernel[2];
  int64_t batch, m, k, n;
  bool bias, residual;
} product_params;

static const product_params defaults = {.batch = 1, .bias = true};

// qc8 stands for qs8 with weights that have a scale for each column.
static tenon_dtype activation_dtype(const sweep_case *described) {
  return described->dtype == TENON_QC8 ? TENON_QS8 : described->dtype;
}

tenon_dtype addend_dtype(const sweep_case *described) {
  return tenon_dtype_in(described->dtype, TENON_DTYPES_QUANTIZED) ? TENON_I32 : described->dtype;
}

tenon_status add_factors(const sweep_case *described, problem *out, tenon_type x, tenon_type w,
                         int32_t column_axis, bool constant_w) {
  x.dtype = activation_dtype(described);
  w.dtype = described->dtype;
  w.quantization.channel_axis = column_axis;
  TENON_TRY(problem_add(out, described->op->inputs[0], &x, ROLE_FACTOR, false));
  TENON_TRY(problem_add(out, described->op->inputs[1], &w, ROLE_FACTOR, constant_w));
  out->judge = JUDGE_SUM;
  out->has_f32_form = true;
  // The pass gives only constants a scale for each channel.
  out->takes_pass = constant_w || w.dtype != TENON_QC8;
  out->terms = out->inputs[1].tensor.elements / tenon_max(w.shape[column_axis], 1);
  return TENON_OK;
}

static tenon_status add_addends(const sweep_case *described, problem *out, int64_t columns) {
  const product_params *params = (const product_params *)&described->params;
  const tenon_type bias = {addend_dtype(described), 1, {columns}};
  TENON_TRY(problem_add(out, "bias", params->bias ? &bias : nullptr, ROLE_ADDEND, true));
  if (!params->residual) return TENON_OK;
  TENON_TRY(problem_infer(out));
  tenon_type residual = out->outputs[0].type;
  residual.dtype = bias.dtype;
  out->takes_pass &= bias.dtype != TENON_I32;
  return problem_add(out, "residual", &residual, ROLE_ADDEND, false);
}

static tenon_status describe_conv2d(const sweep_case *described, problem *out) {
  const product_params *p = (const product_params *)&described->params;
  const int64_t groups = tenon_max(((const tenon_conv2d_attrs *)&described->attrs)->groups, 1);
  const tenon_type x = {.rank = 4, .shape = {p->input[0], p->input[1], p->input[2], p->input[3]}};
  const tenon_type w = {.rank = 4,
                        .shape = {p->filters, p->kernel[0], p->kernel[1], p->input[3] / groups}};
  TENON_TRY(add_factors(described, out, x, w, 0, true));
  return add_addends(described, out, p->filters);
}

static tenon_status describe_fully_connected(const sweep_case *described, problem *out) {
  const product_params *p = (const product_params *)&described->params;
  TENON_TRY(add_factors(described, out, (tenon_type){.rank = 2, .shape = {p->m, p->k}},
                        (tenon_type){.rank = 2, .shape = {p->k, p->n}}, 1, true));
  return add_addends(described, out, p->n);
}

static tenon_type batch_of(int64_t batch, int64_t rows, int64_t columns, bool transposed) {
  return (tenon_type){.rank = 3,
                      .shape = {batch, transposed ? columns : rows, transposed ? rows : columns}};
}

static tenon_status describe_matmul(const sweep_case *described, problem *out) {
  const product_params *p = (const product_params *)&described->params;
  const tenon_matmul_attrs *attrs = (const tenon_matmul_attrs *)&described->attrs;
  TENON_TRY(add_factors(described, out, batch_of(p->batch, p->m, p->k, attrs->transpose_a),
                        batch_of(p->batch, p->k, p->n, attrs->transpose_b),
                        attrs->transpose_b ? 1 : 2, false));
  out->terms = p->k;
  return TENON_OK;
}

static const tenon_field conv2d_fields[] = {
    TENON_INT_FIELD(product_params, input, 4, 0),  TENON_INT_FIELD(product_params, filters, 1, 0),
    TENON_INT_FIELD(product_params, kernel, 2, 0), TENON_BOOL_FIELD(product_params, bias),
    TENON_BOOL_FIELD(product_params, residual),
};

static const tenon_field fully_connected_fields[] = {
    TENON_INT_FIELD(product_params, m, 1, 0),   TENON_INT_FIELD(product_params, k, 1, 0),
    TENON_INT_FIELD(product_params, n, 1, 0),   TENON_BOOL_FIELD(product_params, bias),
    TENON_BOOL_FIELD(product_params, residual),
};

static const tenon_field matmul_fields[] = {
    TENON_INT_FIELD(product_params, batch, 1, 0),
    TENON_INT_FIELD(product_params, m, 1, 0),
    TENON_INT_FIELD(product_params, k, 1, 0),
    TENON_INT_FIELD(product_params, n, 1, 0),
};

const case_builder conv2d_cases = {"conv2d", PARAMS(conv2d_fields, defaults),
                                   .required = TENON_NAMES("input", "filters", "kernel"),
                                   .describe = describe_conv2d};

const case_builder fully_connected_cases = {
    "fully_connected", PARAMS(fully_connected_fields, defaults),
    .required = TENON_NAMES("m", "k", "n"), .describe = describe_fully_connected};

const case_builder matmul_cases = {"matmul", PARAMS(matmul_fields, defaults),
                                   .required = TENON_NAMES("m", "k", "n"),
                                   .describe = describe_matmul};
