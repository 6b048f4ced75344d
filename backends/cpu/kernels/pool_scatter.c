// The gradient of max_pool2d, scattered: each element of dy is added where its index points. The
// time does not grow with the windows. Vectors run along a row of dy, across its pixels, so few
// channels waste no lanes. They only check the indices, while scalars make the additions.
#include "kernels/pool.h"
#include "simd/formats.h"
#include "simd/keys.h"

enum { BATCH = 256, STEP = 8, CHECKED_TOGETHER = 4 };

// The greatest of each distance that the indices have had, and the union of the bits of one.
typedef struct extremes {
  vu from_top, in_row, tap, bits;
} extremes;

// The part of dx that is being summed.
typedef struct band {
  char *sums;
  int64_t first, length;
} band;

// Notes `count` indices, in so many vectors. Whole steps down are counted in f32; where that errs,
// an index only seems to be out of its window. Each stage is done for all the vectors in turn,
// since one's chain of dependencies is longer than a core looks ahead.
INLINE void note_indices(const window_grid *grid, int32_t vectors, const int32_t *index,
                         const uint32_t *corners, int64_t count, uint32_t top, extremes *seen) {
  const vu lanes = count < LANES ? (vu)first_lanes(count) : ~(vu){};
  vu distances[CHECKED_TOGETHER];
  vf steps[CHECKED_TOGETHER];
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    distances[v] = ((vu)load_lanes(index + v * LANES, 4, count) - top) & lanes;
    seen->from_top = greater_unsigned(seen->from_top, distances[v]);
    steps[v] = in_register(__builtin_convertvector((vi)distances[v], vf));
  }
  UNROLL for (int64_t v = 0; v < vectors; v++) steps[v] =
      in_register(multiply_add(steps[v], splat(grid->per_down), splat(0.5F * grid->per_down)));
  UNROLL for (int64_t v = 0; v < vectors; v++) steps[v] =
      in_register((vf) __builtin_convertvector(steps[v], vi));
  UNROLL for (int64_t v = 0; v < vectors; v++) steps[v] =
      in_register((vf)((vu)steps[v] * grid->down));
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    distances[v] -= (vu)steps[v];
    seen->in_row = greater_unsigned(seen->in_row, distances[v]);
    steps[v] = in_register(
        (vf)((distances[v] - (vu)load_lanes(corners + v * LANES, 4, count)) * grid->undo_odd));
  }
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    seen->tap = greater_unsigned(seen->tap, (vu)steps[v]);
    seen->bits |= (vu)steps[v];
  }
}

// Returns true only if all of a row's indices are in their windows, whose real taps start at the
// offset `top` in dx and span `height` elements.
APART bool check_row(const window_grid *given, const int32_t *index, int64_t count, uint32_t top,
                     uint32_t height) {
  const window_grid grid = *given;
  const int64_t width = (int64_t)CHECKED_TOGETHER * LANES;
  extremes seen = {{0}};
  for (int64_t next = 0; count >= width && next < count; next += width) {
    const int64_t at = tenon_min(next, count - width);
    note_indices(&grid, CHECKED_TOGETHER, index + at, grid.corners + at, width, top, &seen);
  }
  for (int64_t at = 0; count < width && at < count; at += LANES)
    note_indices(&grid, 1, index + at, grid.corners + at, count - at, top, &seen);
  return !any_lane((seen.from_top >= height) | (seen.in_row >= grid.pitch) |
                   (seen.tap > grid.last_tap) | (vi)(seen.bits & grid.between_taps));
}

INLINE void add_term(bool is_integer, uintptr_t origin, uint64_t place, const void *terms,
                     int64_t i) {
  if (is_integer) {
    uint32_t term;
    memcpy(&term, (const float *)terms + i, sizeof term);
    ((uint32_t *)origin)[place] += term;
  } else {
    ((float *)origin)[place] += ((const float *)terms)[i];
  }
}

// `origin` is the address that the sum of place 0 would have. Loads bound the loop, so places are
// read in pairs.
INLINE void add_terms(bool is_integer, uintptr_t origin, const uint32_t *places, const void *terms,
                      int64_t count) {
  int64_t i = 0;
  ROLLED for (; i + STEP <= count; i += STEP) {
    uint64_t pairs[STEP / 2];
    UNROLL for (int64_t j = 0; j < STEP / 2; j++)
        memcpy(&pairs[j], places + i + 2 * j, sizeof *pairs);
    UNROLL for (int64_t j = 0; j < STEP; j++)
        add_term(is_integer, origin, (uint32_t)(pairs[j / 2] >> j % 2 * 32), terms, i + j);
  }
  ROLLED for (; i < count; i++) add_term(is_integer, origin, places[i], terms, i);
}

APART void add_reals(uintptr_t origin, const uint32_t *places, const void *terms, int64_t count) {
  add_terms(false, origin, places, terms, count);
}

// Adds `count` elements of dy from `output` on. What belongs to another band, or to none, adds a
// zero to this one, in places that do not wait for each other.
INLINE void add_in_batches(tenon_dtype dtype, const pooling *pool, band to, int64_t output,
                           int64_t count) {
  const vi spare = lane_numbers() & first_lanes(to.length);
  const int64_t all = pool->y_shape[0] * pool->y_shape[1] * pool->y_shape[2] * pool->y_shape[3];
  uint32_t places[BATCH];
  float terms[BATCH];
  for (; count > 0; count -= BATCH, output += BATCH) {
    const int64_t taken = tenon_min(count, BATCH);
    for (int64_t i = 0; i < taken; i += LANES) {
      const int64_t at = output + i;
      const vu place =
          (vu)load_lanes((const int32_t *)pool->index + at, 4, all - at) - (uint32_t)to.first;
      const vi term = dtype == TENON_I8 ? load_signed_bytes((const char *)pool->from + at, all - at)
                                        : (vi)load_real(dtype, pool->from, at, all - at);
      const vi is_inside = place < (uint32_t)to.length;
      store_lanes(places + i, 4, LANES, select_lanes(is_inside, (vi)place, spare));
      store_lanes(terms + i, 4, LANES, term & is_inside);
    }
    if (dtype == TENON_I8) {
      add_terms(true, (uintptr_t)to.sums, places, terms, taken);
    } else {
      add_reals((uintptr_t)to.sums, places, terms, taken);
    }
  }
}

// Scatters one row of windows. Returns true only if all its indices are in their windows.
INLINE bool scatter_row(tenon_dtype dtype, const pooling *pool, int64_t image, int64_t row,
                        band to) {
  const tap_range rows = real_taps(pool, 0, row);
  const int64_t top = (image * pool->x_shape[1] + rows.first) * pool->grid->pitch;
  const int64_t height = (rows.end - rows.first) * pool->grid->pitch;
  const int64_t count = pool->y_shape[2] * pool->y_shape[3];
  const int64_t output = (image * pool->y_shape[1] + row) * count;
  const int32_t *index = (const int32_t *)pool->index + output;
  const bool is_valid = check_row(pool->grid, index, count, (uint32_t)top, (uint32_t)height);
  if (dtype == TENON_F32 && is_valid && top >= to.first && top + height <= to.first + to.length) {
    add_reals((uintptr_t)to.sums - to.first * sizeof(float), (const uint32_t *)index,
              (const float *)pool->from + output, count);
  } else {
    add_in_batches(dtype, pool, to, output, count);
  }
  return is_valid;
}

// Rows are cleared just before the first windows that reach them.
INLINE bool scatter_band(tenon_dtype dtype, const pooling *pool, int64_t image, int64_t top,
                         int64_t bottom, void *sums) {
  const tenon_pool_attrs *attrs = pool->attrs;
  const int64_t pitch = pool->x_shape[2] * pool->x_shape[3];
  const int64_t reach = (attrs->kernel[0] - 1) * attrs->dilation[0];
  const int64_t end =
      tenon_min(tenon_ceil_div(bottom + attrs->pad[0], attrs->stride[0]), pool->y_shape[1]);
  const band to = {sums, (image * pool->x_shape[1] + top) * pitch, (bottom - top) * pitch};
  int64_t cleared = 0;
  bool is_valid = true;
  for (int64_t row = tenon_ceil_div(tenon_max(top + attrs->pad[0] - reach, 0), attrs->stride[0]);
       row < end; row++) {
    const int64_t needed = (tenon_min(real_taps(pool, 0, row).end, bottom) - top) * pitch;
    memset((float *)sums + cleared, 0, (needed - cleared) * sizeof(float));
    cleared = needed;
    is_valid &= scatter_row(dtype, pool, image, row, to);
  }
  memset((float *)sums + cleared, 0, (to.length - cleared) * sizeof(float));
  return is_valid;
}

bool FOR_ISA(scatter_gradient)(const pooling *pool, int64_t image, int64_t top, int64_t bottom,
                               void *sums) {
  const pooling local = *pool;
  switch (local.dtype) {
    case TENON_F16: return scatter_band(TENON_F16, &local, image, top, bottom, sums);
    case TENON_BF16: return scatter_band(TENON_BF16, &local, image, top, bottom, sums);
    case TENON_F8E4M3: return scatter_band(TENON_F8E4M3, &local, image, top, bottom, sums);
    case TENON_F8E4M3FNUZ: return scatter_band(TENON_F8E4M3FNUZ, &local, image, top, bottom, sums);
    case TENON_I8: return scatter_band(TENON_I8, &local, image, top, bottom, sums);
    default: return scatter_band(TENON_F32, &local, image, top, bottom, sums);
  }
}
