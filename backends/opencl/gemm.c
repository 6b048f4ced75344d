// The matrix kernels: their tiles, the split of k, and the choice among them.
#include <stdio.h>
#include <string.h>

#include "operators.h"
#include "products.h"

extern const char source_depthwise_cl[], source_gemm_common_cl[], source_gemm_cl[],
    source_gemm_mma_cl[], source_gemm_skinny_cl[];

enum { Y_OPERAND = 6 };  // in GEMM_OPERANDS

typedef struct tiling {
  const char *name;
  const char *source;
  int32_t bm, bn, bk;  // of a work-group; bk counts bytes on tensor cores, and else elements
  int32_t tm, tn;      // of a work-item, or of a tensor core's instruction
  int32_t group_size;
  int32_t local_bytes;
  int32_t stages;  // on tensor cores; else 0

  // Microseconds of one compute unit, fitted on an H100.
  double slice;    // for each slice of each work-group, when there are many
  double latency;  // for each slice of a work-group that runs alone
  double fixed;    // for each work-group's start and last stores
  double narrow;   // the factor on those for dtypes below f32
} tiling;

static const tiling tilings[] = {
    {"mma-128x256", source_gemm_mma_cl, 128, 256, 128, 16, 16, 256, 0, 4, 1.1, 1.1, 4, 1},
    {"mma-128x128", source_gemm_mma_cl, 128, 128, 128, 16, 16, 128, 0, 3, 0.55, 0.65, 2, 1},
    {"mma-128x64", source_gemm_mma_cl, 128, 64, 128, 16, 16, 128, 0, 4, 0.35, 0.42, 0.8, 1},
    {"mma-64x64", source_gemm_mma_cl, 64, 64, 128, 16, 16, 128, 0, 4, 0.21, 0.3, 0.4, 1},
    {"tile-128x128", source_gemm_cl, 128, 128, 8, 8, 8, 256, 16896, 0, 0.82, 1.0, 3, 1.1},
    {"tile-64x64", source_gemm_cl, 64, 64, 16, 8, 4, 128, 17408, 0, 0.47, 1.0, 0.5, 1.25},
    {"tile-16x64", source_gemm_cl, 16, 64, 32, 4, 4, 64, 22528, 0, 0.34, 1.5, 0.25, 1.4},
    {"skinny-4x16", source_gemm_skinny_cl, 4, 16, 256, 4, 4, 256, 16384, 0, 0.38, 0.7, 0.4, 2},
};

static int32_t slice_depth(const tiling *tile, tenon_dtype dtype) {
  return tile->stages > 0 ? tile->bk / tenon_dtype_size(dtype) : tile->bk;
}

// What each slice takes more on tensor cores, where an operand's rows do not start on 16 bytes and
// are copied element by element.
static double unaligned_latency(const tenon_step *step, const gemm_params *p) {
  const tiling *tile = step->kernel->data;
  const int64_t chunk = 16 / tenon_dtype_size(step->node->inputs[0]->type.dtype);
  const bool a_is_unaligned =
      (p->a_stride | p->a_batch | p->a_offset | p->depth.value) % chunk != 0;
  const bool b_is_unaligned = (p->b_stride | p->b_batch) % chunk != 0;
  return tile->stages > 0 ? 0.03 * (a_is_unaligned * tile->bm + b_is_unaligned * tile->bn) : 0;
}

static double estimate(const tenon_step *step, const gemm_params *p, int64_t slices) {
  const tiling *tile = step->kernel->data;
  const double units = (double)((const device *)step->instance)->compute_units;
  const double launch_time = 5.5;
  const double bytes_per_microsecond = 20e3;
  const double rounds = ceil((double)(p->batch * p->tiles_m * p->tiles_n * p->splits) / units);
  const double slow = unaligned_latency(step, p);
  double time = (double)slices * fmax(rounds * (tile->slice + slow / 3), tile->latency + slow) +
                rounds * tile->fixed;
  if (step->node->inputs[0]->type.dtype != TENON_F32) time *= tile->narrow;
  if (p->splits == 1) return time;
  // The second launch is enqueued while the first runs.
  const double partial_bytes = 8 * (double)(p->splits * p->batch * p->m * p->n);
  time +=
      launch_time / 2 + 0.03 * (double)p->splits + partial_bytes / bytes_per_microsecond / units;
  return fmax(time, 1.7 * launch_time + time / 100);
}

// Sets the tile counts and the best split of k, and returns its estimate.
static double cut(const tenon_step *step, gemm_params *p) {
  const device *on = step->instance;
  const tiling *tile = step->kernel->data;
  const int64_t depth = slice_depth(tile, step->node->inputs[0]->type.dtype);
  p->tiles_m = tenon_ceil_div(p->m, tile->bm);
  p->tiles_n = tenon_ceil_div(p->n, tile->bn);
  const int64_t slices = tenon_max(tenon_ceil_div(p->k, depth), 1);
  const int64_t most =
      tenon_min(8 * on->compute_units / (p->batch * p->tiles_m * p->tiles_n), slices);
  gemm_params tried = *p;
  double best = INFINITY;
  for (int64_t splits = 1; splits <= tenon_max(most, 1); splits += 1 + splits / 8) {
    const int64_t each = tenon_ceil_div(slices, splits);
    tried.split_depth = each * depth;
    tried.splits = tenon_ceil_div(slices, each);
    const double time = estimate(step, &tried, each);
    if (time >= best) continue;
    best = time;
    *p = tried;
  }
  return best;
}

static double cost(const tenon_step *step) {
  gemm_problem made = describe_product(step->node);
  return cut(step, &made.params);
}

// Gives all of a launch but its count of work-groups.
static tenon_status start_launch(tenon_step *step, const gemm_problem *made, launch *pass) {
  const tiling *tile = step->kernel->data;
  *pass = (launch){.program.sources = {source_gemm_common_cl, tile->source},
                   .kernel = "gemm",
                   .group_size = tile->group_size,
                   .operands = {{OPERAND_INPUT, 0},
                                {OPERAND_INPUT, 1},
                                {OPERAND_INPUT, TENON_INPUT_BIAS},
                                {OPERAND_INPUT, TENON_INPUT_RESIDUAL},
                                {OPERAND_INPUT, TENON_INPUT_TABLE},
                                {OPERAND_TABLE},
                                {OPERAND_OUTPUT, 0},
                                {OPERAND_WORKSPACE, 0}}};
  const tenon_dtype dtype = step->node->inputs[0]->type.dtype;
  add_common_options(pass, step->node, dtype, tenon_max(made->largest, step->workspace_bytes));
  add_options(
      pass, " -DBM=%d -DBN=%d -DBK=%d -DTM=%d -DTN=%d -DA_FORM=%d -DB_ALONG_K=%d -DY_IN_BLOCKS=%d",
      tile->bm, tile->bn, slice_depth(tile, dtype), tile->tm, tile->tn, made->a_form,
      made->b_along_k, made->params.y_block > 0);
  add_options(pass, " -DITEMS=%d", tile->group_size);
  if (tile->stages > 0)
    add_options(pass, " -DSTAGES=%d -DB_HAS_ZERO=%d", tile->stages, made->params.b_zero != 0);
  // Two work-groups of 256 then fit a compute unit.
  if (((const device *)step->instance)->nvidia_generation > 0 && tile->group_size == 256 &&
      tile->stages == 0)
    add_options(pass, " -cl-nv-maxrregcount=128");
  return step->node->scaling.count > 0 ? plan_multipliers(step) : TENON_OK;
}

static tenon_status prepare(tenon_step *step) {
  gemm_problem made = describe_product(step->node);
  gemm_params *p = &made.params;
  cut(step, p);
  const int64_t quads = p->batch * p->m * p->quads.value;
  if (p->splits > 1) step->workspace_bytes = 16 * p->splits * quads;
  launch pass;
  TENON_TRY(start_launch(step, &made, &pass));
  pass.groups = p->batch * p->tiles_m * p->tiles_n * p->splits;
  if (p->splits == 1) return plan_launch(step, &pass, p, sizeof *p);

  // Each buffer adds to the cost of a launch, so neither gets those that only the other needs.
  const operand none = {OPERAND_INPUT, step->node->input_count};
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
             ? NULL
             : "it takes only one filter for each of several channels";
}

static void transpose_filters(const void *argument, void *packed) {
  const tenon_tensor *w = argument;
  const int64_t channels = w->type.shape[0];
  const int64_t taps = w->elements / channels;
  const int64_t size = tenon_dtype_size(w->type.dtype);
  for (int64_t i = 0; i < w->elements; i++) {
    memcpy((char *)packed + (i % taps * channels + i / taps) * size,
           (const char *)w->data + i * size, size);
  }
}

static tenon_status prepare_depthwise(tenon_step *step) {
  const tenon_tensor *w = step->node->inputs[TENON_INPUT_W];
  gemm_problem made = describe_product(step->node);
  gemm_params *p = &made.params;
  made.a_form = A_IMAGE;
  p->n = p->batch;
  p->quads = make_divisor(tenon_ceil_div(p->n, 4));
  char layout[64];
  (void)snprintf(layout, sizeof layout, "depthwise %jd %jd", (intmax_t)p->n, (intmax_t)p->k);
  TENON_TRY(step->host->pack(step, TENON_INPUT_W,
                             &(tenon_packing){layout, w->bytes, transpose_filters, w}));
  launch pass;
  TENON_TRY(start_launch(step, &made, &pass));
  pass.groups = tenon_ceil_div(p->m * p->quads.value, pass.group_size);
  return plan_launch(step, &pass, p, sizeof *p);
}

// The tensor-core kernels declare more local memory than the driver admits to having, so they are
// offered only on the generation where they have been swept.
static bool fits(const device *on, const tiling *tile) {
  if (tile->stages > 0) return on->nvidia_generation == 9;
  return tile->group_size <= on->max_group_size && tile->local_bytes <= on->local_bytes;
}

static tenon_kernel make_row(const tiling *tile, const char *op) {
  return (tenon_kernel){
      .name = tile->name,
      .op = op,
      .dtypes = (tile->stages > 0 ? TENON_DTYPES_HALF : OPENCL_REAL_DTYPES) |
                TENON_DTYPE_BIT(TENON_QS8) | TENON_DTYPE_BIT(TENON_QU8),
      .features = TENON_FEATURE_BIAS | TENON_FEATURE_CLAMP | TENON_FEATURE_RESIDUAL |
                  TENON_FEATURE_GROUPS | TENON_FEATURE_DILATION | TENON_FEATURE_TRANSPOSE |
                  TENON_FEATURE_RNDNU | TENON_FEATURE_OLD_OUTPUT | TENON_FEATURE_PACKED_A,
      .tile = {tile->tm, tile->tn, 1, 1, tile->bk},
      .data = tile,
      .cost = cost,
      .prepare = prepare};
}

int32_t product_rows(const device *on, tenon_kernel *rows) {
  static const tiling depthwise = {"depthwise", source_depthwise_cl, 1, 4, 1, 1, 4, 64};
  int32_t count = 0;
  if (fits(on, &depthwise)) {
    rows[count] = make_row(&depthwise, "conv2d");
    rows[count].refuse = refuse_depthwise;
    rows[count].cost = NULL;
    rows[count++].prepare = prepare_depthwise;
  }
  for (const tiling *tile = tilings; tile < tilings + TENON_COUNT(tilings); tile++) {
    for (int32_t i = 0; fits(on, tile) && product_name(i) != NULL; i++)
      rows[count++] = make_row(tile, product_name(i));
  }
  return count;
}
