// reduce, max_pool2d and its gradient.
#include "interp.h"

// Whether a later value takes the place of the best so far. A tie leaves the earlier one.
static TENON_INLINED bool beats(double value, double best, tenon_reduction fn,
                                tenon_nan_rule rule) {
  if (__builtin_expect(isunordered(value, best), 0))
    return rule == TENON_NAN_SKIP ? !isnan(value) : !isnan(best);
  if (fn == TENON_REDUCE_AMAX) return fabs(value) > fabs(best);
  return fn == TENON_REDUCE_MAX ? value > best : value < best;
}

// Below f64, each product and the sum are rounded to f32.
static double blend(const tenon_reduce_attrs *attrs, tenon_dtype dtype, double value,
                    const double *old) {
  if (dtype == TENON_F64)
    return attrs->beta != 0 ? attrs->alpha * value + attrs->beta * *old : attrs->alpha * value;
  const float scaled = (float)attrs->alpha * (float)value;
  return attrs->beta != 0 ? scaled + (float)attrs->beta * (float)*old : scaled;
}

int64_t reduce_scratch(const tenon_step *step) {
  return 2 * step->node->outputs[0]->elements;
}

// Where a row of x starts among the results, and among the positions in the reduced axes. Each
// has a step of 1 or 0 along the row.
typedef struct row_place {
  int64_t output, position;
  int64_t output_step, position_step;
} row_place;

static row_place place_of(const tenon_type *x, const bool *reduced, int64_t row) {
  const bool along = x->rank > 0 && reduced[x->rank - 1];
  const int64_t length = x->rank > 0 ? x->shape[x->rank - 1] : 1;
  row_place place = {0, 0, !along, along};
  int64_t strides[] = {along ? 1 : length, along ? length : 1};
  for (int32_t axis = x->rank - 2; axis >= 0; row /= x->shape[axis--]) {
    *(reduced[axis] ? &place.position : &place.output) +=
        row % x->shape[axis] * strides[reduced[axis]];
    strides[reduced[axis]] *= x->shape[axis];
  }
  return place;
}

// x is read in its own order, which for each result is that of rising positions.
tenon_status interp_reduce(const operands *values) {
  const tenon_reduce_attrs attrs = *(const tenon_reduce_attrs *)values->node->attrs;
  const tenon_tensor *x = values->node->inputs[0];
  const int64_t results = values->node->outputs[0]->elements;
  const int64_t length = x->type.rank > 0 ? x->type.shape[x->type.rank - 1] : 1;
  double *best = values->scratch;
  double *positions = attrs.index ? values->outputs[1] : best + results;
  bool reduced[TENON_MAX_RANK] = {false};
  for (int32_t i = 0; i < attrs.over.count; i++) reduced[attrs.over.values[i]] = true;
  for (int64_t row = 0; row * length < x->elements; row++) {
    const double *from = values->inputs[0] + row * length;
    row_place at = place_of(&x->type, reduced, row);
    for (int64_t i = 0; i < length;
         i++, at.output += at.output_step, at.position += at.position_step) {
      if (at.position > 0 && !beats(from[i], best[at.output], attrs.fn, attrs.nan)) continue;
      best[at.output] = from[i];
      positions[at.output] = (double)at.position;
    }
  }
  for (int64_t i = 0; i < results; i++) {
    double value = attrs.fn == TENON_REDUCE_AMAX ? fabs(best[i]) : best[i];
    if (x->type.dtype == TENON_I8 && value > INT8_MAX) value = INT8_MAX;
    values->outputs[0][i] = blend(&attrs, x->type.dtype, value, &values->outputs[0][i]);
  }
  return TENON_OK;
}

// The offset in x of tap (i, j) of an output element's window, or -1 in the padding.
static int64_t tap_offset(const tenon_pool_attrs *attrs, const int64_t *x, const int64_t place[4],
                          int64_t i, int64_t j) {
  const int64_t row = place[1] * attrs->stride[0] - attrs->pad[0] + i * attrs->dilation[0];
  const int64_t column = place[2] * attrs->stride[1] - attrs->pad[1] + j * attrs->dilation[1];
  if (row < 0 || row >= x[1] || column < 0 || column >= x[2]) return -1;
  return ((place[0] * x[1] + row) * x[2] + column) * x[3] + place[3];
}

static void pool_one(const operands *values, int64_t output) {
  const tenon_pool_attrs *attrs = values->node->attrs;
  const double *x = values->inputs[0];
  int64_t place[TENON_MAX_RANK] = {};
  locate(&values->node->outputs[0]->type, output, place);
  int64_t best = -1;
  for (int64_t i = 0; i < attrs->kernel[0]; i++) {
    for (int64_t j = 0; j < attrs->kernel[1]; j++) {
      const int64_t at = tap_offset(attrs, values->node->inputs[0]->type.shape, place, i, j);
      if (at >= 0 && (best < 0 || beats(x[at], x[best], TENON_REDUCE_MAX, TENON_NAN_PROPAGATE)))
        best = at;
    }
  }
  values->outputs[0][output] = x[best];
  values->outputs[1][output] = (double)best;
}

tenon_status interp_max_pool2d(const operands *values) {
  for_each_row(values, values->node->outputs[0]->elements,
               (double)values->node->inputs[0]->elements, pool_one);
  return TENON_OK;
}

tenon_status interp_max_pool2d_grad(const operands *values) {
  const tenon_node *node = values->node;
  const tenon_pool_attrs *attrs = node->attrs;
  const void *indices = values->call->inputs[1].data;
  for (int64_t i = 0; i < node->outputs[0]->elements; i++) values->outputs[0][i] = 0;
  for (int64_t output = 0; output < node->inputs[0]->elements; output++) {
    const int64_t index = node->inputs[1]->type.dtype == TENON_I64
                              ? ((const int64_t *)indices)[output]
                              : ((const int32_t *)indices)[output];
    int64_t place[TENON_MAX_RANK] = {};
    locate(&node->inputs[0]->type, output, place);
    bool is_inside = false;
    for (int64_t i = 0; i < attrs->kernel[0] && !is_inside && index >= 0; i++) {
      for (int64_t j = 0; j < attrs->kernel[1]; j++)
        is_inside |= tap_offset(attrs, attrs->input, place, i, j) == index;
    }
    if (!is_inside) return values->host->reject(node, TENON_FAULT_WINDOW, output, index);
    values->outputs[0][index] += values->inputs[0][output];
  }
  return TENON_OK;
}
