// The operators that multiply matrices: their tiles, the split of k, and the choice among them.
#include <string.h>

#include "operators.h"

extern const char source_gemm_common_cl[], source_gemm_cl[];

typedef struct tiling {
  const char *name;
  int32_t bm, bn, bk;  // of a work-group
  int32_t tm, tn;      // of a work-item
  double efficiency;   // the share of a busy compute unit's multiply-adds that it uses
} tiling;

static const tiling tilings[] = {
    {"tile-128x128", 128, 128, 8, 8, 8, 0.70},
    {"x1", 128, 128, 16, 8, 8, 0.1},
    {"x2", 128, 128, 8, 16, 8, 0.1},
    {"x3", 128, 64, 16, 8, 8, 0.1},
    {"x4", 64, 64, 16, 8, 4, 0.1},
    {"tile-64x64", 64, 64, 16, 4, 4, 0.48},
    {"tile-16x64", 16, 64, 32, 4, 4, 0.30},
};

typedef struct problem {
  gemm_params params;
  int32_t a_form;
  bool b_along_k;
  int64_t largest;  // index that the kernel forms, beyond the tensors' own
} problem;

static problem describe_dense(int64_t batch, int64_t m, int64_t k, int64_t n) {
  return (problem){.params = {.batch = batch, .m = m, .n = n, .k = k,
                              .a_batch = m * k, .a_stride = k, .b_batch = k * n, .b_stride = n,
                              .y_batch = m * n, .y_stride = n, .low = -INFINITY, .high = INFINITY},
                   .a_form = A_ROWS};
}

static void set_clamp(gemm_params *params, const double clamp[2]) {
  params->low = (float)clamp[0];
  params->high = (float)clamp[1];
}

static problem describe_conv2d(const tenon_node *conv) {
  const tenon_conv2d_attrs *attrs = conv->attrs;
  const int64_t *x = conv->inputs[TENON_INPUT_X]->type.shape;
  const int64_t *w = conv->inputs[TENON_INPUT_W]->type.shape;
  const int64_t *y = conv->outputs[0]->type.shape;
  problem made = describe_dense(attrs->groups, y[0] * y[1] * y[2], w[1] * w[2] * w[3], w[0] / attrs->groups);
  gemm_params *p = &made.params;
  p->a_batch = p->depth = w[3];
  p->a_stride = x[3];
  p->b_stride = p->k;
  p->y_batch = p->column_batch = p->n;
  p->y_stride = w[0];
  p->height = x[1];
  p->width = x[2];
  p->out_height = y[1];
  p->out_width = y[2];
  p->kernel_width = w[2];
  bool pointwise = w[1] * w[2] == 1;
  for (int32_t axis = 0; axis < 2; axis++) {
    p->stride[axis] = attrs->stride[axis];
    p->pad[axis] = attrs->pad[axis];
    p->dilation[axis] = attrs->dilation[axis];
    pointwise &= attrs->stride[axis] == 1 && x[axis + 1] == y[axis + 1];
    made.largest += x[axis + 1] + attrs->pad[axis] + attrs->pad[axis + 2] + attrs->dilation[axis];
  }
  set_clamp(p, attrs->clamp);
  made.a_form = pointwise ? A_ROWS : A_IMAGE;
  made.b_along_k = true;
  return made;
}

static problem describe_fully_connected(const tenon_node *layer) {
  const int64_t *x = layer->inputs[TENON_INPUT_X]->type.shape;
  problem made = describe_dense(1, x[0], x[1], layer->outputs[0]->type.shape[1]);
  set_clamp(&made.params, ((const tenon_fully_connected_attrs *)layer->attrs)->clamp);
  return made;
}

static problem describe_matmul(const tenon_node *product) {
  const tenon_matmul_attrs *attrs = product->attrs;
  const int64_t *y = product->outputs[0]->type.shape;
  problem made = describe_dense(y[0], y[1], product->inputs[0]->type.shape[attrs->transpose_a ? 1 : 2], y[2]);
  if (attrs->transpose_a) {
    made.a_form = A_TRANSPOSED;
    made.params.a_stride = y[1];
  }
  made.b_along_k = attrs->transpose_b;
  if (attrs->transpose_b) made.params.b_stride = made.params.k;
  return made;
}

static const struct {
  const char *op;
  problem (*describe)(const tenon_node *node);
} operators[] = {
    {"conv2d", describe_conv2d},
    {"fully_connected", describe_fully_connected},
    {"matmul", describe_matmul},
};

static problem describe(const tenon_node *node) {
  int32_t index = 0;
  while (strcmp(operators[index].op, node->op) != 0) index++;
  problem made = operators[index].describe(node);
  gemm_params *p = &made.params;
  p->has_bias = (node->features & TENON_FEATURE_BIAS) != 0;
  p->has_residual = (node->features & TENON_FEATURE_RESIDUAL) != 0;
  p->rndnu = (node->features & TENON_FEATURE_RNDNU) != 0;
  p->a_zero = node->inputs[0]->type.quantization.zero_point;
  p->b_zero = node->inputs[1]->type.quantization.zero_point;
  p->y_zero = node->scaling.zero_point;
  if (node->scaling.count > 0) set_clamp(p, (const double[]){node->scaling.low, node->scaling.high});
  return made;
}

static int64_t group_size(const tiling *tile) {
  return (int64_t)(tile->bm / tile->tm) * (tile->bn / tile->tn);
}

// In cycles of a compute unit that does 128 multiply-adds in each.
static double estimate(const device *on, const tiling *tile, const gemm_params *p) {
  enum { LAUNCH = 5000, SLICE_LATENCY = 900, BYTES_PER_CYCLE = 12 };
  const double groups = (double)(p->batch * p->tiles_m * p->tiles_n * p->splits);
  const double rounds = ceil(groups / (double)on->compute_units);
  const double slices = (double)tenon_ceil_div(p->split_depth, tile->bk) + 1;
  const double slice = tile->bm * tile->bn * tile->bk / 128.0 / tile->efficiency;
  // A unit's first group waits for each slice; the others fill its gaps.
  const double time = slices * fmax(rounds * slice, slice + SLICE_LATENCY / 2.0);
  if (p->splits == 1) return time;
  const double partial_bytes = 8 * (double)(p->splits * p->batch * p->m * p->n);
  return time + LAUNCH + 50 * (double)p->splits + partial_bytes / BYTES_PER_CYCLE / (double)on->compute_units;
}

// Sets the tile counts and the best split of k, and returns its estimate.
static double cut(const device *on, const tiling *tile, gemm_params *p) {
  p->tiles_m = tenon_ceil_div(p->m, tile->bm);
  p->tiles_n = tenon_ceil_div(p->n, tile->bn);
  const int64_t slices = tenon_max(tenon_ceil_div(p->k, tile->bk), 1);
  const int64_t most = 8 * on->compute_units / (p->batch * p->tiles_m * p->tiles_n);
  gemm_params tried = *p;
  double best = INFINITY;
  for (int64_t splits = 1; splits <= tenon_max(tenon_min(most, slices), 1); splits += 1 + splits / 8) {
    tried.split_depth = tenon_ceil_div(slices, splits) * tile->bk;
    tried.splits = tenon_ceil_div(slices * tile->bk, tried.split_depth);
    const double time = estimate(on, tile, &tried);
    if (time >= best) continue;
    best = time;
    *p = tried;
  }
  return best;
}

static double cost(const tenon_step *step) {
  problem made = describe(step->node);
  return cut(step->instance, step->kernel->data, &made.params);
}

static tenon_status prepare(tenon_step *step) {
  const device *on = step->instance;
  const tiling *tile = step->kernel->data;
  const tenon_node *node = step->node;
  problem made = describe(node);
  gemm_params *p = &made.params;
  cut(on, tile, p);
  const int64_t quads = p->batch * p->m * tenon_ceil_div(p->n, 4);
  if (p->splits > 1) step->workspace_bytes = 16 * p->splits * quads;
  if (node->scaling.count > 0) {
    TENON_TRY(plan_table(step, node->scaling.multipliers, node->scaling.count * (int64_t)sizeof(float)));
  }

  launch pass = {.program.sources = {source_gemm_common_cl, source_gemm_cl},
                 .kernel = "gemm",
                 .groups = p->batch * p->tiles_m * p->tiles_n * p->splits,
                 .group_size = group_size(tile),
                 .operands = {{OPERAND_INPUT, 0}, {OPERAND_INPUT, 1}, {OPERAND_INPUT, TENON_INPUT_BIAS},
                              {OPERAND_INPUT, TENON_INPUT_RESIDUAL}, {OPERAND_TABLE}, {OPERAND_OUTPUT, 0},
                              {OPERAND_WORKSPACE, 0}}};
  add_common_options(&pass, node, node->inputs[0]->type.dtype, tenon_max(made.largest, step->workspace_bytes));
  add_options(&pass, " -DBM=%d -DBN=%d -DBK=%d -DTM=%d -DTN=%d -DA_FORM=%d -DB_ALONG_K=%d", tile->bm,
              tile->bn, tile->bk, tile->tm, tile->tn, made.a_form, made.b_along_k);
  // Two work-groups of 256 then fit a compute unit.
  if (on->nvidia_generation > 0 && pass.group_size == 256) add_options(&pass, " -cl-nv-maxrregcount=128");
  TENON_TRY(plan_launch(step, &pass, p, sizeof *p));
  if (p->splits == 1) return TENON_OK;
  pass.kernel = "gemm_combine";
  pass.group_size = tenon_min(usual_group_size(on), 64);
  pass.groups = tenon_ceil_div(quads, pass.group_size);
  return plan_launch(step, &pass, p, sizeof *p);
}

int32_t product_rows(const device *on, tenon_kernel *rows) {
  int32_t count = 0;
  for (const tiling *tile = tilings; tile < tilings + TENON_COUNT(tilings); tile++) {
    const int64_t local_bytes = INT64_C(8) * tile->bk * (tile->bm + tile->bn + 8);
    if (group_size(tile) > on->max_group_size || local_bytes > on->local_bytes) continue;
    for (int32_t i = 0; i < TENON_COUNT(operators); i++) {
      rows[count++] = (tenon_kernel){
          .name = tile->name,
          .op = operators[i].op,
          .dtypes = OPENCL_REAL_DTYPES | TENON_DTYPE_BIT(TENON_QS8) | TENON_DTYPE_BIT(TENON_QU8),
          .features = TENON_FEATURE_BIAS | TENON_FEATURE_CLAMP | TENON_FEATURE_RESIDUAL |
                      TENON_FEATURE_GROUPS | TENON_FEATURE_DILATION | TENON_FEATURE_TRANSPOSE |
                      TENON_FEATURE_RNDNU,
          .tile = {tile->bm, tile->bn, 1, 1, tile->bk},
          .data = tile,
          .cost = cost,
          .prepare = prepare};
    }
  }
  return count;
}
