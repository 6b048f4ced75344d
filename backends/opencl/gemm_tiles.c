#include "gemm_tiles.h"

static const tiling tilings[] = {
    {"wgmma-128x256", ENGINE_WGMMA, 128, 256, 128, 16, 16, 256, 0, 4, 0, 1, 0.72, 0.63, 0.92, 3.08},
    {"wgmma-128x128", ENGINE_WGMMA, 128, 128, 128, 16, 16, 256, 0, 3, 128, 2, 0.40, 0.47, 0.55,
     1.84},
    {"wgmma-128x64", ENGINE_WGMMA, 128, 64, 128, 16, 16, 256, 0, 4, 128, 2, 0.34, 0.44, 0.38, 0.83},
    {"wgmma-64x64", ENGINE_WGMMA, 64, 64, 128, 16, 16, 128, 0, 4, 168, 3, 0.19, 0.33, 0.87, 0.38},
    {"tf32x3-128x128", ENGINE_TF32X3, 128, 128, 128, 16, 16, 256, 0, 3, 0, 1, 1.21, 1.25, 1.00,
     2.11},
    {"tf32x3-128x64", ENGINE_TF32X3, 128, 64, 128, 16, 16, 256, 0, 4, 0, 1, 0.83, 0.80, 0.93, 1.00},
    {"tf32x3-64x64", ENGINE_TF32X3, 64, 64, 128, 16, 16, 128, 0, 4, 0, 2, 0.44, 0.58, 1.42, 0.40},
    {"tf32x3-64x32", ENGINE_TF32X3, 64, 32, 128, 16, 16, 128, 0, 4, 168, 3, 0.30, 0.44, 0.95, 0.34},
    {"mma-128x256", ENGINE_MMA, 128, 256, 128, 16, 16, 256, 0, 4, 0, 1, 1.10, 1.26, 0.98, 3.76},
    {"mma-128x128", ENGINE_MMA, 128, 128, 128, 16, 16, 128, 0, 3, 0, 2, 0.73, 0.90, 1.61, 1.64},
    {"mma-128x64", ENGINE_MMA, 128, 64, 128, 16, 16, 128, 0, 4, 0, 2, 0.41, 0.61, 1.68, 0.92},
    {"mma-64x64", ENGINE_MMA, 64, 64, 128, 16, 16, 128, 0, 4, 168, 3, 0.26, 0.39, 1.75, 0.29},
    {"tile-128x128", ENGINE_TILE, 128, 128, 8, 8, 8, 256, 16896, 0, 128, 2, 0.85, 0.87, 1.01, 2.38},
    {"tile-64x64", ENGINE_TILE, 64, 64, 16, 8, 4, 128, 17408, 0, 128, 4, 0.46, 1.09, 0.84, 0.21},
    {"tile-16x64", ENGINE_TILE, 16, 64, 32, 4, 4, 64, 22528, 0, 0, 8, 0.38, 1.61, 1.03, 0.18},
    {"skinny-4x16", ENGINE_SKINNY, 4, 16, 256, 4, 4, 256, 16384, 0, 128, 2, 0.32, 0.33, 1.14, 0.06},
};

const tiling *tiling_at(int32_t index) {
  return index < TENON_COUNT(tilings) ? &tilings[index] : NULL;
}

int32_t slice_depth(const tiling *tile, tenon_dtype dtype) {
  return tile->stages > 0 ? tile->bk / tenon_dtype_size(dtype) : tile->bk;
}

// Of one slice. Rows that do not start on a whole load are copied element by element.
static double slice_time(const tenon_step *step, const gemm_params *p, double groups, double sets) {
  const tiling *tile = step->kernel->data;
  const int64_t size = tenon_dtype_size(step->node->inputs[0]->type.dtype);
  const int64_t load = tile->stages > 0 ? 16 / size : 4;
  const bool a_is_loose = (p->a_stride | p->a_batch | p->a_offset | p->depth.value) % load != 0;
  const bool b_is_loose = (p->b_stride | p->b_batch) % load != 0;
  const double gathering = p->depth.value > 0 && p->depth.value < p->k ? 1.1 : 1;
  if (tile->stages == 0) {
    const double loose = tile->engine == ENGINE_SKINNY ? 2 : 1.2;
    return fmax(groups * tile->slice, sets * tile->latency) * gathering *
           (a_is_loose || b_is_loose ? loose : 1);
  }
  const double lines = (a_is_loose * tile->bm + b_is_loose * tile->bn) / 64.0;
  return fmax(groups * (tile->slice * gathering + 0.21 * lines),
              sets * (tile->latency * gathering + (size < 4 ? 0.74 : 0.1) * lines));
}

static double estimate(const tenon_step *step, const gemm_params *p, int64_t slices) {
  const tiling *tile = step->kernel->data;
  const double units = (double)((const device *)step->instance)->compute_units;
  const double splits = (double)p->splits.value;
  const double groups = ceil((double)(p->batch * p->tiles.value) * splits / units);
  const double sets = ceil(groups / tile->resident);
  double time = 1.8 + (double)slices * slice_time(step, p, groups, sets) + sets * tile->start +
                groups * tile->end;
  double enqueuing = 4.9;
  if (splits > 1) {
    const double part = (double)(tenon_min(tile->bm, p->m) * tile->bn);
    time += 1.46e-4 * splits * (double)(p->batch * p->m * p->n) / units +
            (p->joins ? 1.83 + 6.4e-5 * splits * part : 3.03 + 0.037 * splits);
    enqueuing = p->joins ? 5.5 : 10;
  }
  // The host enqueues while the device works. The device's time still counts among other steps.
  return fmax(time, enqueuing) + time / 50;
}

double cut_product(const tenon_step *step, gemm_params *p) {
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
  const int64_t most = tenon_max(tenon_min(8 * on->compute_units / tiles, slices), 1);
  const bool can_join = on->has_counters && tiles <= COUNTERS;
  gemm_params tried = *p;
  double best = INFINITY;
  for (int64_t splits = 1; splits <= most; splits += 1 + splits / 8) {
    const int64_t each = tenon_ceil_div(slices, splits);
    tried.split_depth = each * depth;
    tried.splits = make_divisor(tenon_ceil_div(slices, each));
    for (tried.joins = 0; tried.joins <= (can_join && splits > 1); tried.joins++) {
      const double time = estimate(step, &tried, each);
      if (time >= best) continue;
      best = time;
      *p = tried;
    }
  }
  return best;
}
