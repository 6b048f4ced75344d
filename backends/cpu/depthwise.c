// Convolutions with one filter for each channel, which would give the GEMM microkernel one column.
// They share its last store.
#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gemm.h"
#include "last_store.h"
#include "pixels.h"
#include "streaming.h"

// 256 products of an 8-bit value and a 9-bit one stay below 2^24.
enum { MAX_TAPS = 256, RUN_PIXELS = 16 * DEPTHWISE_PIXELS, WIDEST_VECTOR = 16 };

typedef struct depthwise_plan {
  depthwise_run run;  // with no addresses but the bias's
  bool slides;        // a line of the table has every pixel, or else those of a single tap
  int64_t row_runs;
  int64_t row_bytes;  // of the input, from one row of the result to the next
  int64_t table_bytes, scratch_bytes;
  double cycles;
  float clamp[2];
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
  return taps_of(step->node) > MAX_TAPS ? "it takes at most 256 taps" : nullptr;
}

static double cost(const tenon_step *step) {
  const tenon_tensor *y = step->node->outputs[0];
  const int64_t channels = y->type.shape[3];
  const double vectors = (double)tenon_ceil_div(channels, variant_of(step)->kernels->lanes);
  return (double)y->elements / (double)channels * vectors *
             (0.6 * (double)taps_of(step->node) + 2) +
         cpu_memory_cycles(step->node->inputs[TENON_INPUT_X]->bytes) / 2;
}

// Less the zero point.
static void widen_filter(const tenon_step *step, int64_t channel, float filter[MAX_TAPS]) {
  const tenon_tensor *w = step->node->inputs[TENON_INPUT_W];
  const int64_t taps = taps_of(step->node);
  const conversion how = {w->type.dtype, TENON_F32, w->type.quantization.zero_point};
  variant_of(step)->kernels->convert(
      &how, (const char *)w->data + channel * taps * tenon_dtype_size(how.from), (char *)filter,
      taps);
}

// As f32 [tap][channel].
static void fill_weights(const void *argument, void *packed) {
  const tenon_step *step = argument;
  const depthwise_run *run = &((const depthwise_plan *)step->state)->run;
  for (int64_t channel = 0; channel < run->pitch; channel++) {
    float filter[MAX_TAPS] = {};
    if (channel < run->finish.columns) widen_filter(step, channel, filter);
    for (int64_t tap = 0; tap < run->lines * run->width; tap++)
      ((float *)packed)[tap * run->pitch + channel] = filter[tap];
  }
}

// The kernel multiplies the stored integers, so the bias takes back what the zero point adds. Where
// no sum can leave the whole numbers of f32 even with its bias, it stays in f32.
static void fill_bias(const tenon_step *step, int32_t zero_point) {
  depthwise_plan *plan = step->state;
  gemm_finish *finish = &plan->run.finish;
  gemm_widen_bias(step, 1, plan->run.pitch, plan->bias);
  if (!tenon_dtype_in(finish->dtype, TENON_DTYPES_QUANTIZED)) return;
  finish->has_real_sums =
      (step->node->features & (TENON_FEATURE_RESIDUAL | TENON_FEATURE_RNDNU)) == 0;
  int32_t *bias = (int32_t *)plan->bias;
  for (int64_t channel = 0; channel < finish->columns; channel++) {
    float filter[MAX_TAPS];
    widen_filter(step, channel, filter);
    int64_t reach = 0;
    for (int64_t tap = 0; tap < taps_of(step->node); tap++) {
      ((uint32_t *)bias)[channel] -= (uint32_t)(zero_point * (int32_t)filter[tap]);
      reach += UINT8_MAX * llabs((int64_t)filter[tap]);
    }
    finish->has_real_sums &= llabs(bias[channel]) + reach <= 1 << FLT_MANT_DIG;
  }
  for (int64_t channel = 0; finish->has_real_sums && channel < finish->columns; channel++)
    memcpy(&bias[channel], &(float){(float)bias[channel]}, sizeof(float));
}

// `pixels` is what either form works on.
static bool prefers_wide(const tenon_type *y, int64_t stride, const int64_t pixels[2]) {
  const int64_t channels = y->shape[3];
  // Pixels that share their cache sets lose a line before its second vector is read.
  const bool collides = y->dtype == TENON_F32 && channels * stride % 512 == 0;
  const int64_t weight = collides ? 200 : (stride == 1 ? 92 : 102);
  return channels >= 16 && 100 * pixels[1] * tenon_round_up(channels, 16) <
                               weight * pixels[0] * tenon_round_up(channels, 8);
}

static void describe_run(const tenon_step *step, depthwise_plan *plan) {
  const tenon_node *node = step->node;
  const tenon_conv2d_attrs *attrs = node->attrs;
  const int64_t *w = node->inputs[TENON_INPUT_W]->type.shape;
  const tenon_type *y = &node->outputs[0]->type;
  const int64_t pixels = tenon_min(y->shape[2], RUN_PIXELS);
  depthwise_run *run = &plan->run;
  plan->slides = attrs->dilation[1] == 1 && attrs->stride[1] <= 2;
  plan->row_runs = tenon_ceil_div(y->shape[2], RUN_PIXELS);
  const tenon_type *x = &node->inputs[TENON_INPUT_X]->type;
  plan->row_bytes = attrs->stride[0] * x->shape[2] * x->shape[3] * tenon_dtype_size(x->dtype);
  plan->clamp[0] = (float)attrs->clamp[0];
  plan->clamp[1] = (float)attrs->clamp[1];
  run->lines = plan->slides ? w[1] : w[1] * w[2];
  run->width = plan->slides ? w[2] : 1;
  run->stride = plan->slides ? attrs->stride[1] : 1;
  const int64_t tall = tenon_round_up(tenon_max(pixels - DEPTHWISE_FEW, 0), DEPTHWISE_PIXELS);
  const int64_t padded[2] = {tall + (tall < pixels ? DEPTHWISE_FEW : 0),
                             tenon_round_up(pixels, DEPTHWISE_FEW)};
  run->is_wide = variant_of(step)->kernels->lanes == 8 && prefers_wide(y, run->stride, padded);
  run->entries = (padded[run->is_wide] - 1) * run->stride + run->width;
  run->bias = plan->bias;
  run->finish = finish_of(node, w[0], plan->clamp);
  run->finish.sums_stride = 4 * run->pitch;
}

static tenon_status prepare(tenon_step *step) {
  const tenon_node *node = step->node;
  const tenon_type *w = &node->inputs[TENON_INPUT_W]->type;
  const int32_t zero_point = node->inputs[TENON_INPUT_X]->type.quantization.zero_point;
  // An odd count of cache lines keeps the taps out of each other's sets.
  const int64_t pitch = tenon_round_up(w->shape[0], WIDEST_VECTOR) | WIDEST_VECTOR;
  depthwise_plan *plan = calloc(1, sizeof *plan + 8 * pitch);
  if (plan == nullptr) return step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  step->state = plan;
  plan->run.pitch = pitch;
  describe_run(step, plan);
  plan->cycles = cost(step);
  plan->zeros = memset(plan->bias + 4 * pitch, zero_point, 4 * pitch);
  fill_bias(step, zero_point);
  plan->table_bytes =
      tenon_round_up(plan->run.lines * plan->run.entries * (int64_t)sizeof(char *), 64);
  const int32_t threads = cpu_threads_for(step->host, plan->cycles);
  // Prefetching costs time where the caches keep up, or where L1 has no room for the next pixels.
  const int64_t bytes = node->inputs[TENON_INPUT_X]->bytes + node->outputs[0]->bytes;
  const bool has_room = plan->run.finish.y_stride * plan->run.stride < 1536;
  plan->run.prefetches =
      has_room ? bytes / threads > cpu_cache_bytes() * 3 / 2 : outgrows_caches(step);
  plan->scratch_bytes = cpu_scratch_bytes(
      plan->table_bytes + DEPTHWISE_WAITING_BYTES + DEPTHWISE_PIXELS * plan->run.finish.sums_stride,
      threads);
  step->workspace_bytes = threads * plan->scratch_bytes;
  char layout[96];
  (void)snprintf(layout, sizeof layout, "depthwise %d %d %jd", (int)w->dtype,
                 w->quantization.zero_point, (intmax_t)taps_of(node));
  return step->host->pack(step, TENON_INPUT_W,
                          &(tenon_packing){layout, 4 * taps_of(node) * pitch, fill_weights, step});
}

// `at` is the image, row and column of the run's first pixel.
static void fill_table(const tenon_call *call, const int64_t at[3], const char **table) {
  const depthwise_plan *plan = call->step->state;
  const tenon_conv2d_attrs *attrs = call->step->node->attrs;
  const tenon_type *x = &call->step->node->inputs[TENON_INPUT_X]->type;
  const int64_t *w = call->step->node->inputs[TENON_INPUT_W]->type.shape;
  for (int64_t i = 0; i < w[1]; i++) {
    const int64_t row = at[1] * attrs->stride[0] - attrs->pad[0] + i * attrs->dilation[0];
    const pixel_line line =
        line_of_image(x, call->inputs[TENON_INPUT_X].data, at[0], row, plan->zeros);
    for (int64_t j = 0; j < (plan->slides ? 1 : w[2]); j++, table += plan->run.entries) {
      point_at_pixels(&line, at[2] * attrs->stride[1] - attrs->pad[1] + j * attrs->dilation[1],
                      plan->slides ? 1 : attrs->stride[1], plan->run.entries, table);
    }
  }
}

// Whether the table for the row above serves this one too, with an offset.
static bool follows_on(const tenon_node *conv, const int64_t at[3]) {
  const tenon_conv2d_attrs *attrs = conv->attrs;
  const int64_t top = at[1] * attrs->stride[0] - attrs->pad[0];
  const int64_t reach = (conv->inputs[TENON_INPUT_W]->type.shape[1] - 1) * attrs->dilation[0];
  return top >= attrs->stride[0] && top + reach < conv->inputs[TENON_INPUT_X]->type.shape[1];
}

// Moves a table down a row of the result. Only the padding at the sides has to be written, since it
// must stay where it is.
static void move_table(const depthwise_plan *plan, const char **table, int64_t *offset) {
  const char *before = (const char *)((uintptr_t)plan->zeros - (uintptr_t)*offset);
  const char *after = (const char *)((uintptr_t)before - (uintptr_t)plan->row_bytes);
  const int64_t count = plan->run.entries;
  for (int64_t line = 0; line < plan->run.lines; line++, table += count) {
    int64_t low = 0;
    while (low < count && table[low] == before) table[low++] = after;
    for (int64_t i = count - 1; i > low && table[i] == before; i--) table[i] = after;
  }
  *offset += plan->row_bytes;
}

static void run_pixels(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const tenon_call *call = argument;
  const depthwise_plan *plan = call->step->state;
  const int64_t *y = call->step->node->outputs[0]->type.shape;
  char *scratch = (char *)call->workspace.data + thread * plan->scratch_bytes;
  depthwise_run run = plan->run;
  run.table = (const char *const *)scratch;
  run.weights = call->inputs[TENON_INPUT_W].data;
  run.sums = scratch + plan->table_bytes;
  int64_t row = begin / plan->row_runs;
  int64_t at[3] = {row / y[1], row % y[1], begin % plan->row_runs * RUN_PIXELS};
  for (int64_t i = begin; i < end; i++) {
    if (i > begin && plan->row_runs == 1 && follows_on(call->step->node, at)) {
      move_table(plan, (const char **)scratch, &run.offset);
    } else {
      fill_table(call, at, (const char **)scratch);
      run.offset = 0;
    }
    run.finish.rows = tenon_min(y[2] - at[2], RUN_PIXELS);
    aim_finish(call, row * y[2] + at[2], 0, &run.finish);
    kernels_of(call)->depthwise(&run);
    at[2] += RUN_PIXELS;
    if (at[2] < y[2]) continue;
    at[2] = 0;
    row++;
    if (++at[1] < y[1]) continue;
    at[1] = 0;
    at[0]++;
  }
}

static tenon_status run(const tenon_call *call) {
  const depthwise_plan *plan = call->step->state;
  const int64_t *y = call->step->node->outputs[0]->type.shape;
  cpu_for_ranges(call->step->host, y[0] * y[1] * plan->row_runs, 1, plan->cycles, run_pixels, call);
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
