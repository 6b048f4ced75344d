// max_pool2d and its gradient. Threads share out the pixels of the result, or where the gradient is
// scattered, bands of its rows.
#include <stdatomic.h>
#include <stdlib.h>

#include "streaming.h"

enum { MAX_BAND_BYTES = 4 << 20 };
// The rows of a run are passed over once for each column at the padding, so they stay in the cache.
enum { RUN_ELEMENTS = 8192 };

typedef struct gradient_plan {
  double cycles;
  int64_t band_rows;  // 0 where the gradient is gathered
  window_grid grid;
  bool overlaps, is_large;
  window_run runs[];  // of each row of dx, and then of each column; the grid's corners follow
} gradient_plan;

typedef struct pool_job {
  const tenon_call *call;
  pooling pool;
  pool_pixels_function *kernel;
  _Atomic int64_t *tally;  // of the gathered indices, or of the rows of dx without a doubt
} pool_job;

static pooling describe_pooling(const tenon_call *call, const int64_t *x, const tenon_tensor *index,
                                void *indices) {
  const tenon_dtype dtype = call->step->node->outputs[0]->type.dtype;
  const int64_t *y = index->type.shape;
  return (pooling){.attrs = call->step->node->attrs,
                   .dtype = dtype == TENON_QS8 ? TENON_I8 : dtype,
                   .is_wide = index->type.dtype == TENON_I64,
                   .x_shape = {x[0], x[1], x[2], x[3]},
                   .y_shape = {y[0], y[1], y[2], y[3]},
                   .from = call->inputs[0].data,
                   .to = call->outputs[0].data,
                   .index = indices};
}

static void run_pixels(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const pool_job *job = argument;
  const int64_t *shape = job->call->step->node->outputs[0]->type.shape;
  pixel_run run = {begin / shape[2] / shape[1], begin / shape[2] % shape[1], begin % shape[2]};
  const int64_t most_rows = RUN_ELEMENTS / (job->pool.x_shape[2] * shape[3]) + 1;
  int64_t used = 0;
  while (begin < end) {
    run.end = tenon_min(shape[2], run.begin + end - begin);
    run.rows = run.end - run.begin < shape[2]
                   ? 1
                   : tenon_min(tenon_min((end - begin) / shape[2], shape[1] - run.row), most_rows);
    used += job->kernel(&job->pool, &run);
    begin += (run.end - run.begin) * run.rows;
    run.row += run.rows;
    run = run.row < shape[1] ? (pixel_run){run.image, run.row} : (pixel_run){run.image + 1};
  }
  if (used > 0) *job->tally += used;
}

static void share_pixels(const pool_job *job, double cycles) {
  const int64_t *shape = job->call->step->node->outputs[0]->type.shape;
  cpu_for_ranges(job->call->step->host, shape[0] * shape[1] * shape[2], 1, cycles, run_pixels, job);
}

static double vectors_of(const tenon_step *step, int64_t channels) {
  return (double)tenon_ceil_div(channels, variant_of(step)->kernels->lanes);
}

static tenon_status run_pool(const tenon_call *call) {
  const tenon_node *node = call->step->node;
  const pooling pool =
      describe_pooling(call, node->inputs[0]->type.shape, node->outputs[1], call->outputs[1].data);
  const int64_t *y = pool.y_shape;
  const double taps = (double)tenon_min(pool.attrs->kernel[0], pool.x_shape[1]) *
                      (double)tenon_min(pool.attrs->kernel[1], pool.x_shape[2]);
  const double vectors = pool.attrs->stride[1] == 1 && y[2] > 1
                             ? (double)y[3] / (double)kernels_of(call)->lanes
                             : vectors_of(call->step, y[3]);
  const double each = (4 + 1.4 * taps) * vectors;
  share_pixels(&(pool_job){call, pool, kernels_of(call)->pool_pixels},
               each * (double)(y[0] * y[1] * y[2]));
  return TENON_OK;
}

// Also finds whether windows overlap.
static double gather_cycles(const tenon_step *step, gradient_plan *plan) {
  const tenon_type *dx = &step->node->outputs[0]->type;
  const int64_t *x = dx->shape;
  double taps[2] = {0, 0};
  for (int64_t i = 0; i < x[1] + x[2]; i++) {
    taps[i >= x[1]] += (double)plan->runs[i].count;
    plan->overlaps |= plan->runs[i].count > 1;
  }
  const double vectors = vectors_of(step, x[3]);
  const bool converts = dx->dtype != TENON_F32 && plan->overlaps;
  const double strips = ceil(vectors / 4);
  const double loops = plan->overlaps ? 1.3 * strips : 0;
  const int64_t lanes = variant_of(step)->kernels->lanes;
  // Pixels that are not whole vectors make many loads cross cache lines.
  const double slowness = x[3] < lanes ? 4 : (x[3] % lanes != 0 ? 1.3 : 1);
  return (double)x[0] * slowness *
         ((double)(x[1] * x[2]) * (2 * strips + vectors * (converts ? 3 : 1.5)) +
          taps[0] * taps[1] * (loops + vectors * (converts ? 1.4 : 1)));
}

// Bands are high, since the windows on the edge between two are read for both. Sums that are not
// made in dx itself must stay in the cache.
static int64_t choose_band_rows(const tenon_step *step) {
  const tenon_pool_attrs *attrs = step->node->attrs;
  const int64_t *x = attrs->input;
  if (step->node->outputs[0]->type.dtype == TENON_F32) return x[1];
  const int64_t cached = cpu_cache_bytes() / 2 / (x[2] * x[3] * (int64_t)sizeof(float));
  const int64_t shared = (attrs->kernel[0] - 1) * attrs->dilation[0] + 1 - attrs->stride[0];
  return tenon_min(x[1], tenon_max(cached, 4 * tenon_min(tenon_max(shared, 0), x[1]) + 1));
}

static double scatter_cycles(const tenon_step *step, int64_t band_rows, int32_t threads) {
  const tenon_pool_attrs *attrs = step->node->attrs;
  const tenon_tensor *dx = step->node->outputs[0];
  const int64_t *y = step->node->inputs[0]->type.shape;
  const bool is_direct = dx->type.dtype == TENON_F32;
  const int64_t edges = y[0] * (tenon_ceil_div(attrs->input[1], band_rows) - 1) +
                        (y[0] % threads != 0 ? threads - 1 : 0);
  const double reach = (double)((attrs->kernel[0] - 1) * attrs->dilation[0]);
  const double rows =
      (double)(y[0] * y[1]) + (double)edges * fmin(reach / (double)attrs->stride[0], (double)y[1]);
  return rows * (50 + (double)(y[2] * y[3]) * (is_direct ? 2 : 2.6)) +
         (double)dx->elements * (is_direct ? 0.25 : 0.5);
}

// The room that a thread needs for a band's sums.
static int64_t band_bytes(const tenon_step *step, int64_t band_rows) {
  const tenon_type *dx = &step->node->outputs[0]->type;
  if (dx->dtype == TENON_F32) return 0;
  return cpu_scratch_bytes(band_rows * dx->shape[2] * dx->shape[3] * (int64_t)sizeof(float),
                           step->host->thread_count);
}

static window_grid measure_grid(const tenon_node *node, uint32_t *corners) {
  const tenon_pool_attrs *attrs = node->attrs;
  const int64_t *x = attrs->input;
  for (int64_t column = 0, at = 0; column < node->inputs[0]->type.shape[2]; column++) {
    for (int64_t c = 0; c < x[3]; c++)
      corners[at++] = (uint32_t)((column * attrs->stride[1] - attrs->pad[1]) * x[3] + c);
  }
  const int64_t down = tenon_min(attrs->dilation[0], x[1]) * x[2] * x[3];
  const uint32_t across = (uint32_t)((attrs->kernel[1] > 1 ? attrs->dilation[1] : 1) * x[3]);
  const int32_t shift = __builtin_ctz(across);
  const uint32_t odd = across >> shift;
  // Each of Newton's steps doubles the bits of the inverse that are right, from 3.
  uint32_t inverse = odd;
  for (int32_t i = 0; i < 4; i++) inverse *= 2 - odd * inverse;
  return (window_grid){.corners = corners,
                       .pitch = (uint32_t)(x[2] * x[3]),
                       .down = (uint32_t)down,
                       .per_down = 1 / (float)down,
                       .undo_odd = inverse,
                       .last_tap = (uint32_t)(attrs->kernel[1] - 1) << shift,
                       .between_taps = (1U << shift) - 1};
}

// Its offsets have 32 bits, and those into the padding must not be taken for others.
static bool can_scatter(const tenon_step *step, int64_t band_rows) {
  const tenon_pool_attrs *attrs = step->node->attrs;
  const double padded = (double)attrs->input[2] + (double)attrs->pad[1] + (double)attrs->pad[3];
  return step->node->inputs[1]->type.dtype == TENON_I32 &&
         padded * (double)attrs->input[3] < 0x1p31 && band_bytes(step, band_rows) <= MAX_BAND_BYTES;
}

static tenon_status prepare_gradient(tenon_step *step) {
  const tenon_node *node = step->node;
  const int64_t *x = node->outputs[0]->type.shape;
  const int64_t band_rows = choose_band_rows(step);
  const bool may_scatter = can_scatter(step, band_rows);
  const int64_t corners = may_scatter ? node->inputs[0]->type.shape[2] * x[3] : 0;
  gradient_plan *plan =
      malloc(sizeof *plan + (x[1] + x[2]) * sizeof(window_run) + corners * sizeof(uint32_t));
  if (plan == nullptr) return step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  step->state = plan;
  *plan = (gradient_plan){.is_large = outgrows_caches(step)};
  list_windows(node, plan->runs);
  plan->cycles = gather_cycles(step, plan);
  const double cycles = scatter_cycles(
      step, band_rows, cpu_threads_for(step->host, scatter_cycles(step, band_rows, 1)));
  if (!may_scatter || cycles >= plan->cycles) return TENON_OK;
  plan->cycles = cycles;
  plan->band_rows = band_rows;
  plan->grid = measure_grid(node, (uint32_t *)(plan->runs + x[1] + x[2]));
  step->workspace_bytes = cpu_threads_for(step->host, cycles) * band_bytes(step, band_rows);
  return TENON_OK;
}

// Counts rows of dx through the whole batch.
static void scatter_rows(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const pool_job *job = argument;
  const pooling *pool = &job->pool;
  const int64_t band_rows = ((const gradient_plan *)job->call->step->state)->band_rows;
  const int64_t height = pool->x_shape[1];
  const int64_t pitch = pool->x_shape[2] * pool->x_shape[3];
  const int64_t room = band_bytes(job->call->step, band_rows);
  const conversion narrowing = {pool->dtype == TENON_I8 ? TENON_I32 : TENON_F32, pool->dtype};
  int64_t valid = 0;
  for (int64_t rows = 0; begin < end; begin += rows) {
    const int64_t top = begin % height;
    rows = tenon_min(tenon_min(band_rows, height - top), end - begin);
    char *dx = (char *)pool->to + begin * pitch * tenon_dtype_size(pool->dtype);
    char *sums = room > 0 ? (char *)job->call->workspace.data + thread * room : dx;
    if (kernels_of(job->call)->scatter_gradient(pool, begin / height, top, top + rows, sums))
      valid += rows;
    if (sums != dx) kernels_of(job->call)->convert(&narrowing, sums, dx, rows * pitch);
  }
  *job->tally += valid;
}

static bool is_in_window(const tenon_node *node, int64_t output, int64_t index) {
  const tenon_pool_attrs *attrs = node->attrs;
  const int64_t *x = attrs->input;
  const int64_t *y = node->inputs[0]->type.shape;
  bool inside = index >= 0 && index % x[3] == output % x[3];
  index /= x[3];
  output /= x[3];
  for (int32_t axis = 1; axis >= 0; index /= x[axis + 1], output /= y[axis + 1], axis--) {
    const int64_t reach =
        index % x[axis + 1] - (output % y[axis + 1] * attrs->stride[axis] - attrs->pad[axis]);
    inside &= reach >= 0 && reach % attrs->dilation[axis] == 0 &&
              reach / attrs->dilation[axis] < attrs->kernel[axis];
  }
  return inside && index == output;
}

// Gathering uses each valid index exactly once, so a count tells whether to look for a bad one.
static tenon_status run_gradient(const tenon_call *call) {
  const tenon_node *node = call->step->node;
  const gradient_plan *plan = call->step->state;
  const tenon_pool_attrs *attrs = node->attrs;
  const tenon_tensor *index = node->inputs[1];
  _Atomic int64_t tally = 0;
  pool_job job = {call, describe_pooling(call, attrs->input, index, call->inputs[1].data),
                  kernels_of(call)->gather_gradient, &tally};
  int64_t expected = index->elements;
  if (plan->band_rows > 0) {
    job.pool.grid = &plan->grid;
    expected = attrs->input[0] * attrs->input[1];
    const int64_t share = tenon_ceil_div(expected, cpu_threads_for(call->step->host, plan->cycles));
    cpu_for_ranges(call->step->host, expected, share, plan->cycles, scatter_rows, &job);
  } else {
    job.pool.rows = plan->runs;
    job.pool.columns = plan->runs + attrs->input[1];
    for (int32_t axis = 0; axis < 2; axis++) job.pool.steps[axis] = window_step(attrs, axis);
    job.pool.overlaps = plan->overlaps;
    job.pool.is_large = plan->is_large;
    share_pixels(&job, plan->cycles);
  }
  for (int64_t i = 0; tally != expected && i < index->elements; i++) {
    const int64_t value = job.pool.is_wide ? ((const int64_t *)job.pool.index)[i]
                                           : ((const int32_t *)job.pool.index)[i];
    if (!is_in_window(node, i, value))
      return call->step->host->reject(node, TENON_FAULT_WINDOW, i, value);
  }
  return TENON_OK;
}

const tenon_kernel cpu_max_pool2d = {
    .op = "max_pool2d", .dtypes = POOL_DTYPES | TENON_DTYPE_BIT(TENON_QS8), .run = run_pool};
const tenon_kernel cpu_max_pool2d_grad = {.op = "max_pool2d_grad",
                                          .dtypes = POOL_DTYPES,
                                          .prepare = prepare_gradient,
                                          .release = cpu_release,
                                          .run = run_gradient};
