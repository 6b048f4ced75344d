// Each operator that multiplies matrices, as a problem for the matrix kernels.
#include "products.h"

#include <string.h>

static gemm_problem describe_dense(int64_t batch, int64_t m, int64_t k, int64_t n) {
  return (gemm_problem){.params = {.batch = batch,
                                   .m = m,
                                   .n = n,
                                   .k = k,
                                   .a_batch = m * k,
                                   .a_stride = k,
                                   .b_batch = k * n,
                                   .b_stride = n,
                                   .y_batch = m * n,
                                   .y_stride = n,
                                   .residual_stride = n,
                                   .low = -INFINITY,
                                   .high = INFINITY},
                        .a_form = A_ROWS};
}

static void set_clamp(gemm_params *params, const double clamp[2]) {
  params->low = (float)clamp[0];
  params->high = (float)clamp[1];
}

static gemm_problem describe_conv2d(const tenon_node *conv) {
  const tenon_conv2d_attrs *attrs = conv->attrs;
  const int64_t *x = conv->inputs[TENON_INPUT_X]->type.shape;
  const int64_t *w = conv->inputs[TENON_INPUT_W]->type.shape;
  const int64_t *y = conv->outputs[0]->type.shape;
  gemm_problem made =
      describe_dense(attrs->groups, y[0] * y[1] * y[2], w[1] * w[2] * w[3], w[0] / attrs->groups);
  gemm_params *p = &made.params;
  p->a_batch = w[3];
  p->depth = make_divisor(w[3]);
  p->a_stride = x[3];
  p->b_stride = p->k;
  p->y_batch = p->column_batch = p->n;
  p->y_stride = p->residual_stride = w[0];
  p->height = x[1];
  p->width = x[2];
  p->out_height = make_divisor(y[1]);
  p->out_width = make_divisor(y[2]);
  p->kernel_width = make_divisor(w[2]);
  double padded = (double)(x[0] + 1) * (double)(x[3] + 1);
  bool pointwise = w[1] * w[2] == 1;
  for (int32_t axis = 0; axis < 2; axis++) {
    p->stride[axis] = attrs->stride[axis];
    p->pad[axis] = attrs->pad[axis];
    p->dilation[axis] = attrs->dilation[axis];
    pointwise &= attrs->stride[axis] == 1 && x[axis + 1] == y[axis + 1];
    padded *=
        (double)(x[axis + 1] + attrs->pad[axis] + attrs->pad[axis + 2] + attrs->dilation[axis]);
  }
  made.largest = (int64_t)fmin(padded, TENON_MAX_BYTES);
  set_clamp(p, attrs->clamp);
  made.a_form = pointwise ? A_ROWS : A_IMAGE;
  made.b_along_k = true;
  return made;
}

static gemm_problem describe_fully_connected(const tenon_node *layer) {
  const int64_t *x = layer->inputs[TENON_INPUT_X]->type.shape;
  gemm_problem made = describe_dense(1, x[0], x[1], layer->outputs[0]->type.shape[1]);
  set_clamp(&made.params, ((const tenon_fully_connected_attrs *)layer->attrs)->clamp);
  return made;
}

static gemm_problem describe_matmul(const tenon_node *product) {
  const tenon_matmul_attrs *attrs = product->attrs;
  const int64_t *y = product->outputs[0]->type.shape;
  gemm_problem made =
      describe_dense(y[0], y[1], product->inputs[0]->type.shape[attrs->transpose_a ? 1 : 2], y[2]);
  if (attrs->transpose_a) {
    made.a_form = A_TRANSPOSED;
    made.params.a_stride = y[1];
  }
  made.b_along_k = attrs->transpose_b;
  if (attrs->transpose_b) made.params.b_stride = made.params.k;
  return made;
}

// A table has `width` entries a row, and a panel `width` rows.
static gemm_problem describe_gemm(const tenon_node *product) {
  const tenon_gemm_attrs *attrs = product->attrs;
  const tenon_type *b = &product->inputs[1]->type;
  const bool has_table = b->rank == 3;
  gemm_problem made =
      describe_dense(1, attrs->m, product->inputs[1]->elements / b->shape[0], b->shape[0]);
  gemm_params *p = &made.params;
  p->a_offset = attrs->a_offset;
  p->a_stride = attrs->a_stride;
  p->b_stride = p->k;
  p->y_stride = attrs->cm_stride;
  p->y_block = attrs->cn_stride != attrs->nr && attrs->nr < p->n ? attrs->nr : 0;
  p->y_block_stride = attrs->cn_stride;
  p->depth = make_divisor(has_table ? b->shape[2] : 1);
  p->width = has_table ? b->shape[1] : attrs->a_panel;
  set_clamp(p, attrs->clamp);
  if (p->width > 0) made.a_form = has_table ? A_TABLE : A_PANELS;
  made.b_along_k = true;
  return made;
}

static const struct {
  const char *op;
  gemm_problem (*describe)(const tenon_node *node);
} operators[] = {
    {"conv2d", describe_conv2d}, {"fully_connected", describe_fully_connected},
    {"gemm", describe_gemm},     {"igemm", describe_gemm},
    {"matmul", describe_matmul},
};

const char *product_name(int32_t index) {
  return index < TENON_COUNT(operators) ? operators[index].op : nullptr;
}

gemm_problem describe_product(const tenon_node *node) {
  int32_t index = 0;
  while (strcmp(operators[index].op, node->op) != 0) index++;
  gemm_problem made = operators[index].describe(node);
  gemm_params *p = &made.params;
  p->quads = make_divisor(tenon_ceil_div(p->n, 4));
  p->has_bias = (node->features & TENON_FEATURE_BIAS) != 0;
  p->has_residual = (node->features & TENON_FEATURE_RESIDUAL) != 0;
  p->rndnu = (node->features & TENON_FEATURE_RNDNU) != 0;
  p->a_zero = node->inputs[0]->type.quantization.zero_point;
  p->b_zero = node->inputs[1]->type.quantization.zero_point;
  p->y_zero = node->scaling.zero_point;
  if (node->scaling.count > 0)
    set_clamp(p, (const double[]){node->scaling.low, node->scaling.high});
  return made;
}
