// Each operator that multiplies matrices, as a problem for the GEMM driver.
#include "gemm.h"

// Where the taps of a kernel row lie side by side in the image, they count as one long tap.
static bool joins_taps(const tenon_node *conv) {
  const tenon_conv2d_attrs *attrs = conv->attrs;
  return conv->inputs[0]->type.dtype == TENON_F32 && attrs->groups == 1 &&
         attrs->dilation[1] == 1 && attrs->pad[1] == 0 && attrs->pad[3] == 0;
}

void find_pixels(const gemm_rows *request) {
  const gemm_rows rows = *request;
  const tenon_node *conv = rows.call->step->node;
  const tenon_conv2d_attrs attrs = *(const tenon_conv2d_attrs *)conv->attrs;
  const int64_t height = conv->inputs[TENON_INPUT_X]->type.shape[1];
  const int64_t width = conv->inputs[TENON_INPUT_X]->type.shape[2];
  const int64_t *w = conv->inputs[TENON_INPUT_W]->type.shape;
  const int64_t *y = conv->outputs[0]->type.shape;
  const int64_t across = joins_taps(conv) ? 1 : w[2];
  int64_t image = rows.first / y[2] / y[1];
  int64_t out_row = rows.first / y[2] % y[1];
  int64_t out_column = rows.first % y[2];
  for (int64_t top = 0; top < rows.count; top += rows.mr) {
    for (int64_t slot = 0; slot < tenon_min(rows.mr, rows.count - top); slot++) {
      const char **entry = rows.table + top * rows.taps + slot;
      for (int64_t i = 0; i < w[1]; i++) {
        const int64_t row = out_row * attrs.stride[0] - attrs.pad[0] + i * attrs.dilation[0];
        int64_t column = out_column * attrs.stride[1] - attrs.pad[1];
        for (int64_t j = 0; j < across; j++, column += attrs.dilation[1], entry += rows.mr) {
          const bool inside =
              (uint64_t)row < (uint64_t)height && (uint64_t)column < (uint64_t)width;
          *entry = inside ? rows.a + ((image * height + row) * width + column) * rows.row_bytes
                          : rows.zeros;
        }
      }
      if (++out_column < y[2]) continue;
      out_column = 0;
      if (++out_row < y[1]) continue;
      out_row = 0;
      image++;
    }
  }
}

static gemm_problem describe_conv2d(const tenon_node *conv) {
  const tenon_conv2d_attrs *attrs = conv->attrs;
  const int64_t *x = conv->inputs[TENON_INPUT_X]->type.shape;
  const int64_t *w = conv->inputs[TENON_INPUT_W]->type.shape;
  const int64_t *y = conv->outputs[0]->type.shape;
  const int64_t n = w[0] / attrs->groups;
  const int64_t k = w[1] * w[2] * w[3];
  const int64_t taps = joins_taps(conv) ? w[1] : w[1] * w[2];
  const bool pointwise = w[1] * w[2] == 1 && attrs->stride[0] == 1 && attrs->stride[1] == 1 &&
                         x[1] == y[1] && x[2] == y[2];
  return (gemm_problem){.batch = attrs->groups,
                        .m = y[0] * y[1] * y[2],
                        .n = n,
                        .taps = taps,
                        .depth = k / taps,
                        .source_rows = x[0] * x[1] * x[2],
                        .a = {w[3], x[3], 1},
                        .b = {n * k, 1, k},
                        .y = {n, w[0], 1},
                        .clamp = attrs->clamp,
                        .find_rows = pointwise ? NULL : find_pixels};
}

static gemm_problem describe_dense(int64_t batch, int64_t m, int64_t k, int64_t n) {
  return (gemm_problem){.batch = batch,
                        .m = m,
                        .n = n,
                        .taps = 1,
                        .depth = k,
                        .source_rows = m,
                        .a = {m * k, k, 1},
                        .b = {k * n, n, 1},
                        .y = {m * n, n, 1}};
}

static gemm_problem describe_fully_connected(const tenon_node *layer) {
  const int64_t *x = layer->inputs[TENON_INPUT_X]->type.shape;
  gemm_problem problem = describe_dense(1, x[0], x[1], layer->outputs[0]->type.shape[1]);
  problem.clamp = ((const tenon_fully_connected_attrs *)layer->attrs)->clamp;
  return problem;
}

static gemm_problem describe_matmul(const tenon_node *product) {
  const tenon_matmul_attrs *attrs = product->attrs;
  const int64_t *y = product->outputs[0]->type.shape;
  const int64_t k = product->inputs[0]->type.shape[attrs->transpose_a ? 1 : 2];
  gemm_problem problem = describe_dense(y[0], y[1], k, y[2]);
  if (attrs->transpose_a) problem.a = (gemm_strides){y[1] * k, 1, y[1]};
  if (attrs->transpose_b) problem.b = (gemm_strides){k * y[2], 1, k};
  return problem;
}

static void find_table_rows(const gemm_rows *rows) {
  const int64_t *table =
      (const int64_t *)rows->call->inputs[TENON_INPUT_TABLE].data + rows->first * rows->taps;
  for (int64_t row = 0; row < rows->count; row++) {
    const char **entry = rows->table + row / rows->mr * rows->mr * rows->taps + row % rows->mr;
    for (int64_t tap = 0; tap < rows->taps; tap++, table++) {
      entry[tap * rows->mr] = *table < 0 ? rows->zeros : rows->a + *table * rows->row_bytes;
    }
  }
}

static gemm_problem describe_gemm(const tenon_node *product, bool has_table) {
  const tenon_gemm_attrs *attrs = product->attrs;
  const tenon_type *b = &product->inputs[1]->type;
  const int64_t k = b->shape[b->rank - 1];
  gemm_problem problem = describe_dense(1, attrs->m, k, b->shape[0]);
  problem.a = attrs->a_panel > 0 ? (gemm_strides){0, 1, attrs->a_panel, attrs->a_offset}
                                 : (gemm_strides){0, attrs->a_stride, 1, attrs->a_offset};
  problem.a_panel = attrs->a_panel;
  if (has_table) {
    const int64_t room = product->inputs[0]->elements - attrs->a_offset - k;
    problem.source_rows = room < 0 || k == 0 ? 0 : room / attrs->a_stride + 1;
    problem.taps = b->shape[1];
    problem.find_rows = find_table_rows;
  }
  problem.b = (gemm_strides){0, 1, problem.taps * k};
  problem.y.rows = attrs->cm_stride;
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

static double cost(const tenon_step *step) {
  const gemm_problem problem = describe(step);
  return gemm_cost(step, &problem);
}

static tenon_status prepare(tenon_step *step) {
  const gemm_problem problem = describe(step);
  return gemm_prepare(step, &problem);
}

#define PRODUCT(operator_name)                                                             \
  {                                                                                        \
    .op = (operator_name), .features = PRODUCT_FEATURES, .cost = cost, .prepare = prepare, \
    .release = cpu_release, .run = gemm_run                                                \
  }

const tenon_kernel cpu_conv2d = PRODUCT("conv2d");
const tenon_kernel cpu_fully_connected = PRODUCT("fully_connected");
const tenon_kernel cpu_gemm = PRODUCT("gemm");
const tenon_kernel cpu_igemm = PRODUCT("igemm");
const tenon_kernel cpu_matmul = PRODUCT("matmul");
