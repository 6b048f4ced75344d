// The matrix kernels' rows and launches.
#include "gemm_realign.h"
#include "gemm_tiles.h"
#include "gemm_weights.h"
#include "operators.h"
#include "products.h"

static const unsigned char depthwise_cl[] = {
#embed "kernels/depthwise.cl"
    , 0};
static const unsigned char gemm_common_cl[] = {
#embed "kernels/gemm_common.cl"
    , 0};
static const unsigned char gemm_cl[] = {
#embed "kernels/gemm.cl"
    , 0};
static const unsigned char gemm_mma_cl[] = {
#embed "kernels/gemm_mma.cl"
    , 0};
static const unsigned char gemm_skinny_cl[] = {
#embed "kernels/gemm_skinny.cl"
    , 0};
static const unsigned char gemm_staging_cl[] = {
#embed "kernels/gemm_staging.cl"
    , 0};
static const unsigned char gemm_tf32x3_cl[] = {
#embed "kernels/gemm_tf32x3.cl"
    , 0};
static const unsigned char gemm_wgmma_cl[] = {
#embed "kernels/gemm_wgmma.cl"
    , 0};
static const unsigned char wgmma_cl[] = {
#embed "kernels/wgmma.cl"
    , 0};

enum { MULTIPLIERS_OPERAND = 5, Y_OPERAND };  // in gemm_places

#define CODE_DTYPES (TENON_DTYPE_BIT(TENON_QS8) | TENON_DTYPE_BIT(TENON_QU8))

static const struct {
  const unsigned char *sources[MAX_SOURCES - 1];
  uint32_t dtypes;
} engines[] = {
    [ENGINE_DEPTHWISE] = {{depthwise_cl}, OPENCL_REAL_DTYPES | CODE_DTYPES},
    [ENGINE_SKINNY] = {{gemm_skinny_cl}, OPENCL_REAL_DTYPES | CODE_DTYPES},
    [ENGINE_TILE] = {{gemm_cl}, OPENCL_REAL_DTYPES | CODE_DTYPES},
    [ENGINE_MMA] = {{gemm_staging_cl, gemm_mma_cl}, TENON_DTYPES_HALF | CODE_DTYPES},
    [ENGINE_WGMMA] = {{gemm_staging_cl, wgmma_cl, gemm_wgmma_cl}, TENON_DTYPES_HALF},
    [ENGINE_TF32X3] = {{gemm_staging_cl, wgmma_cl, gemm_tf32x3_cl}, TENON_DTYPE_BIT(TENON_F32)},
};

// The rows of a constant B are packed to start on a line if they are long, and else on 16 bytes,
// unless they are far shorter.
static gemm_problem describe_packed(const tenon_node *node, weight_layout *out_layout) {
  gemm_problem made = describe_product(node);
  gemm_params *p = &made.params;
  const tenon_tensor *b = node->inputs[1];
  *out_layout = (weight_layout){};
  if (b->data == nullptr || b->elements == 0) return made;
  const int64_t size = tenon_dtype_size(b->type.dtype);
  const int64_t chunk =
      p->b_stride > 2 ? (p->b_stride * size > INT64_C(4) * LINE_BYTES ? LINE_BYTES : 16) / size : 1;
  *out_layout =
      (weight_layout){b->elements / p->b_stride, p->b_stride, tenon_round_up(p->b_stride, chunk)};
  p->b_batch = p->b_batch / p->b_stride * out_layout->stride;
  p->b_stride = out_layout->stride;
  made.largest = tenon_max(made.largest, out_layout->rows * out_layout->stride);
  return made;
}

// Three tf32 products lose up to 8 times as much of a term as one f32 product does, which only a
// long enough sum makes up for.
static const char *refuse_short_sums(const tenon_step *step) {
  return describe_product(step->node).params.k < 32 ? "k is below 32" : nullptr;
}

// Completes the problem in the quickest way, and returns its estimate.
static double choose_way(const tenon_step *step, gemm_problem *made) {
  const gemm_problem given = *made;
  const tiling *tile = step->kernel->data;
  double best = cut_product(step, made);
  // The bits are for copies of A and of B.
  for (int32_t copies = 1; tile->stages > 0 && copies < 4; copies++) {
    gemm_problem tried = given;
    if (((copies & 1) != 0 && !realign_input(step->node, 0, &tried)) ||
        ((copies & 2) != 0 && !realign_input(step->node, 1, &tried)))
      continue;
    const double time = cut_product(step, &tried);
    if (time < best) *made = tried;
    best = fmin(best, time);
  }
  return best;
}

static double cost(const tenon_step *step) {
  weight_layout layout;
  gemm_problem made = describe_packed(step->node, &layout);
  return choose_way(step, &made);
}

// Gives all of a launch but its count of work-groups.
static tenon_status start_launch(tenon_step *step, const gemm_problem *made,
                                 const weight_layout *layout, launch *pass) {
  const device *on = step->instance;
  const tiling *tile = step->kernel->data;
  const unsigned char *const *sources = engines[tile->engine].sources;
  *pass =
      (launch){.program = {{gemm_common_cl, sources[0], sources[1], sources[2]},
                           .has_wgmma = tile->engine >= ENGINE_WGMMA},
               .kernel = "gemm",
               .group_size = tile->group_size,
               .operands = {{OPERAND_INPUT, 0},
                            {OPERAND_INPUT, 1},
                            {OPERAND_NONE},
                            {OPERAND_INPUT, TENON_INPUT_RESIDUAL},
                            {OPERAND_INPUT, TENON_INPUT_TABLE},
                            {OPERAND_NONE},
                            {OPERAND_OUTPUT, 0},
                            {OPERAND_WORKSPACE, 0},
                            {made->params.joins == JOIN_LATER ? OPERAND_NONE : OPERAND_COUNTERS}}};
  const tenon_dtype dtype = step->node->inputs[0]->type.dtype;
  add_common_options(pass, step->node, dtype, tenon_max(made->largest, step->workspace_bytes));
  add_options(
      pass, " -DBM=%d -DBN=%d -DBK=%d -DTM=%d -DTN=%d -DA_FORM=%d -DB_ALONG_K=%d -DY_IN_BLOCKS=%d",
      tile->bm, tile->bn, slice_depth(tile, dtype), tile->tm, tile->tn, made->a_form,
      made->b_along_k, made->params.y_block > 0);
  add_options(pass, " -DITEMS=%d -DHAS_COUNTERS=%d", tile->group_size, on->has_counters);
  if (tile->stages > 0) {
    add_options(pass, " -DSTAGES=%d -DB_HAS_ZERO=%d -DWGMMA=%d", tile->stages,
                made->params.b_zero != 0, pass->program.has_wgmma);
  }
  if (on->nvidia_generation > 0 && tile->registers > 0)
    add_options(pass, " -cl-nv-maxrregcount=%d", tile->registers);
  return pack_weights(step, layout, &pass->operands[TENON_INPUT_BIAS],
                      &pass->operands[MULTIPLIERS_OPERAND]);
}

static tenon_status prepare(tenon_step *step) {
  weight_layout layout;
  gemm_problem made = describe_packed(step->node, &layout);
  choose_way(step, &made);
  const gemm_params *p = &made.params;
  const int64_t splits = p->splits.value;
  const int64_t quads = p->batch * p->m * p->quads.value;
  if (splits > 1) step->workspace_bytes = 16 * splits * quads;
  launch pass;
  TENON_TRY(start_launch(step, &made, &layout, &pass));
  TENON_TRY(plan_realigning(step, &made, pass.operands));
  pass.groups = p->batch * p->tiles.value * splits;
  if (splits == 1 || p->joins != JOIN_LATER) return plan_launch(step, &pass, p, sizeof *p);

  // Each buffer adds to the cost of a launch, so neither gets those that only the other needs.
  const operand none = {OPERAND_NONE};
  launch first = pass;
  gemm_params partial = *p;
  partial.has_bias = false;
  first.operands[TENON_INPUT_BIAS] = first.operands[TENON_INPUT_RESIDUAL] =
      first.operands[Y_OPERAND] = none;
  TENON_TRY(plan_launch(step, &first, &partial, sizeof partial));
  pass.operands[0] = pass.operands[1] = none;
  pass.kernel = "gemm_combine";
  pass.group_size = tenon_min(usual_group_size(step->instance), 64);
  pass.groups = tenon_ceil_div(quads, pass.group_size);
  return plan_launch(step, &pass, p, sizeof *p);
}

static const char *refuse_depthwise(const tenon_step *step) {
  const gemm_params p = describe_product(step->node).params;
  return p.batch > 1 && p.n == 1 && p.a_batch == 1
             ? nullptr
             : "it takes only one filter for each of several channels";
}

static tenon_status prepare_depthwise(tenon_step *step) {
  gemm_problem made = describe_product(step->node);
  gemm_params *p = &made.params;
  made.a_form = A_IMAGE;
  p->n = p->batch;
  p->quads = make_divisor(tenon_ceil_div(p->n, 4));
  launch pass;
  TENON_TRY(start_launch(step, &made, &(weight_layout){p->n, p->k, p->k, true}, &pass));
  pass.groups = tenon_ceil_div(p->m * p->quads.value, pass.group_size);
  return plan_launch(step, &pass, p, sizeof *p);
}

// The tensor-core kernels declare more local memory than the driver admits to having, so they are
// offered only on the generation where they have been swept.
static bool fits(const device *on, const tiling *tile) {
  if (tile->engine >= ENGINE_WGMMA) return on->has_wgmma;
  if (tile->engine == ENGINE_MMA) return on->nvidia_generation == 9;
  return tile->group_size <= on->max_group_size && tile->local_bytes <= on->local_bytes;
}

static tenon_kernel make_row(const tiling *tile, const char *op) {
  return (tenon_kernel){
      .name = tile->name,
      .op = op,
      .dtypes = engines[tile->engine].dtypes,
      .features = TENON_FEATURE_BIAS | TENON_FEATURE_CLAMP | TENON_FEATURE_RESIDUAL |
                  TENON_FEATURE_GROUPS | TENON_FEATURE_DILATION | TENON_FEATURE_TRANSPOSE |
                  TENON_FEATURE_RNDNU | TENON_FEATURE_OLD_OUTPUT | TENON_FEATURE_PACKED_A,
      .tile = {tile->tm, tile->tn, 1, 1, tile->bk},
      .data = tile,
      .refuse = tile->engine == ENGINE_TF32X3 ? refuse_short_sums : nullptr,
      .cost = cost,
      .prepare = prepare};
}

int32_t product_rows(const device *on, tenon_kernel *rows) {
  static const tiling depthwise = {"depthwise", ENGINE_DEPTHWISE, 1, 4, 1, 1, 4, 128};
  int32_t count = 0;
  if (fits(on, &depthwise)) {
    rows[count] = make_row(&depthwise, "conv2d");
    rows[count].refuse = refuse_depthwise;
    rows[count].cost = nullptr;
    rows[count++].prepare = prepare_depthwise;
  }
  for (int32_t index = 0; tiling_at(index) != nullptr; index++) {
    const tiling *tile = tiling_at(index);
    for (int32_t i = 0; fits(on, tile) && product_name(i) != nullptr; i++)
      rows[count++] = make_row(tile, product_name(i));
  }
  return count;
}
