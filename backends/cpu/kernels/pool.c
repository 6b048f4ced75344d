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

// An integer that orders bytes as their values are ordered, with NaN above all.
INLINE vi byte_key(tenon_dtype dtype, const char *from, int64_t count) {
  const vi bits = load_signed_bytes(from, count);
  if (dtype == TENON_I8) return bits;
  const vi magnitude = bits & 0x7f;
  const vi nan = dtype == TENON_F8E4M3FNUZ ? bits == INT8_MIN : magnitude == 0x7f;
  return select_lanes(nan, splat_int(0x100), negate_keys(4, magnitude, bits >> 31));
}

// Pools `vectors` vectors, of which the last is at `last` and may overlap the one before. Unless it
// is `careful`, it stores nothing and returns false where a real may be NaN. Only a tensor of 2^31
// elements or more is `wide`, and needs the high halves of its offsets.
INLINE bool pool_strip(tenon_dtype dtype, bool careful, bool wide, int32_t vectors,
                       const pooling *pool, window taps, int64_t output, int64_t last,
                       int64_t count) {
  // Bytes are compared by their keys, which saves converting them both ways.
  const bool is_byte = tenon_dtype_size(dtype) == 1;
  vi best[STRIP];
  vi winner[STRIP] = {{0}};
  vi low[STRIP];
  vi high = splat_int((int32_t)(taps.corner >> 32));
  vf probe = {0};
  UNROLL for (int32_t v = 0; v < vectors; v++) {
    best[v] = (vi)splat(-INFINITY);  // as a key, below all others too
    low[v] = splat_int((int32_t)taps.corner);
  }
  for (int64_t row = taps.corner; row < taps.corner + taps.height; row += taps.down) {
    for (int64_t at = row; at < row + taps.width; at += taps.across) {
      const vi place = splat_int((int32_t)at);
      vf sum = splat(-0.0F);
      UNROLL for (int64_t v = 0; v < vectors; v++) {
        const int64_t first = at + (v + 1 < vectors ? v * LANES : last);
        vi wins;
        if (is_byte) {
          const vi key = byte_key(dtype, (const char *)pool->from + first, count);
          wins = key > best[v];
          best[v] = greater_keys(4, key, best[v]);
          winner[v] =
              dtype == TENON_I8
                  ? best[v]
                  : select_lanes(wins, load_signed_bytes((const char *)pool->from + first, count),
                                 winner[v]);
        } else {
          const vf value = load_real(dtype, pool->from, first, count);
          const vf held = (vf)best[v];
          wins = careful ? ~((value <= held) | is_nan(held)) : value > held;
          best[v] = careful ? select_lanes(wins, (vi)value, best[v]) : (vi)at_least(held, value);
          sum += value;
        }
        low[v] = select_lanes(wins, place, low[v]);
        if (wide) high = select_lanes(wins, splat_int((int32_t)(at >> 32)), high);
      }
      probe += sum;
    }
  }
  if (!careful && !is_byte && any_lane(is_nan(probe))) return false;
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    const int64_t channel = v + 1 < vectors ? v * LANES : last;
    if (is_byte) {
      store_lanes((char *)pool->to + output + channel, 1, count, winner[v]);
    } else if (dtype == TENON_BF16) {
      store_lanes((uint16_t *)pool->to + output + channel, 2, count, (vi)((vu)best[v] >> 16));
    } else {
      store_real(dtype, pool->to, output + channel, count, (vf)best[v]);
    }
    if (wide) continue;
    store_lanes((int32_t *)pool->index + output + channel, 4, count,
                add_ints(low[v], lane_numbers() + (int32_t)channel));
  }
  for (int32_t lane = 0; wide && lane < tenon_min(count, LANES); lane++) {
    ((int64_t *)pool->index)[output + lane] =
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
  const int64_t strip = (int64_t)STRIP * LANES;
  int64_t c = 0;
  bool is_done = true;
  for (; channels - c > strip; c += strip) {
    is_done &= pool_strip(dtype, false, false, STRIP, pool, from_channel(taps, c), output + c,
                          strip - LANES, LANES);
  }
  return is_done && pool_strip(dtype, false, false, vectors, pool, from_channel(taps, c),
                               output + c, tenon_max(channels, LANES) - c - LANES, LANES);
}

INLINE void pool_run(tenon_dtype dtype, bool wide, const pooling *pool, pixel_run run) {
  const int64_t channels = pool->x_shape[3];
  const int64_t pitch = pool->x_shape[2] * channels;
  const int64_t *dilation = pool->attrs->dilation;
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
    bool is_done = false;
    // With fewer channels than lanes, a vector runs on into pixels that are yet to be written.
    const bool has_room =
        channels >= LANES || ((run.end - column) * channels >= LANES &&
                              taps.corner + taps.height - pitch + taps.width + LANES <= x_end);
    switch (has_room ? rest : 0) {
      case 0: break;
      case 1: is_done = pool_quickly(dtype, 1, pool, taps, output, channels); break;
      case 2: is_done = pool_quickly(dtype, 2, pool, taps, output, channels); break;
      case 3: is_done = pool_quickly(dtype, 3, pool, taps, output, channels); break;
      default: is_done = pool_quickly(dtype, STRIP, pool, taps, output, channels); break;
    }
    for (int64_t c = 0; !is_done && c < channels; c += LANES)
      pool_strip(dtype, true, wide, 1, pool, from_channel(taps, c), output + c, 0, channels - c);
  }
}

int64_t FOR_ISA(pool_pixels)(const pooling *pool, const pixel_run *run) {
  const pooling local = *pool;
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
