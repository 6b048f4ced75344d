// docs/checking.md derives the bound.
#include "check/problem.h"

typedef struct attention_params {
  int64_t batch, heads, m, n, depth, width;
  bool mask;
  tenon_list mask_ones;  // the axes along which the mask has size 1
} attention_params;

static const attention_params defaults = {.batch = 1, .heads = 1};

static tenon_status describe(const sweep_case *described, problem *out) {
  const attention_params *p = (const attention_params *)&described->params;
  const tenon_attention_attrs *attrs = (const tenon_attention_attrs *)&described->attrs;
  const bool swaps[] = {attrs->swap_q, attrs->swap_k, attrs->swap_v};
  for (int32_t i = 0; i < TENON_ATTENTION_MASK; i++) {
    const int64_t rows = i == TENON_ATTENTION_Q ? p->m : p->n;
    const tenon_type type = {described->dtype,
                             4,
                             {p->batch, swaps[i] ? rows : p->heads, swaps[i] ? p->heads : rows,
                              i == TENON_ATTENTION_V ? p->width : p->depth}};
    TENON_TRY(problem_add(out, described->op->inputs[i], &type, ROLE_VALUE, false));
  }
  tenon_type mask = {described->dtype, 4, {p->batch, p->heads, p->m, p->n}};
  for (int32_t i = 0; i < p->mask_ones.count; i++) {
    const int64_t axis = p->mask_ones.values[i];
    ENSURE(axis >= 0 && axis < 4, "mask_ones has an axis that is not from 0 to 3");
    mask.shape[axis] = 1;
  }
  out->judge = JUDGE_SUM;
  out->never_exact = true;
  offer_pass(described, out);
  return problem_add(out, "mask", p->mask ? &mask : nullptr, ROLE_VALUE, false);
}

// `place` is [batch, head, row, column]. An axis of size 1 is broadcast.
static int64_t element_at(const tenon_tensor *tensor, bool is_swapped, const int64_t place[4]) {
  int64_t element = 0;
  for (int32_t axis = 0; axis < 4; axis++) {
    const int64_t size = tensor->type.shape[axis];
    const int32_t own = is_swapped && axis % 3 != 0 ? 3 - axis : axis;
    element = element * size + (size > 1 ? place[own] : 0);
  }
  return element;
}

static double value_at(const problem *drawn, int32_t input, bool is_swapped, const int64_t line[3],
                       int64_t row, int64_t column) {
  const int64_t place[] = {line[0], line[1], row, column};
  return input_value(drawn, input, element_at(&drawn->inputs[input].tensor, is_swapped, place));
}

typedef struct score {
  double value, units;  // of its error
} score;

static score score_at(const problem *drawn, const int64_t line[3], int64_t key) {
  const tenon_attention_attrs *attrs = (const tenon_attention_attrs *)&drawn->attrs;
  const int64_t depth = drawn->inputs[TENON_ATTENTION_Q].tensor.type.shape[3];
  score made = {0, 0};
  for (int64_t i = 0; i < depth; i++) {
    const double term = (float)attrs->scale *
                        value_at(drawn, TENON_ATTENTION_Q, attrs->swap_q, line, line[2], i) *
                        value_at(drawn, TENON_ATTENTION_K, attrs->swap_k, line, key, i);
    made.value += term;
    made.units += fabs(term) * (double)(depth + 1);
  }
  if (!drawn->inputs[TENON_ATTENTION_MASK].is_absent)
    made.value += value_at(drawn, TENON_ATTENTION_MASK, false, line, line[2], key);
  made.units += fabs(made.value);
  return made;
}

static void bound_line(const problem *drawn, const int64_t line[3], double *bounds) {
  const tenon_attention_attrs *attrs = (const tenon_attention_attrs *)&drawn->attrs;
  const int64_t *v = drawn->inputs[TENON_ATTENTION_V].tensor.type.shape;
  const int64_t n = v[attrs->swap_v ? 1 : 2];
  double most = -INFINITY;
  for (int64_t key = 0; key < n; key++) most = fmax(most, score_at(drawn, line, key).value);
  double sum = 0;
  double mean_units = 0;
  for (int64_t i = 0; i < v[3]; i++) bounds[i] = 0;
  for (int32_t pass = 0; pass < 2; pass++) {
    for (int64_t key = 0; key < n; key++) {
      const score own = score_at(drawn, line, key);
      const double weight = exp(own.value - most);
      const double units = weight > 0 ? own.units + 3 * (most - own.value) + 6 : 0;
      if (pass == 0) {
        sum += weight;
        mean_units += weight * units;
        continue;
      }
      const double share = weight / sum * (units + mean_units / sum + 2 * (double)n + 6) * 0x1p-24;
      for (int64_t i = 0; i < v[3]; i++) {
        bounds[i] += (share + 0x1p-125) *
                     fabs(value_at(drawn, TENON_ATTENTION_V, attrs->swap_v, line, key, i));
      }
    }
  }
}

static void bound(const problem *drawn, double *values) {
  const bool is_swapped = ((const tenon_attention_attrs *)&drawn->attrs)->swap_y;
  const int64_t *y = drawn->outputs[0].type.shape;
  for (int64_t row = 0; row * y[3] < drawn->outputs[0].elements; row++) {
    const int64_t inner[] = {row / y[2] % y[1], row % y[2]};
    const int64_t line[] = {row / y[2] / y[1], inner[is_swapped], inner[!is_swapped]};
    bound_line(drawn, line, values + row * y[3]);
  }
}

static const tenon_field fields[] = {
    TENON_INT_FIELD(attention_params, batch, 1, 0), TENON_INT_FIELD(attention_params, heads, 1, 0),
    TENON_INT_FIELD(attention_params, m, 1, 0),     TENON_INT_FIELD(attention_params, n, 1, 0),
    TENON_INT_FIELD(attention_params, depth, 1, 0), TENON_INT_FIELD(attention_params, width, 1, 0),
    TENON_BOOL_FIELD(attention_params, mask),       TENON_LIST_FIELD(attention_params, mask_ones)};

const case_builder attention_cases = {"attention", PARAMS(fields, defaults),
                                      .required = TENON_NAMES("m", "n", "depth", "width"),
                                      .describe = describe, .bounds = bound};
