// Each operator that multiplies matrices, as a problem for the GEMM driver.
#include "gemm.h"

// A dense matrix with rows of `depth` elements.
static gemm_source dense_source(const tenon_node *product, int64_t depth) {
  const tenon_type *a = &product->inputs[0]->type;
  return (gemm_source){SOURCE_MATRIX,
                       {nullptr, a->dtype, a->quantization.zero_point, 0, depth, depth, 1},
                       .taps = 1};
}

static gemm_problem describe_conv2d(const tenon_node *conv) {
  const tenon_conv2d_attrs *attrs = conv->attrs;
  const int64_t *x = conv->inputs[TENON_INPUT_X]->type.shape;
  const int64_t *w = conv->inputs[TENON_INPUT_W]->type.shape;
  const int64_t *y = conv->outputs[0]->type.shape;
  const int64_t n = w[0] / attrs->groups;
  const int64_t k = w[1] * w[2] * w[3];
  const bool is_pointwise = w[1] * w[2] == 1 && attrs->stride[0] == 1 && attrs->stride[1] == 1 &&
                            x[1] == y[1] && x[2] == y[2];
  gemm_source a = dense_source(conv, w[3]);
  a.kind = is_pointwise ? SOURCE_MATRIX : SOURCE_IMAGE;
  a.a.row_stride = x[3];
  a.batch_stride = w[3];
  a.taps = w[1] * w[2];
  return (gemm_problem){attrs->groups, y[0] * y[1] * y[2],   n, a, {n * k, 1, k}, true,
                        w[0],          .clamp = attrs->clamp};
}

static gemm_problem describe_dense(const tenon_node *product, int64_t batch, int64_t m, int64_t k,
                                   int64_t n) {
  gemm_problem problem = {batch, m, n, dense_source(product, k), {k * n, n, 1}, false, n};
  problem.a.batch_stride = m * k;
  return problem;
}

static gemm_problem describe_fully_connected(const tenon_node *layer) {
  const int64_t *x = layer->inputs[TENON_INPUT_X]->type.shape;
  gemm_problem problem = describe_dense(layer, 1, x[0], x[1], layer->outputs[0]->type.shape[1]);
  problem.clamp = ((const tenon_fully_connected_attrs *)layer->attrs)->clamp;
  return problem;
}

static void turn(gemm_matrix *a, int64_t column_stride) {
  a->row_stride = column_stride == 1 ? a->columns : 1;
  a->column_stride = column_stride;
}

static gemm_problem describe_matmul(const tenon_node *product) {
  const tenon_matmul_attrs *attrs = product->attrs;
  const int64_t *y = product->outputs[0]->type.shape;
  const int64_t k = product->inputs[0]->type.shape[attrs->transpose_a ? 1 : 2];
  gemm_problem problem = describe_dense(product, y[0], y[1], k, y[2]);
  if (attrs->transpose_a) turn(&problem.a.a, y[1]);
  if (attrs->transpose_b) problem.b = (gemm_strides){k * y[2], 1, k};
  return problem;
}

static gemm_problem describe_gemm(const tenon_node *product, bool has_table) {
  const tenon_gemm_attrs *attrs = product->attrs;
  const tenon_type *b = &product->inputs[1]->type;
  const int64_t k = b->shape[b->rank - 1];
  gemm_problem problem = describe_dense(product, 1, attrs->m, k, b->shape[0]);
  problem.a.offset = attrs->a_offset;
  problem.a.a.row_stride = attrs->a_stride;
  problem.a.panel = attrs->a_panel;
  if (attrs->a_panel > 0) turn(&problem.a.a, attrs->a_panel);
  if (has_table) {
    problem.a.kind = SOURCE_TABLE;
    problem.a.taps = b->shape[1];
  }
  problem.b = (gemm_strides){0, 1, problem.a.taps * k};
  problem.y_stride = attrs->cm_stride;
  problem.y_block = attrs->nr;
  problem.y_block_stride = attrs->cn_stride;
  problem.clamp = attrs->clamp;
  return problem;
}

static gemm_problem describe(const tenon_step *step) {
  if (step->kernel->op == cpu_conv2d.op) return describe_conv2d(step->node);
  if (step->kernel->op == cpu_matmul.op) return describe_matmul(step->node);
  if (step->kernel->op == cpu_fully_connected.op) return describe_fully_connected(step->node);
  return describe_gemm(step->node, step->kernel->op == cpu_igemm.op);
}

static const char *refuse(const tenon_step *step) {
  const bool lacks_weights = step->node->inputs[1]->data == nullptr;
  return variant_of(step)->microkernel->has_terms && lacks_weights ? "it takes only a constant B"
                                                                   : nullptr;
}

static double cost(const tenon_step *step) {
  const gemm_problem problem = describe(step);
  return gemm_cost(step, &problem);
}

static tenon_status prepare(tenon_step *step) {
  const gemm_problem problem = describe(step);
  return gemm_prepare(step, &problem);
}

#define PRODUCT(operator_name)   \
  {.op = (operator_name),        \
   .features = PRODUCT_FEATURES, \
   .refuse = refuse,             \
   .cost = cost,                 \
   .prepare = prepare,           \
   .release = cpu_release,       \
   .run = gemm_run}

const tenon_kernel cpu_conv2d = PRODUCT("conv2d");
const tenon_kernel cpu_fully_connected = PRODUCT("fully_connected");
const tenon_kernel cpu_gemm = PRODUCT("gemm");
const tenon_kernel cpu_igemm = PRODUCT("igemm");
const tenon_kernel cpu_matmul = PRODUCT("matmul");
