// The operators that multiply matrices. Sums of 8-bit products are exact in f64.
#include "interp.h"

static const double zero = 0;

// Four running sums, so that each addition need not wait for the last.
static double dot(const double *a, int64_t a_step, const double *b, int64_t count) {
  double sums[4] = {};
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    for (int32_t lane = 0; lane < 4; lane++) sums[lane] += a[(i + lane) * a_step] * b[i + lane];
  }
  for (; i < count; i++) sums[0] += a[i * a_step] * b[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static TENON_INLINED void add_terms(const double *restrict a, int64_t a_step,
                                    const double *restrict b, int32_t terms, int64_t n,
                                    double *restrict y) {
  for (int64_t j = 0; j < n; j++) {
    for (int32_t i = 0; i < terms; i++) y[j] += a[i * a_step] * b[i * n + j];
  }
}

// y = a·B, for a row `a` of k values that lie a_step apart, and B [k,n].
// `rows` such rows lie k apart, and share each pass over B.
TENON_VECTORIZED static void rows_times_matrix(const double *a, int64_t a_step, int64_t rows,
                                               const double *restrict b, int64_t k, int64_t n,
                                               double *restrict y) {
  for (int64_t j = 0; j < rows * n; j++) y[j] = 0;
  for (int64_t i = 0; i < k; i += k - i >= 4 ? 4 : 1) {
    for (int64_t row = 0; row < rows; row++) {
      if (k - i >= 4) add_terms(a + row * k + i * a_step, a_step, b + i * n, 4, n, y + row * n);
      if (k - i < 4) add_terms(a + row * k + i * a_step, a_step, b + i * n, 1, n, y + row * n);
    }
  }
}

static double requantize(const tenon_node *node, double exact_sum, int64_t column) {
  const tenon_scaling *scaling = &node->scaling;
  const int32_t sum = (int32_t)(uint32_t)(int64_t)exact_sum;
  const float multiplier = scaling->multipliers[column];
  if ((node->features & TENON_FEATURE_RNDNU) == 0) return rescale(scaling, (float)sum, multiplier);
  int exponent = 0;
  const int64_t significand = (int64_t)ldexpf(frexpf(multiplier, &exponent), 24);
  const int32_t shift = 24 - exponent;
  const int64_t rounded = (sum * significand + (INT64_C(1) << (shift - 1))) >> shift;
  return (double)tenon_min(tenon_max(rounded, scaling->low), scaling->high);
}

static const double *optional_input(const operands *values, int32_t index) {
  return index < values->node->input_count ? values->inputs[index] : nullptr;
}

// Turns the sum at a row and a column of n into a result: bias, residual, then clamp or requantize.
static double finish(const operands *values, double sum, int64_t row, int64_t column, int64_t n,
                     const double clamp[2]) {
  const double *bias = optional_input(values, TENON_INPUT_BIAS);
  const double *residual = optional_input(values, TENON_INPUT_RESIDUAL);
  if (bias != nullptr) sum += bias[column];
  if (residual != nullptr) sum += residual[row * n + column];
  if (values->node->scaling.count > 0) return requantize(values->node, sum, column);
  return clamp_value(sum, clamp, values->node->outputs[0]->type.dtype);
}

static void finish_row(const operands *values, int64_t row, const double clamp[2]) {
  const tenon_type *type = &values->node->outputs[0]->type;
  const int64_t n = type->shape[type->rank - 1];
  double *y = values->outputs[0] + row * n;
  for (int64_t j = 0; j < n; j++) y[j] = finish(values, y[j], row, j, n, clamp);
}

static void conv2d_pixel(const operands *values, int64_t pixel) {
  const tenon_conv2d_attrs *attrs = values->node->attrs;
  const int64_t *x = values->node->inputs[TENON_INPUT_X]->type.shape;
  const int64_t *w = values->node->inputs[TENON_INPUT_W]->type.shape;
  const int64_t *y = values->node->outputs[0]->type.shape;
  const int64_t image = pixel / (y[1] * y[2]);
  const int64_t top = pixel / y[2] % y[1] * attrs->stride[0] - attrs->pad[0];
  const int64_t left = pixel % y[2] * attrs->stride[1] - attrs->pad[1];
  for (int64_t filter = 0; filter < w[0]; filter++) {
    const int64_t first_channel = filter / (w[0] / attrs->groups) * w[3];
    const double *weights = values->inputs[TENON_INPUT_W] + filter * w[1] * w[2] * w[3];
    double sum = 0;
    for (int64_t i = 0; i < w[1]; i++) {
      for (int64_t j = 0; j < w[2]; j++, weights += w[3]) {
        const int64_t row = top + i * attrs->dilation[0];
        const int64_t column = left + j * attrs->dilation[1];
        if (row < 0 || row >= x[1] || column < 0 || column >= x[2]) {
          sum += dot(&zero, 0, weights, w[3]);  // padding is a real zero: times infinity, NaN
        } else {
          const int64_t at = ((image * x[1] + row) * x[2] + column) * x[3] + first_channel;
          sum += dot(values->inputs[TENON_INPUT_X] + at, 1, weights, w[3]);
        }
      }
    }
    values->outputs[0][pixel * w[0] + filter] = sum;
  }
  finish_row(values, pixel, attrs->clamp);
}

enum { FC_ROWS = 4 };

static void fully_connected_rows(const operands *values, int64_t block) {
  const int64_t row = block * FC_ROWS;
  const int64_t rows = tenon_min(values->node->outputs[0]->type.shape[0] - row, FC_ROWS);
  const tenon_fully_connected_attrs *attrs = values->node->attrs;
  const int64_t k = values->node->inputs[TENON_INPUT_W]->type.shape[0];
  const int64_t n = values->node->inputs[TENON_INPUT_W]->type.shape[1];
  rows_times_matrix(values->inputs[TENON_INPUT_X] + row * k, 1, rows, values->inputs[TENON_INPUT_W],
                    k, n, values->outputs[0] + row * n);
  for (int64_t i = 0; i < rows; i++) finish_row(values, row + i, attrs->clamp);
}

// `row` counts through the whole batch.
static void matmul_row(const operands *values, int64_t row) {
  const tenon_matmul_attrs *attrs = values->node->attrs;
  const int64_t m = values->node->outputs[0]->type.shape[1];
  const int64_t n = values->node->outputs[0]->type.shape[2];
  const int64_t k = values->node->inputs[0]->type.shape[attrs->transpose_a ? 1 : 2];
  const double *a = values->inputs[0] + row / m * m * k + row % m * (attrs->transpose_a ? 1 : k);
  const int64_t a_step = attrs->transpose_a ? m : 1;
  const double *b = values->inputs[1] + row / m * k * n;
  double *y = values->outputs[0] + row * n;
  if (attrs->transpose_b) {
    for (int64_t j = 0; j < n; j++) y[j] = dot(a, a_step, b + j * k, k);
  } else {
    rows_times_matrix(a, a_step, 1, b, k, n, y);
  }
  finish_row(values, row, (const double[]){-INFINITY, INFINITY});
}

static void gemm_row(const operands *values, int64_t row) {
  const tenon_gemm_attrs *attrs = values->node->attrs;
  const tenon_type *b = &values->node->inputs[1]->type;
  const double *table = optional_input(values, TENON_INPUT_TABLE);
  const int64_t n = b->shape[0];
  const int64_t taps = table != nullptr ? b->shape[1] : 1;
  const int64_t k = b->shape[b->rank - 1];
  const int64_t panel = attrs->a_panel;
  for (int64_t j = 0; j < n; j++) {
    double sum = 0;
    for (int64_t tap = 0; tap < taps && k > 0; tap++) {
      const double *weights = values->inputs[1] + (j * taps + tap) * k;
      const int64_t source = table != nullptr ? (int64_t)table[row * taps + tap] : row;
      const int64_t start =
          panel > 0 ? source / panel * k * panel + source % panel : source * attrs->a_stride;
      sum += source < 0 ? dot(&zero, 0, weights, k)
                        : dot(values->inputs[0] + attrs->a_offset + start, tenon_max(panel, 1),
                              weights, k);
    }
    values->outputs[0][row * attrs->cm_stride + j / attrs->nr * attrs->cn_stride + j % attrs->nr] =
        finish(values, sum, row, j, n, attrs->clamp);
  }
}

tenon_status interp_gemm(const operands *values) {
  const int64_t m = ((const tenon_gemm_attrs *)values->node->attrs)->m;
  for_each_row(values, m, (double)m * (double)values->node->inputs[1]->elements, gemm_row);
  return TENON_OK;
}

static tenon_status run_product(const operands *values,
                                void (*row)(const operands *values, int64_t index)) {
  const tenon_tensor *y = values->node->outputs[0];
  const int64_t rows = y->elements / y->type.shape[y->type.rank - 1];
  for_each_row(values, rows, (double)rows * (double)values->node->inputs[1]->elements, row);
  return TENON_OK;
}

tenon_status interp_conv2d(const operands *values) {
  return run_product(values, conv2d_pixel);
}

tenon_status interp_fully_connected(const operands *values) {
  const int64_t m = values->node->outputs[0]->type.shape[0];
  for_each_row(values, tenon_ceil_div(m, FC_ROWS),
               (double)m * (double)values->node->inputs[1]->elements, fully_connected_rows);
  return TENON_OK;
}

tenon_status interp_matmul(const operands *values) {
  return run_product(values, matmul_row);
}
