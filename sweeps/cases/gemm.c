// gemm and igemm.
#include "check/problem.h"

typedef struct gemm_params {
  int64_t n, k, ks;
  int64_t zero_row;  // the table's entry, modulo their count, that stands for zeros; -1 for none
  bool bias, accumulator;
} gemm_params;

static const gemm_params defaults = {.ks = 1, .zero_row = -1, .bias = true};

static bool has_table(const sweep_case *described) {
  return described->builder == &igemm_cases;
}

static tenon_status add_inputs(const sweep_case *described, problem *out) {
  const gemm_params *p = (const gemm_params *)&described->params;
  const tenon_gemm_attrs *attrs = (const tenon_gemm_attrs *)&described->attrs;
  const double rows = (double)attrs->m * (double)p->ks;
  const double k = (double)p->k;
  double length = rows > 0 && k > 0 ? (rows - 1) * fmax((double)attrs->a_stride, k) + k : 0;
  if (attrs->a_panel > 0) length = (double)tenon_round_up(attrs->m, attrs->a_panel) * k;
  const tenon_type a = {
      .rank = 1, .shape = {(int64_t)fmin(fmax(length + (double)attrs->a_offset, 0), 0x1p60)}};
  const tenon_type b = has_table(described) ? (tenon_type){.rank = 3, .shape = {p->n, p->ks, p->k}}
                                            : (tenon_type){.rank = 2, .shape = {p->n, p->k}};
  TENON_TRY(add_factors(described, out, a, b, 0, true));
  out->takes_pass = false;
  const tenon_type bias = {addend_dtype(described), 1, {p->n}};
  const tenon_type accumulator = {bias.dtype, 2, {attrs->m, p->n}};
  TENON_TRY(
      problem_add(out, "bias", p->bias && !p->accumulator ? &bias : nullptr, ROLE_ADDEND, true));
  TENON_TRY(
      problem_add(out, "accumulator", p->accumulator ? &accumulator : nullptr, ROLE_ADDEND, false));
  if (!has_table(described)) return TENON_OK;
  return problem_add(out, "table", &(tenon_type){TENON_I64, 2, {attrs->m, p->ks}}, ROLE_MADE, true);
}

static tenon_status describe(const sweep_case *described, problem *out) {
  TENON_TRY(add_inputs(described, out));
  TENON_TRY(problem_infer(out));
  const int64_t results = ((const tenon_gemm_attrs *)&described->attrs)->m *
                          ((const gemm_params *)&described->params)->n;
  if (out->outputs[0].elements == results) return TENON_OK;
  return problem_add(out, "y", &out->outputs[0].type, ROLE_OLD_OUTPUT, false);
}

// Each row of A is used once, in a random order.
static tenon_status fill_table(const sweep_case *filled, problem *out) {
  const gemm_params *p = (const gemm_params *)&filled->params;
  const problem_input *input = &out->inputs[TENON_INPUT_TABLE];
  const int64_t count = input->tensor.elements;
  int64_t *table = input->storage;
  if (input->is_pinned || count == 0) return TENON_OK;
  for (int64_t i = 0; i < count; i++) {
    const int64_t other = random_below(out, i + 1);
    if (other < i) table[i] = table[other];
    table[other] = p->k > 0 ? i : 0;
  }
  if (p->zero_row >= 0) table[p->zero_row % count] = -1;
  return TENON_OK;
}

// gemm takes the first four.
static const tenon_field fields[] = {
    TENON_INT_FIELD(gemm_params, n, 1, 0),  TENON_INT_FIELD(gemm_params, k, 1, 0),
    TENON_BOOL_FIELD(gemm_params, bias),    TENON_BOOL_FIELD(gemm_params, accumulator),
    TENON_INT_FIELD(gemm_params, ks, 1, 0), TENON_INT_FIELD(gemm_params, zero_row, 1, 0),
};

const case_builder gemm_cases = {"gemm",
                                 fields,
                                 4,
                                 &defaults,
                                 sizeof defaults,
                                 .required = TENON_NAMES("m", "n", "k"),
                                 .describe = describe};
const case_builder igemm_cases = {"igemm", PARAMS(fields, defaults),
                                  .required = TENON_NAMES("m", "n", "k"), .describe = describe,
                                  .fill = fill_table};
