// The gradient of max_pool2d, scattered: each element of dy is added where its index points. The
// time does not grow with the windows, and few channels waste few lanes.
#include "kernels/pool.h"
#include "simd/formats.h"
#include "simd/keys.h"

enum { BATCH = 256 };

// Additions that are ready to be made.
typedef struct batch {
  int32_t places[BATCH + LANES];
  int32_t terms[BATCH + LANES];
} batch;

INLINE void add_batch(tenon_dtype dtype, const batch *ready, int64_t count, void *sums) {
  _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++) {
    if (dtype == TENON_I8) {
      ((uint32_t *)sums)[ready->places[i]] += (uint32_t)ready->terms[i];
    } else {
      float term;
      memcpy(&term, &ready->terms[i], sizeof term);
      ((float *)sums)[ready->places[i]] += term;
    }
  }
}

// The distance between taps along an axis.
typedef struct tap_step {
  uint32_t elements;
  float inverse;
} tap_step;

INLINE tap_step step_along(const pooling *pool, int32_t axis, int64_t pitch) {
  const int64_t step = tenon_min(pool->attrs->dilation[axis], pool->x_shape[axis + 1]) * pitch;
  return (tap_step){(uint32_t)step, 1 / (float)step};
}

// What is left of a distance after whole steps, if `slack` keeps the quotient from its edges.
INLINE vu remainder_of(vu distance, tap_step step, float slack) {
  const vf steps =
      multiply_add(__builtin_convertvector((vi)distance, vf), splat(step.inverse), splat(slack));
  return distance - (vu) __builtin_convertvector(steps, vi) * step.elements;
}

// Scatters one row of windows into the `length` sums that start at the offset `first` in dx.
INLINE bool scatter_row(tenon_dtype dtype, const pooling *pool, int64_t image, int64_t row,
                        int64_t first, int64_t length, void *sums) {
  const int64_t channels = pool->x_shape[3];
  const int64_t pitch = pool->x_shape[2] * channels;
  const tap_step down = step_along(pool, 0, pitch);
  const tap_step across = step_along(pool, 1, channels);
  const float slack = 0.5F * (float)channels * down.inverse;
  const tap_range rows = real_taps(pool, 0, row);
  const int64_t top = (image * pool->x_shape[1] + rows.first) * pitch;
  const uint32_t height = (uint32_t)((rows.end - rows.first) * pitch);
  int64_t output = (image * pool->y_shape[1] + row) * pool->y_shape[2] * channels;
  const int64_t end = pool->y_shape[0] * pool->y_shape[1] * pool->y_shape[2] * channels;
  vi doubts = {0};
  batch ready;
  int64_t filled = 0;
  for (int64_t column = 0; column < pool->y_shape[2]; column++) {
    const tap_range columns = real_taps(pool, 1, column);
    const uint32_t width = (uint32_t)((columns.end - columns.first) * channels);
    for (int64_t c = 0; c < channels; c += LANES) {
      // Lanes past the pixel's end are read where there are any, and are then overwritten.
      const int64_t count = tenon_min(channels - c, LANES);
      const vu index = (vu)load_lanes((const int32_t *)pool->index + output, 4, end - output);
      const vi term = dtype == TENON_I8
                          ? load_signed_bytes((const char *)pool->from + output, end - output)
                          : (vi)load_real(dtype, pool->from, output, end - output);
      const vu lanes = (vu)lane_numbers() + (uint32_t)c;
      const vu distance = index - (lanes + (uint32_t)(top + columns.first * channels));
      const vu rest = remainder_of(distance, down, slack);
      doubts |= ~((distance < height) & (rest < width) & (remainder_of(rest, across, 0.5F) == 0)) &
                first_lanes(count);
      // What belongs to another band adds a zero to this one.
      const vu place = index - (uint32_t)first;
      const vi is_inside = place < (uint32_t)length;
      store_lanes(ready.places + filled, 4, LANES, select_lanes(is_inside, (vi)place, (vi)lanes));
      store_lanes(ready.terms + filled, 4, LANES, term & is_inside);
      output += count;
      filled += count;
      if (filled < BATCH) continue;
      add_batch(dtype, &ready, filled, sums);
      filled = 0;
    }
  }
  add_batch(dtype, &ready, filled, sums);
  return !any_lane(doubts);
}

// Rows are cleared just before the first windows that reach them.
INLINE bool scatter_band(tenon_dtype dtype, const pooling *pool, int64_t image, int64_t top,
                         int64_t bottom, void *sums) {
  const tenon_pool_attrs *attrs = pool->attrs;
  const int64_t pitch = pool->x_shape[2] * pool->x_shape[3];
  const int64_t reach = (attrs->kernel[0] - 1) * attrs->dilation[0];
  const int64_t end =
      tenon_min(tenon_ceil_div(bottom + attrs->pad[0], attrs->stride[0]), pool->y_shape[1]);
  int64_t cleared = 0;
  bool is_valid = true;
  for (int64_t row = tenon_ceil_div(tenon_max(top + attrs->pad[0] - reach, 0), attrs->stride[0]);
       row < end; row++) {
    const int64_t needed = (tenon_min(real_taps(pool, 0, row).end, bottom) - top) * pitch;
    memset((float *)sums + cleared, 0, (needed - cleared) * sizeof(float));
    cleared = needed;
    is_valid &= scatter_row(dtype, pool, image, row, (image * pool->x_shape[1] + top) * pitch,
                            (bottom - top) * pitch, sums);
  }
  memset((float *)sums + cleared, 0, ((bottom - top) * pitch - cleared) * sizeof(float));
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
