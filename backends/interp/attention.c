#include "interp.h"

// Where the row at [batch, head, row] of an operand starts.
static int64_t row_start(const tenon_tensor *operand, bool is_swapped, const int64_t *place,
                         int64_t row) {
  const int64_t *shape = operand->type.shape;
  const int64_t second = is_swapped ? row : place[1];
  return ((place[0] * shape[1] + second) * shape[2] + (is_swapped ? place[1] : row)) * shape[3];
}

// [batch,heads,m,n]
static tenon_tensor scores_of(const tenon_node *node) {
  const tenon_attention_attrs *attrs = node->attrs;
  const int64_t *q = node->inputs[TENON_ATTENTION_Q]->type.shape;
  const int64_t n = node->inputs[TENON_ATTENTION_K]->type.shape[attrs->swap_k ? 1 : 2];
  return (tenon_tensor){{.rank = 4, {q[0], q[attrs->swap_q ? 2 : 1], q[attrs->swap_q ? 1 : 2], n}},
                        q[0] * q[1] * q[2] * n};
}

static double score(const operands *values, const tenon_tensor *scores, const int64_t *place,
                    int64_t line, int64_t key) {
  const tenon_attention_attrs *attrs = values->node->attrs;
  const tenon_tensor *const *inputs = values->node->inputs;
  const int64_t q = row_start(inputs[TENON_ATTENTION_Q], attrs->swap_q, place, place[2]);
  const int64_t k = row_start(inputs[TENON_ATTENTION_K], attrs->swap_k, place, key);
  double sum = 0;
  for (int64_t i = 0; i < inputs[TENON_ATTENTION_Q]->type.shape[3]; i++)
    sum += values->inputs[TENON_ATTENTION_Q][q + i] * values->inputs[TENON_ATTENTION_K][k + i];
  sum *= inputs[0]->type.dtype == TENON_F64 ? attrs->scale : (float)attrs->scale;
  const tenon_tensor *mask = inputs[TENON_ATTENTION_MASK];
  if (mask == nullptr) return sum;
  const int64_t at = broadcast_source(mask, scores, line * scores->type.shape[3] + key);
  return sum + values->inputs[TENON_ATTENTION_MASK][at];
}

static void attend(const operands *values, int64_t line) {
  const tenon_attention_attrs *attrs = values->node->attrs;
  const tenon_tensor *v = values->node->inputs[TENON_ATTENTION_V];
  const tenon_tensor scores = scores_of(values->node);
  const int64_t n = scores.type.shape[3];
  const int64_t width = v->type.shape[3];
  tenon_type lines = scores.type;
  lines.rank = 3;
  int64_t place[TENON_MAX_RANK] = {};
  locate(&lines, line, place);
  double most = -INFINITY;
  for (int64_t key = 0; key < n; key++) most = fmax(most, score(values, &scores, place, line, key));
  double *y =
      values->outputs[0] + row_start(values->node->outputs[0], attrs->swap_y, place, place[2]);
  memset(y, 0, width * sizeof *y);
  double sum = 0;
  for (int64_t key = 0; key < n; key++) {
    const double weight = exp(score(values, &scores, place, line, key) - most);
    const double *row = values->inputs[TENON_ATTENTION_V] + row_start(v, attrs->swap_v, place, key);
    for (int64_t i = 0; i < width; i++) y[i] += weight * row[i];
    sum += weight;
  }
  for (int64_t i = 0; n > 0 && i < width; i++) y[i] /= sum;
}

tenon_status interp_attention(const operands *values) {
  const tenon_tensor *y = values->node->outputs[0];
  for_each_row(values, y->elements / y->type.shape[3],
               (double)y->elements * (double)scores_of(values->node).type.shape[3], attend);
  return TENON_OK;
}
