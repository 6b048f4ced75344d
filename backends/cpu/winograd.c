// 3×3 convolution with a stride of 1 by Winograd's method: a matrix product for each position of a
// transformed tile, with a row for each tile.
//
// A task is a block of tiles by some groups of filters. It transforms its tiles once, and then for
// each group multiplies at every position and transforms the products back.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gemm.h"
#include "last_store.h"
#include "pixels.h"

enum {
  LEAST_CHANNELS = 16,
  GROUP_FILTERS = 64,
  // Reals are summed in slices of channels, since the last transform magnifies their errors.
  SLICE_CHANNELS = 512,
  LEAST_BLOCK_TILES = 36,
  MAX_BLOCK_TILES = 96,
  LINE = 64,
};

typedef struct winograd_plan {
  const gemm_microkernel *micro;
  int32_t size, positions;
  int64_t channels, words, slice_words;
  int64_t filters, padded_filters, groups;
  int64_t tile_rows, tile_columns, tiles;
  int64_t block_tiles, blocks, task_groups, group_tasks;
  double cycles;

  // Each thread has its transformed tiles, their products and one tile's sums. The first two are
  // [tile][position].
  int64_t input_stride, product_stride;
  int64_t products_at, sums_at, scratch_bytes;

  gemm_finish finish;
  float clamp[2];
  char *zeros;  // a pixel of real zeros
  char bias[];  // as 32-bit sums
} winograd_plan;

// An odd count of cache lines keeps the positions out of each other's sets.
static int64_t odd_lines(int64_t bytes) {
  return (tenon_ceil_div(bytes, LINE) | 1) * LINE;
}

static winograd_plan start_plan(const tenon_step *step) {
  const int64_t *y = step->node->outputs[0]->type.shape;
  const int32_t size = variant_of(step)->winograd_size;
  winograd_plan plan = {variant_of(step)->microkernel,
                        size,
                        (size + 2) * (size + 2),
                        step->node->inputs[TENON_INPUT_X]->type.shape[3],
                        .filters = y[3],
                        .groups = tenon_ceil_div(y[3], GROUP_FILTERS),
                        .tile_rows = tenon_ceil_div(y[1], size),
                        .tile_columns = tenon_ceil_div(y[2], size)};
  plan.words = tenon_ceil_div(plan.channels, gemm_kr(plan.micro->arithmetic));
  plan.slice_words = gemm_is_integer(plan.micro->arithmetic) ? plan.words : SLICE_CHANNELS;
  plan.padded_filters = tenon_round_up(plan.filters, plan.micro->lanes);
  plan.tiles = y[0] * plan.tile_rows * plan.tile_columns;
  plan.input_stride = odd_lines(4 * plan.words);
  plan.product_stride = odd_lines(4 * tenon_min(plan.padded_filters, GROUP_FILTERS));
  return plan;
}

static int64_t weight_bytes(const winograd_plan *plan) {
  return INT64_C(4) * plan->positions * plan->words * plan->padded_filters;
}

// Whether the sums leave the transform its spare bits, whatever the input holds.
static bool sums_fit(const tenon_step *step) {
  const tenon_type *x = &step->node->inputs[TENON_INPUT_X]->type;
  const tenon_tensor *w = step->node->inputs[TENON_INPUT_W];
  const int64_t x_zero = x->quantization.zero_point + (x->dtype == TENON_QU8 ? 0 : 128);
  const int64_t most = (INT32_MAX >> winograd_spare_bits(variant_of(step)->winograd_size)) /
                       tenon_max(x_zero, UINT8_MAX - x_zero);
  const int64_t length = 9 * x->shape[3];
  const uint8_t flip = w->type.dtype == TENON_QU8 ? 0 : 0x80;
  const int32_t w_zero = w->type.quantization.zero_point + flip;
  for (int64_t filter = 0; length * UINT8_MAX > most && filter < w->type.shape[0]; filter++) {
    const uint8_t *codes = (const uint8_t *)w->data + filter * length;
    int64_t total = 0;
    for (int64_t i = 0; i < length; i++) total += abs((codes[i] ^ flip) - w_zero);
    if (total > most) return false;
  }
  return true;
}

static const char *refuse(const tenon_step *step) {
  const tenon_conv2d_attrs *attrs = step->node->attrs;
  const int64_t *w = step->node->inputs[TENON_INPUT_W]->type.shape;
  if (w[1] != 3 || w[2] != 3 || attrs->stride[0] != 1 || attrs->stride[1] != 1)
    return "it takes only 3x3 filters with a stride of 1";
  if (w[3] < LEAST_CHANNELS) return "it takes at least 16 channels";
  if (step->node->scaling.count > 0 && !sums_fit(step))
    return "with these weights, its sums could leave 32 bits";
  return nullptr;
}

// The cycles for one tile's transform of a vector of channels, in either direction.
static double transform_cycles(const winograd_plan *plan) {
  return plan->positions * (gemm_is_integer(plan->micro->arithmetic) ? 5.0 : 3.5);
}

static double task_cycles(const winograd_plan *plan, int64_t tiles, int64_t filters) {
  const int64_t lanes = plan->micro->lanes;
  const int64_t vectors = tenon_ceil_div(plan->channels, lanes) + tenon_ceil_div(filters, lanes);
  const double calls = 40.0 * (double)tenon_ceil_div(filters, GROUP_FILTERS);
  const double fetch =
      gemm_fetch_cycles(weight_bytes(plan)) * (double)filters / (double)plan->filters;
  return plan->positions * (gemm_block_cycles(plan->micro, tiles, filters, plan->words) + calls) +
         (double)tiles * ((double)vectors * transform_cycles(plan) + 150) + fetch / 2;
}

// Large blocks fetch the weights less often, and small ones stay in L2.
static int64_t most_block_tiles(const winograd_plan *plan) {
  const int64_t mr = plan->micro->mr;
  const int64_t bytes = plan->positions * (plan->input_stride + plan->product_stride);
  const int64_t fitting = cpu_cache_bytes() / 2 / bytes / mr * mr;
  return tenon_min(tenon_max(fitting, LEAST_BLOCK_TILES), MAX_BLOCK_TILES);
}

static double cycles_of(const winograd_plan *plan) {
  const int64_t blocks = tenon_ceil_div(plan->tiles, most_block_tiles(plan));
  const int64_t most = tenon_min(most_block_tiles(plan), plan->tiles);
  const double share = (double)plan->tiles / (double)(blocks * most);
  return (double)blocks * share * task_cycles(plan, most, plan->filters) +
         0.5 * gemm_fetch_cycles(weight_bytes(plan)) + 200;
}

static double cost(const tenon_step *step) {
  const winograd_plan plan = start_plan(step);
  return cycles_of(&plan);
}

// Keeps the grid of tasks that should end first.
static void cut_tasks(winograd_plan *plan, int32_t threads) {
  const int64_t mr = plan->micro->mr;
  double best = INFINITY;
  for (int64_t height = most_block_tiles(plan); height > 0; height -= mr / 2) {
    const int64_t blocks = tenon_ceil_div(plan->tiles, height);
    const int64_t tiles = tenon_ceil_div(plan->tiles, blocks);
    for (int64_t across = 1; across <= tenon_min(plan->groups, threads); across++) {
      const int64_t groups = tenon_ceil_div(plan->groups, across);
      const int64_t tasks = blocks * tenon_ceil_div(plan->groups, groups);
      const double time =
          task_cycles(plan, tiles, tenon_min(groups * GROUP_FILTERS, plan->filters)) *
          ((double)tenon_ceil_div(tasks, threads) + 0.1);
      if (time >= best) continue;
      best = time;
      plan->block_tiles = tiles;
      plan->task_groups = groups;
    }
  }
  plan->blocks = tenon_ceil_div(plan->tiles, plan->block_tiles);
  plan->group_tasks = tenon_ceil_div(plan->groups, plan->task_groups);
}

// The weights are packed as [group][position][slice][panel]. Returns the bytes before a slice, and
// the width of its group.
static int64_t locate_slice(const winograd_plan *plan, int64_t group, int64_t position,
                            int64_t word, int64_t *out_width) {
  const int64_t left = group * GROUP_FILTERS;
  *out_width = tenon_min(plan->padded_filters - left, GROUP_FILTERS);
  return 4 * (left * plan->positions * plan->words + (position * plan->words + word) * *out_width);
}

typedef struct weights_job {
  const tenon_step *step;
  char *packed;
} weights_job;

// Counts vectors of filters.
static void pack_vectors(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const weights_job *job = argument;
  const winograd_plan *plan = job->step->state;
  const tenon_tensor *w = job->step->node->inputs[TENON_INPUT_W];
  const int64_t size = tenon_dtype_size(w->type.dtype);
  const int64_t nr = plan->micro->nr;
  const int64_t lanes = plan->micro->lanes;
  const int64_t kr = gemm_kr(plan->micro->arithmetic);
  for (int64_t filter = begin * lanes; filter < end * lanes; filter += lanes) {
    for (int64_t word = 0; word < plan->words; word += plan->slice_words) {
      int64_t width = 0;
      char *slice = job->packed + locate_slice(plan, filter / GROUP_FILTERS, 0, word, &width);
      const int64_t words = tenon_min(plan->slice_words, plan->words - word);
      const int64_t panel_left = filter % GROUP_FILTERS / nr * nr;
      const winograd_filters filters = {
          plan->size,
          {(const char *)w->data + (filter * 9 * plan->channels + word * kr) * size, w->type.dtype,
           w->type.quantization.zero_point, tenon_min(words * kr, plan->channels - word * kr),
           tenon_min(lanes, plan->filters - filter), 1, 9 * plan->channels,
           (const char *)w->data + w->bytes},
          plan->channels * size,
          slice + 4 * (panel_left * words + filter % nr),
          4 * tenon_min(nr, width - panel_left),
          4 * plan->words * width};
      variant_of(job->step)->kernels->winograd_transform_filters(&filters);
    }
  }
}

static void fill_weights(const void *argument, void *packed) {
  const weights_job job = {argument, packed};
  const winograd_plan *plan = job.step->state;
  const int64_t lanes = plan->micro->lanes;
  cpu_for_ranges(job.step->host, plan->padded_filters / lanes, GROUP_FILTERS / lanes,
                 cpu_memory_cycles(4 * weight_bytes(plan)), pack_vectors, &job);
}

static tenon_status prepare(tenon_step *step) {
  const tenon_type *w = &step->node->inputs[TENON_INPUT_W]->type;
  const tenon_type *x = &step->node->inputs[TENON_INPUT_X]->type;
  const winograd_plan draft = start_plan(step);
  const int64_t bias_bytes = 4 * draft.padded_filters;
  winograd_plan *plan = calloc(1, sizeof *plan + bias_bytes + 4 * draft.channels);
  if (plan == nullptr) return step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  step->state = plan;
  *plan = draft;
  gemm_widen_bias(step, 1, plan->padded_filters, plan->bias);
  plan->zeros = memset(plan->bias + bias_bytes, x->quantization.zero_point, 4 * plan->channels);
  for (int32_t i = 0; i < 2; i++)
    plan->clamp[i] = (float)((const tenon_conv2d_attrs *)step->node->attrs)->clamp[i];
  plan->finish = finish_of(step->node, plan->filters, plan->clamp);
  plan->finish.sums_stride = plan->product_stride;
  plan->cycles = cycles_of(plan);
  const int32_t threads = cpu_threads_for(step->host, plan->cycles);
  cut_tasks(plan, threads);
  plan->products_at = plan->block_tiles * odd_lines(plan->positions * plan->input_stride);
  plan->sums_at =
      plan->products_at + plan->block_tiles * odd_lines(plan->positions * plan->product_stride);
  plan->scratch_bytes = cpu_scratch_bytes(
      plan->sums_at + (int64_t)plan->size * plan->size * plan->product_stride, threads);
  step->workspace_bytes = threads * plan->scratch_bytes;
  char layout[128];
  (void)snprintf(layout, sizeof layout, "%s %d %d %jd", step->kernel->name, (int)w->dtype,
                 w->quantization.zero_point, (intmax_t)plan->channels);
  return step->host->pack(step, TENON_INPUT_W,
                          &(tenon_packing){layout, weight_bytes(plan), fill_weights, step});
}

// The tiles of a task.
typedef struct block {
  const tenon_call *call;
  const winograd_plan *plan;
  char *scratch;
  int64_t count;
  int64_t corners[MAX_BLOCK_TILES][3];  // the image, row and column of each in the result
  const char *rows[MAX_BLOCK_TILES];
} block;

static void transform_tiles(block *work, int64_t first) {
  const winograd_plan *plan = work->plan;
  const tenon_node *node = work->call->step->node;
  const int64_t *pad = ((const tenon_conv2d_attrs *)node->attrs)->pad;
  const tenon_type *x = &node->inputs[TENON_INPUT_X]->type;
  winograd_input tile = {plan->size, x->dtype, x->quantization.zero_point, plan->channels,
                         .position_stride = plan->input_stride};
  for (int64_t t = 0; t < work->count; t++) {
    int64_t *at = work->corners[t];
    const int64_t line = (first + t) / plan->tile_columns;
    at[0] = line / plan->tile_rows;
    at[1] = line % plan->tile_rows * plan->size;
    at[2] = (first + t) % plan->tile_columns * plan->size;
    for (int32_t i = 0; i < plan->size + 2; i++) {
      const pixel_line pixels = line_of_image(x, work->call->inputs[TENON_INPUT_X].data, at[0],
                                              at[1] - pad[0] + i, plan->zeros);
      point_at_pixels(&pixels, at[2] - pad[1], 1, plan->size + 2, tile.pixels[i]);
    }
    work->rows[t] = tile.to = work->scratch + t * odd_lines(plan->positions * plan->input_stride);
    kernels_of(work->call)->winograd_transform_input(&tile);
  }
}

static void multiply(const block *work, int64_t group) {
  static const alignas(LINE) char no_sums[4 * GROUP_FILTERS];
  const winograd_plan *plan = work->plan;
  const gemm_microkernel *micro = plan->micro;
  const char *weights = work->call->inputs[TENON_INPUT_W].data;
  const int64_t strips = tenon_ceil_div(work->count, micro->mr);
  const int64_t ahead_step =
      tenon_min(tenon_ceil_div(INT64_C(4) * micro->nr, strips), INT64_C(4) * micro->lanes);
  gemm_block product = {work->count, .a = work->rows, .taps = 1, .start = no_sums,
                        .out_stride = odd_lines(plan->positions * plan->product_stride)};
  product.addend_stride = product.out_stride;
  for (int64_t position = 0; position < plan->positions; position++) {
    product.out = work->scratch + plan->products_at + position * plan->product_stride;
    for (int64_t word = 0; word < plan->words; word += plan->slice_words) {
      product.a_offset = position * plan->input_stride + 4 * word;
      product.words = tenon_min(plan->slice_words, plan->words - word);
      product.b = weights + locate_slice(plan, group, position, word, &product.columns);
      gemm_fetch_ahead(micro, product.b + 4 * product.words * product.columns,
                       weights + weight_bytes(plan), ahead_step, &product);
      product.addend = word > 0 ? product.out : nullptr;
      micro->run(&product);
    }
  }
}

static void transform_products(const block *work, int64_t group) {
  const winograd_plan *plan = work->plan;
  const int64_t *y = work->call->step->node->outputs[0]->type.shape;
  const int64_t left = group * GROUP_FILTERS;
  winograd_output tile = {plan->size, .position_stride = plan->product_stride,
                          .bias = plan->bias + 4 * left, .row_pixels = y[2],
                          .sums = work->scratch + plan->sums_at};
  for (int64_t t = 0; t < work->count; t++) {
    const int64_t *at = work->corners[t];
    tile.products =
        work->scratch + plan->products_at + t * odd_lines(plan->positions * plan->product_stride);
    tile.rows = tenon_min(plan->size, y[1] - at[1]);
    tile.finish = plan->finish;
    tile.finish.rows = tenon_min(plan->size, y[2] - at[2]);
    tile.finish.columns = tenon_min(GROUP_FILTERS, plan->filters - left);
    aim_finish(work->call, (at[0] * y[1] + at[1]) * y[2] + at[2], left, &tile.finish);
    kernels_of(work->call)->winograd_transform_output(&tile);
  }
}

// Tasks are numbered as [groups][block].
static void run_tasks(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  block work;
  work.call = argument;
  const winograd_plan *plan = work.plan = work.call->step->state;
  work.scratch = (char *)work.call->workspace.data + thread * plan->scratch_bytes;
  for (; begin < end; begin++) {
    const int64_t first = begin % plan->blocks * plan->block_tiles;
    const int64_t left = begin / plan->blocks * plan->task_groups;
    work.count = tenon_min(plan->block_tiles, plan->tiles - first);
    transform_tiles(&work, first);
    for (int64_t group = left; group < tenon_min(left + plan->task_groups, plan->groups); group++) {
      multiply(&work, group);
      transform_products(&work, group);
    }
  }
}

static tenon_status run(const tenon_call *call) {
  const winograd_plan *plan = call->step->state;
  cpu_for_ranges(call->step->host, plan->blocks * plan->group_tasks, 1, plan->cycles, run_tasks,
                 call);
  return TENON_OK;
}

const tenon_kernel cpu_winograd = {.op = "conv2d",
                                   .features = TENON_FEATURE_BIAS | TENON_FEATURE_CLAMP |
                                               TENON_FEATURE_RESIDUAL | TENON_FEATURE_RNDNU,
                                   .refuse = refuse,
                                   .cost = cost,
                                   .prepare = prepare,
                                   .release = cpu_release,
                                   .run = run};
