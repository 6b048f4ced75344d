// Convolutions with one filter for each channel, which would give the GEMM microkernel one column.
// They share its table of rows and its last store.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gemm.h"

// 256 products of 8-bit values, less their zero points, stay below 2^24.
enum { MAX_TAPS = 256, MAX_PIXELS = 64, BLOCK_BYTES = 12 << 10, WIDEST_VECTOR = 16 };

typedef struct depthwise_plan {
  int64_t channels, pitch, taps;
  int64_t block_pixels, table_bytes, scratch_bytes;
  double cycles;
  char *zeros;  // a pixel of real zeros
  char bias[];  // as 32-bit sums
} depthwise_plan;

static int64_t taps_of(const tenon_node *conv) {
  const int64_t *w = conv->inputs[TENON_INPUT_W]->type.shape;
  return w[1] * w[2];
}

static const char *refuse(const tenon_step *step) {
  const int64_t *w = step->node->inputs[TENON_INPUT_W]->type.shape;
  const int64_t groups = ((const tenon_conv2d_attrs *)step->node->attrs)->groups;
  if (groups == 1 || w[0] != groups || w[3] != 1)
    return "it takes only one filter for each of several channels";
  return taps_of(step->node) > MAX_TAPS ? "it takes at most 256 taps" : NULL;
}

static double cost(const tenon_step *step) {
  return (double)step->node->outputs[0]->elements * (double)(taps_of(step->node) + 4) /
         variant_of(step)->kernels->lanes;
}

static void widen(const tenon_step *step, const tenon_tensor *from, int64_t first, int64_t count,
                  void *to) {
  const conversion how = {from->type.dtype, from->type.dtype == TENON_I32 ? TENON_I32 : TENON_F32,
                          from->type.quantization.zero_point};
  variant_of(step)->kernels->convert(
      &how, (const char *)from->data + first * tenon_dtype_size(how.from), to, count);
}

// As f32 [tap][channel].
static void fill_weights(const void *argument, void *packed) {
  const tenon_step *step = argument;
  const depthwise_plan *plan = step->state;
  for (int64_t channel = 0; channel < plan->pitch; channel++) {
    float filter[MAX_TAPS] = {0};
    if (channel < plan->channels)
      widen(step, step->node->inputs[TENON_INPUT_W], channel * plan->taps, plan->taps, filter);
    for (int64_t tap = 0; tap < plan->taps; tap++)
      ((float *)packed)[tap * plan->pitch + channel] = filter[tap];
  }
}

static tenon_status prepare(tenon_step *step) {
  const tenon_node *node = step->node;
  const tenon_type *w = &node->inputs[TENON_INPUT_W]->type;
  const int64_t pitch = tenon_round_up(w->shape[0], WIDEST_VECTOR);
  depthwise_plan *plan = calloc(1, sizeof *plan + 8 * pitch);
  if (plan == NULL) return step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  step->state = plan;
  *plan =
      (depthwise_plan){w->shape[0],          pitch,
                       taps_of(node),        tenon_min(BLOCK_BYTES / (4 * pitch) + 1, MAX_PIXELS),
                       .cycles = cost(step), .zeros = plan->bias + 4 * pitch};
  plan->table_bytes = tenon_round_up(plan->block_pixels * plan->taps * (int64_t)sizeof(char *), 64);
  plan->scratch_bytes = plan->table_bytes + 4 * plan->block_pixels * pitch;
  step->workspace_bytes = cpu_threads_for(step->host, plan->cycles) * plan->scratch_bytes;
  memset(plan->zeros, node->inputs[TENON_INPUT_X]->type.quantization.zero_point, 4 * pitch);
  if ((node->features & TENON_FEATURE_BIAS) != 0)
    widen(step, node->inputs[TENON_INPUT_BIAS], 0, plan->channels, plan->bias);
  char layout[96];
  (void)snprintf(layout, sizeof layout, "depthwise %d %d %jd", (int)w->dtype,
                 w->quantization.zero_point, (intmax_t)plan->taps);
  return step->host->pack(step, TENON_INPUT_W,
                          &(tenon_packing){layout, 4 * plan->taps * pitch, fill_weights, step});
}

static void run_pixels(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  static const int32_t no_terms[MAX_PIXELS];
  const tenon_call *call = argument;
  const tenon_node *node = call->step->node;
  const depthwise_plan *plan = call->step->state;
  const double *clamp = ((const tenon_conv2d_attrs *)node->attrs)->clamp;
  const tenon_type *x = &node->inputs[TENON_INPUT_X]->type;
  const int64_t pixel_bytes = plan->channels * tenon_dtype_size(x->dtype);
  const int64_t addend_bytes = node->scaling.count > 0 ? 4 * plan->channels : pixel_bytes;
  char *scratch = (char *)call->workspace.data + thread * plan->scratch_bytes;
  gemm_rows rows = {call,
                    .a = call->inputs[TENON_INPUT_X].data,
                    .row_bytes = pixel_bytes,
                    .zeros = plan->zeros,
                    .mr = 1,
                    .taps = plan->taps,
                    .table = (const char **)scratch};
  depthwise_block block = {x->dtype,       (float)x->quantization.zero_point,
                           rows.table,     call->inputs[TENON_INPUT_W].data,
                           plan->bias,     (float *)(scratch + plan->table_bytes),
                           plan->channels, plan->pitch,
                           plan->taps,     .clamp = {(float)clamp[0], (float)clamp[1]}};
  gemm_finish finish = {.dtype = x->dtype,
                        .columns = plan->channels,
                        .sums = (const char *)block.sums,
                        .sums_stride = 4 * plan->pitch,
                        .y_stride = pixel_bytes,
                        .addend_stride = addend_bytes,
                        .clamp = block.clamp,
                        .row_terms = no_terms,
                        .multipliers = node->scaling.multipliers,
                        .scaling = &node->scaling,
                        .rndnu = (node->features & TENON_FEATURE_RNDNU) != 0};
  for (rows.first = begin; rows.first < end; rows.first += rows.count) {
    rows.count = block.pixels = finish.rows = tenon_min(plan->block_pixels, end - rows.first);
    finish.y = (char *)call->outputs[0].data + rows.first * pixel_bytes;
    if ((node->features & TENON_FEATURE_RESIDUAL) != 0) {
      finish.addend =
          (const char *)call->inputs[TENON_INPUT_RESIDUAL].data + rows.first * addend_bytes;
    }
    if (finish.addend == NULL && node->scaling.count == 0) block.y = finish.y;
    find_pixels(&rows);
    kernels_of(call)->depthwise_block(&block);
    if (block.y == NULL) kernels_of(call)->gemm_finish(&finish);
  }
}

static tenon_status run(const tenon_call *call) {
  const depthwise_plan *plan = call->step->state;
  cpu_for_ranges(call->step->host, call->step->node->outputs[0]->elements / plan->channels, 1,
                 plan->cycles, run_pixels, call);
  return TENON_OK;
}

const tenon_kernel cpu_depthwise = {
    .op = "conv2d",
    .dtypes = CPU_REAL_DTYPES | TENON_DTYPE_BIT(TENON_QS8) | TENON_DTYPE_BIT(TENON_QU8),
    .features = PRODUCT_FEATURES,
    .refuse = refuse,
    .cost = cost,
    .prepare = prepare,
    .release = cpu_release,
    .run = run};
