#include "gemm_tiles.h"

#include "gemm_realign.h"

static const tiling tilings[] = {
    {"wgmma-128x256", ENGINE_WGMMA, 128, 256, 128, 16, 16, 256, 0, 4, 0, 1, 0.74, 0.62, 0.84, 2.38},
    {"wgmma-128x128", ENGINE_WGMMA, 128, 128, 128, 16, 16, 256, 0, 3, 128, 2, 0.46, 0.46, 0.44,
     1.78},
    {"wgmma-128x64", ENGINE_WGMMA, 128, 64, 128, 16, 16, 256, 0, 4, 128, 2, 0.28, 0.32, 0.81, 0.84},
    {"wgmma-64x64", ENGINE_WGMMA, 64, 64, 128, 16, 16, 128, 0, 4, 168, 3, 0.16, 0.19, 1.36, 0.29},
    {"tf32x3-128x128", ENGINE_TF32X3, 128, 128, 128, 16, 16, 256, 0, 3, 0, 1, 1.21, 1.26, 0.95,
     1.90},
    {"tf32x3-128x64", ENGINE_TF32X3, 128, 64, 128, 16, 16, 256, 0, 4, 0, 1, 0.76, 0.76, 0.95, 1.02},
    {"tf32x3-64x64", ENGINE_TF32X3, 64, 64, 128, 16, 16, 128, 0, 4, 0, 2, 0.41, 0.47, 2.03, 0.26},
    {"tf32x3-64x32", ENGINE_TF32X3, 64, 32, 128, 16, 16, 128, 0, 4, 168, 3, 0.28, 0.34, 1.41, 0.28},
    {"mma-128x256", ENGINE_MMA, 128, 256, 128, 16, 16, 256, 0, 4, 0, 1, 1.10, 1.18, 0.99, 3.91},
    {"mma-128x128", ENGINE_MMA, 128, 128, 128, 16, 16, 128, 0, 3, 0, 2, 0.59, 0.74, 1.94, 1.57},
    {"mma-128x64", ENGINE_MMA, 128, 64, 128, 16, 16, 128, 0, 4, 0, 2, 0.36, 0.48, 2.00, 0.74},
    {"mma-64x64", ENGINE_MMA, 64, 64, 128, 16, 16, 128, 0, 4, 168, 3, 0.22, 0.30, 1.56, 0.40},
    {"tile-128x128", ENGINE_TILE, 128, 128, 8, 8, 8, 256, 16896, 0, 128, 2, 0.85, 0.87, 1.01, 2.38},
    {"tile-64x64", ENGINE_TILE, 64, 64, 16, 8, 4, 128, 17408, 0, 128, 4, 0.46, 1.09, 0.84, 0.21},
    {"tile-16x64", ENGINE_TILE, 16, 64, 32, 4, 4, 64, 22528, 0, 0, 8, 0.38, 1.61, 1.03, 0.18},
    {"skinny-4x16", ENGINE_SKINNY, 4, 16, 256, 4, 4, 256, 16384, 0, 128, 2, 0.32, 0.33, 1.14, 0.06},
};

const tiling *tiling_at(int32_t index) {
  return index < TENON_COUNT(tilings) ? &tilings[index] : nullptr;
}

int32_t slice_depth(const tiling *tile, tenon_dtype dtype) {
  return tile->stages > 0 ? tile->bk / tenon_dtype_size(dtype) : tile->bk;
}

// What each 64 lines of a slice add to its two times, by where the rows start.
typedef struct penalty {
  double slice, latency;
} penalty;

static penalty penalty_of(int64_t steps, int64_t size, bool is_gathered) {
  const int64_t bytes = steps * size;
  if (size == 4) return bytes % 16 == 0 ? (penalty){} : (penalty){0.21, 0.1};
  if (bytes % SECTOR_BYTES == 0) return (penalty){bytes % LINE_BYTES == 0 ? 0 : 0.025};
  if (bytes % 16 == 0) return (penalty){0.081, 0.055};
  return bytes % 4 == 0 && !is_gathered ? (penalty){0.25, 0.28} : (penalty){0.4, 0.8};
}

static double slice_time(const tenon_step *step, const gemm_problem *made, double groups,
                         double sets) {
  const gemm_params *p = &made->params;
  const tiling *tile = step->kernel->data;
  const bool is_gathered = made->a_form >= A_IMAGE;
  const int64_t a_steps = p->a_stride | p->a_offset | (p->batch > 1 ? p->a_batch : 0) |
                          (is_gathered ? p->depth.value : 0);
  const int64_t b_steps = p->b_stride | p->b_batch;
  const double slice = tile->slice * (is_gathered ? 1.1 : 1);
  const double latency = tile->latency * (is_gathered ? 1.1 : 1);
  if (tile->stages == 0) {
    const double loose = tile->engine == ENGINE_SKINNY ? 2 : 1.2;
    return fmax(groups * slice, sets * latency) * ((a_steps | b_steps) % 4 != 0 ? loose : 1);
  }
  const int64_t size = tenon_dtype_size(step->node->inputs[0]->type.dtype);
  const penalty a = penalty_of(a_steps, size, is_gathered);
  const penalty b = penalty_of(b_steps, size, false);
  return fmax(groups * (slice + (a.slice * tile->bm + b.slice * tile->bn) / 64),
              sets * (latency + (a.latency * tile->bm + b.latency * tile->bn) / 64));
}

static double estimate(const tenon_step *step, const gemm_problem *made, int64_t slices) {
  const gemm_params *p = &made->params;
  const tiling *tile = step->kernel->data;
  const double units = (double)((const device *)step->instance)->compute_units;
  const double splits = (double)p->splits.value;
  const double groups = ceil((double)(p->batch * p->tiles.value) * splits / units);
  const double sets = ceil(groups / tile->resident);
  const double realigning = realigning_time(made);
  double time = realigning + 1.8 + (double)slices * slice_time(step, made, groups, sets) +
                sets * tile->start + groups * tile->end;
  double enqueuing = realigning > 0 ? 11 : 4.9;
  if (splits > 1) {
    const double part = (double)(tenon_min(tile->bm, p->m) * tile->bn);
    const double joining[] = {
        [JOIN_LATER] = 3.03 + 0.037 * splits,
        [JOIN_BY_LAST] = 1.62 + 1e-4 * splits * part,
        [JOIN_TOGETHER] = 2.25 + 2.5e-5 * part + 0.005 * splits + 1.5 * (sets - 1)};
    time += 1.87e-4 * splits * (double)(p->batch * p->m * p->n) / units + joining[p->joins];
    enqueuing += p->joins == JOIN_LATER ? 5.1 : 0.6;
  }
  // The host enqueues while the device works. The device's time still counts among other steps.
  return fmax(time, enqueuing) + time / 50;
}

double cut_product(const tenon_step *step, gemm_problem *made) {
  gemm_params *p = &made->params;
  const device *on = step->instance;
  const tiling *tile = step->kernel->data;
  const int64_t depth = slice_depth(tile, step->node->inputs[0]->type.dtype);
  const int64_t down = tenon_ceil_div(p->m, tile->bm);
  const int64_t across = tenon_ceil_div(p->n, tile->bn);
  p->tiles = make_divisor(down * across);
  p->band_tiles = make_divisor(tenon_min(GEMM_BAND, down) * across);
  p->last_band = make_divisor(down % GEMM_BAND);
  p->whole_bands = down / GEMM_BAND;
  const int64_t tiles = p->batch * down * across;
  const int64_t slices = tenon_max(tenon_ceil_div(p->k, depth), 1);
  const int64_t most =
      tenon_max(tenon_min(tenon_min(8 * on->compute_units / tiles, slices), MOST_AT_MEETING), 1);
  const bool can_join = on->has_counters && 2 * tiles <= COUNTERS;
  gemm_problem tried = *made;
  double best = INFINITY;
  for (int64_t splits = 1; splits <= most; splits += 1 + splits / 8) {
    const int64_t each = tenon_ceil_div(slices, splits);
    tried.params.split_depth = each * depth;
    tried.params.splits = make_divisor(tenon_ceil_div(slices, each));
    const int32_t last = can_join && splits > 1 ? JOIN_TOGETHER : JOIN_LATER;
    for (tried.params.joins = JOIN_LATER; tried.params.joins <= last; tried.params.joins++) {
      const double time = estimate(step, &tried, each);
      if (time >= best) continue;
      best = time;
      *made = tried;
    }
  }
  return best;
}
