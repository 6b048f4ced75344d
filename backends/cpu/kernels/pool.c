// max_pool2d, with channels in the lanes.
#include "kernels/pool.h"
#include "simd/formats.h"
#include "simd/keys.h"

enum { STRIP = 4 };

// A window's taps, as offsets in x of one of its channels.
typedef struct window {
  int64_t corner;
  int64_t height, width;  // the taps lie below these, from the corner
  int64_t down, across;   // from one to the next
} window;

// Some vectors of y: channels of one pixel, or the same channels of pixels side by side.
typedef struct strip {
  int64_t at;              // in y
  int64_t x_step, y_step;  // from one vector to the next
  int64_t back;            // how far the last vector is moved back, over the one before
  int64_t count;           // of lanes
} strip;

// A byte is sign-extended, and anything else becomes an f32.
INLINE vi load_tap(tenon_dtype dtype, const void *x, int64_t at, int64_t count) {
  return tenon_dtype_size(dtype) == 1 ? load_signed_bytes((const char *)x + at, count)
                                      : (vi)load_real(dtype, x, at, count);
}

// An integer that orders bytes as their values are ordered, with NaN above all.
INLINE vi byte_key(tenon_dtype dtype, vi bits) {
  if (dtype == TENON_I8) return bits;
  const vi magnitude = bits & 0x7f;
  const vi nan = dtype == TENON_F8E4M3FNUZ ? bits == INT8_MIN : magnitude == 0x7f;
  return select_lanes(nan, splat_int(0x100), negate_keys(4, magnitude, bits >> 31));
}

// Unless it is `careful`, it stores nothing and returns false where a real may be NaN. Only a
// tensor of 2^31 elements or more is `wide`, and needs the high halves of its offsets.
INLINE bool pool_strip(tenon_dtype dtype, bool careful, bool wide, int32_t vectors,
                       const pooling *pool, window taps, strip to) {
  const int64_t count = to.count;
  // Bytes are compared by their keys, which saves converting them both ways.
  const bool is_byte = tenon_dtype_size(dtype) == 1;
  vi best[STRIP];
  vi winner[STRIP];
  vi low[STRIP];
  vi high = splat_int((int32_t)(taps.corner >> 32));
  vf probe = splat(-0.0F);
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    const int64_t first = taps.corner + v * to.x_step - (v + 1 == vectors ? to.back : 0);
    winner[v] = load_tap(dtype, pool->from, first, count);
    best[v] = is_byte ? byte_key(dtype, winner[v]) : winner[v];
    low[v] = splat_int((int32_t)taps.corner);
    if (!is_byte) probe += (vf)best[v];
  }
  int64_t at = taps.corner + taps.across;
  for (int64_t row = taps.corner; row < taps.corner + taps.height; at = row += taps.down) {
    for (; at < row + taps.width; at += taps.across) {
      const vi place = splat_int((int32_t)at);
      vf sum = splat(-0.0F);
      UNROLL for (int64_t v = 0; v < vectors; v++) {
        const vi tap = load_tap(dtype, pool->from,
                                at + v * to.x_step - (v + 1 == vectors ? to.back : 0), count);
        vi wins;
        if (is_byte) {
          const vi key = byte_key(dtype, tap);
          wins = key > best[v];
          best[v] = greater_keys(4, key, best[v]);
          winner[v] = dtype == TENON_I8 ? best[v] : select_lanes(wins, tap, winner[v]);
        } else {
          const vf held = (vf)best[v];
          wins = careful ? ~(((vf)tap <= held) | is_nan(held)) : (vf)tap > held;
          best[v] = careful ? select_lanes(wins, tap, best[v]) : (vi)at_least(held, (vf)tap);
          sum += (vf)tap;
        }
        low[v] = select_lanes(wins, place, low[v]);
        if (wide) high = select_lanes(wins, splat_int((int32_t)(at >> 32)), high);
      }
      probe += sum;
    }
  }
  if (!careful && !is_byte && any_lane(is_nan(probe))) return false;
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    const int64_t back = v + 1 == vectors ? to.back : 0;
    const int64_t output = to.at + v * to.y_step - back;
    if (is_byte) {
      store_lanes((char *)pool->to + output, 1, count, winner[v]);
    } else if (dtype == TENON_BF16) {
      store_lanes((uint16_t *)pool->to + output, 2, count, (vi)((vu)best[v] >> 16));
    } else {
      store_real(dtype, pool->to, output, count, (vf)best[v]);
    }
    if (wide) continue;
    store_lanes(
        (int32_t *)pool->index + output, 4, count,
        add_ints(add_ints(low[v], lane_numbers()), splat_int((int32_t)(v * to.x_step - back))));
  }
  for (int32_t lane = 0; wide && lane < tenon_min(count, LANES); lane++) {
    ((int64_t *)pool->index)[to.at + lane] =
        ((int64_t)high[lane] << 32 | (uint32_t)low[0][lane]) + lane;
  }
  return true;
}

INLINE window from_channel(window taps, int64_t channel) {
  taps.corner += channel;
  return taps;
}

// Takes the channels in whole strips, and then the rest in one of `vectors`.
INLINE bool pool_quickly(tenon_dtype dtype, int32_t vectors, const pooling *pool, window taps,
                         int64_t output, int64_t channels) {
  const int64_t width = (int64_t)STRIP * LANES;
  int64_t c = 0;
  bool is_done = true;
  for (; channels - c > width; c += width) {
    is_done &= pool_strip(dtype, false, false, STRIP, pool, from_channel(taps, c),
                          (strip){output + c, LANES, LANES, 0, LANES});
  }
  const int64_t back = c + (int64_t)vectors * LANES - tenon_max(channels, LANES);
  return is_done && pool_strip(dtype, false, false, vectors, pool, from_channel(taps, c),
                               (strip){output + c, LANES, LANES, back, LANES});
}

// Pools STRIP pixels of f32 whose windows have all their columns.
INLINE bool pool_side_by_side(const pooling *pool, window taps, int64_t output, int64_t channels) {
  bool is_done = true;
  for (int64_t next = 0; next < channels; next += LANES) {
    const int64_t c = tenon_min(next, tenon_max(channels - LANES, 0));
    is_done &=
        pool_strip(TENON_F32, false, false, STRIP, pool, from_channel(taps, c),
                   (strip){output + c, pool->attrs->stride[1] * channels, channels, 0, LANES});
  }
  return is_done;
}

INLINE void pool_run(tenon_dtype dtype, bool wide, const pooling *pool, pixel_run run) {
  const int64_t channels = pool->x_shape[3];
  const int64_t pitch = pool->x_shape[2] * channels;
  const tenon_pool_attrs *attrs = pool->attrs;
  const int64_t *dilation = attrs->dilation;
  const int64_t stride = attrs->stride[1];
  const int64_t reach = (attrs->kernel[1] - 1) * dilation[1];
  const int64_t span = tenon_max(channels, LANES);
  const bool is_narrow = !wide && dtype == TENON_F32 && channels <= (int64_t)5 * LANES;
  const tap_range down = real_taps(pool, 0, run.row);
  const int64_t top = (run.image * pool->x_shape[1] + down.first) * pitch;
  // Without instructions for f16, its conversions are all that takes time.
  const bool is_slow = LANES == 4 && dtype == TENON_F16;
  const int64_t x_end = pool->x_shape[0] * pool->x_shape[1] * pitch;
  const int64_t rest = wide || is_slow ? 0 : (channels - 1) / LANES % STRIP + 1;
  window taps = {.height = (down.end - down.first) * pitch,
                 .down = tenon_min(dilation[0], pool->x_shape[1]) * pitch,
                 .across = tenon_min(dilation[1], pool->x_shape[2]) * channels};
  int64_t output =
      ((run.image * pool->y_shape[1] + run.row) * pool->y_shape[2] + run.begin) * channels;
  for (int64_t column = run.begin; column < run.end; column++, output += channels) {
    const tap_range across = real_taps(pool, 1, column);
    taps.corner = top + across.first * channels;
    taps.width = (across.end - across.first) * channels;
    // With fewer channels than lanes, a vector runs on into pixels that are yet to be written.
    const int64_t x_room =
        x_end - (taps.corner + taps.height - pitch + taps.width - channels) - span;
    const int64_t y_room = (run.end - column) * channels - span;
    if (is_narrow && across.first == column * stride - attrs->pad[1] &&
        across.first + (STRIP - 1) * stride + reach < pool->x_shape[2] &&
        x_room >= (STRIP - 1) * stride * channels && y_room >= (STRIP - 1) * channels &&
        pool_side_by_side(pool, taps, output, channels)) {
      column += STRIP - 1;
      output += (STRIP - 1) * channels;
      continue;
    }
    bool is_done = false;
    switch (x_room >= 0 && y_room >= 0 ? rest : 0) {
      case 0: break;
      case 1: is_done = pool_quickly(dtype, 1, pool, taps, output, channels); break;
      case 2: is_done = pool_quickly(dtype, 2, pool, taps, output, channels); break;
      case 3: is_done = pool_quickly(dtype, 3, pool, taps, output, channels); break;
      default: is_done = pool_quickly(dtype, STRIP, pool, taps, output, channels); break;
    }
    for (int64_t c = 0; !is_done && c < channels; c += LANES)
      pool_strip(dtype, true, wide, 1, pool, from_channel(taps, c),
                 (strip){output + c, .count = channels - c});
  }
}

int64_t FOR_ISA(pool_pixels)(const pooling *pool, const pixel_run *run) {
  const pooling local = *pool;
  if (tenon_dtype_size(local.dtype) > 4) __builtin_unreachable();
  if (local.is_wide) {
    pool_run(local.dtype, true, &local, *run);
    return 0;
  }
  switch (local.dtype) {
    case TENON_F16: pool_run(TENON_F16, false, &local, *run); break;
    case TENON_BF16: pool_run(TENON_BF16, false, &local, *run); break;
    case TENON_F8E4M3: pool_run(TENON_F8E4M3, false, &local, *run); break;
    case TENON_F8E4M3FNUZ: pool_run(TENON_F8E4M3FNUZ, false, &local, *run); break;
    case TENON_I8: pool_run(TENON_I8, false, &local, *run); break;
    default: pool_run(TENON_F32, false, &local, *run); break;
  }
  return 0;
}
