// max_pool2d and its gradient, with channels in the lanes.
#include "kernels/pool.h"
#include "simd/formats.h"

// The real taps of one window along an axis.
typedef struct tap_range {
  int64_t first, end;
} tap_range;

INLINE tap_range real_taps(const tenon_pool_attrs *attrs, int32_t axis, int64_t size,
                           int64_t window) {
  const int64_t start = window * attrs->stride[axis] - attrs->pad[axis];
  const int64_t dilation = attrs->dilation[axis];
  return (tap_range){start < 0 ? start + tenon_round_up(-start, dilation) : start,
                     tenon_min(start + (attrs->kernel[axis] - 1) * dilation + 1, size)};
}

// An integer that orders bytes as their values are ordered, with NaN above all.
INLINE vi byte_key(tenon_dtype dtype, vi bits) {
  if (dtype == TENON_I8) return sign_extend_bytes(bits);
  const vi magnitude = bits & 0x7f;
  const vi negative = bits > 0x7f;
  const vi nan = dtype == TENON_F8E4M3FNUZ ? bits == 0x80 : magnitude == 0x7f;
  return select_lanes(nan, splat_int(0x100), (magnitude ^ negative) - negative);
}

// Only a tensor of more than 2^31 elements is `wide`, and needs the high halves of its offsets.
INLINE void pool_lanes(tenon_dtype dtype, bool wide, const pool_row *row, tap_range down,
                       tap_range across, int64_t channel, int64_t output, int64_t count) {
  const int64_t channels = row->x_shape[3];
  const int64_t pitch = row->x_shape[2] * channels;
  const int64_t image = row->image * row->x_shape[1] * pitch + channel;
  const int64_t corner = image + down.first * pitch + across.first * channels;
  // Bytes are compared by their keys, which saves converting them both ways.
  const bool is_byte = tenon_dtype_size(dtype) == 1;
  vi best = (vi)splat(-INFINITY);  // as a key, below all others too
  vi winner = {0};
  vi low = splat_int((int32_t)corner);
  vi high = splat_int((int32_t)(corner >> 32));
  for (int64_t i = down.first; i < down.end; i += row->attrs->dilation[0]) {
    for (int64_t j = across.first; j < across.end; j += row->attrs->dilation[1]) {
      const int64_t at = image + i * pitch + j * channels;
      const vi bits = is_byte ? load_lanes((const char *)row->from + at, 1, count)
                              : (vi)load_real(dtype, row->from, at, count);
      const vi value = is_byte ? byte_key(dtype, bits) : bits;
      const vi wins = is_byte ? value > best : ~(((vf)value <= (vf)best) | is_nan((vf)best));
      best = select_lanes(wins, value, best);
      if (is_byte) winner = select_lanes(wins, bits, winner);
      low = select_lanes(wins, splat_int((int32_t)at), low);
      if (wide) high = select_lanes(wins, splat_int((int32_t)(at >> 32)), high);
    }
  }
  if (is_byte) {
    store_lanes((char *)row->to + output, 1, count, winner);
  } else {
    store_real(dtype, row->to, output, count, (vf)best);
  }
  if (!wide) store_lanes((int32_t *)row->index + output, 4, count, add_ints(low, lane_numbers()));
  for (int32_t lane = 0; wide && lane < tenon_min(count, LANES); lane++) {
    ((int64_t *)row->index)[output + lane] =
        ((int64_t)high[lane] << 32 | (uint32_t)low[lane]) + lane;
  }
}

INLINE void pool(tenon_dtype dtype, bool wide, const pool_row *row) {
  const int64_t channels = row->x_shape[3];
  const tap_range down = real_taps(row->attrs, 0, row->x_shape[1], row->row);
  for (int64_t column = row->begin; column < row->end; column++) {
    const tap_range across = real_taps(row->attrs, 1, row->x_shape[2], column);
    const int64_t output =
        ((row->image * row->y_shape[1] + row->row) * row->y_shape[2] + column) * channels;
    int64_t c = 0;
    for (; !wide && c + LANES <= channels; c += LANES)
      pool_lanes(dtype, wide, row, down, across, c, output + c, LANES);
    for (; c < channels; c += LANES)
      pool_lanes(dtype, wide, row, down, across, c, output + c, channels - c);
  }
}

// Set in the lanes whose index is `at` plus the lane's number.
INLINE vi points_here(bool wide, const void *index, int64_t output, int64_t count, int64_t at) {
  if (!wide) {
    const vi same = load_lanes((const int32_t *)index + output, 4, count) ==
                    add_ints(lane_numbers(), splat_int((int32_t)at));
    return count >= LANES ? same : same & first_lanes(count);
  }
  vi same = {0};
  for (int32_t lane = 0; lane < tenon_min(count, LANES); lane++) {
    same[lane] = ((const int64_t *)index)[output + lane] == at + lane ? -1 : 0;
  }
  return same;
}

// Gathers `vectors` vectors of one pixel of dx, and returns minus the count of indices used.
INLINE vi gather_lanes(tenon_dtype dtype, bool wide, int32_t vectors, const pool_row *row,
                       window_run across, int64_t corner, int64_t at, int64_t count) {
  const int64_t channels = row->x_shape[3];
  vi sums[4] = {{0}};
  vi used = {0};
  for (int64_t i = 0; i < row->down.count;
       i++, corner += row->steps[0] * row->y_shape[2] * channels) {
    for (int64_t j = 0, output = corner; j < across.count;
         j++, output += row->steps[1] * channels) {
      UNROLL for (int64_t v = 0; v < vectors; v++) {
        const vi here = points_here(wide, row->index, output + v * LANES, count, at + v * LANES);
        used += here;
        if (dtype == TENON_I8) {
          sums[v] = add_ints(sums[v],
                             here & sign_extend_bytes(load_lanes(
                                        (const char *)row->from + output + v * LANES, 1, count)));
        } else {
          sums[v] = (vi)((vf)sums[v] +
                         (vf)(here & (vi)load_real(dtype, row->from, output + v * LANES, count)));
        }
      }
    }
  }
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    store_real(dtype, row->to, at + v * LANES, count,
               dtype == TENON_I8 ? __builtin_convertvector(sums[v], vf) : (vf)sums[v]);
  }
  return used;
}

INLINE int64_t gather(tenon_dtype dtype, bool wide, const pool_row *row) {
  const int64_t channels = row->x_shape[3];
  const int64_t top = (row->image * row->y_shape[1] + row->down.first) * row->y_shape[2];
  vi used = {0};
  for (int64_t column = row->begin; column < row->end; column++) {
    const window_run across = row->columns[column];
    const int64_t corner = (top + across.first) * channels;
    const int64_t at =
        ((row->image * row->x_shape[1] + row->row) * row->x_shape[2] + column) * channels;
    int64_t c = 0;
    for (; !wide && c + INT64_C(4) * LANES <= channels; c += INT64_C(4) * LANES) {
      used = add_ints(used, gather_lanes(dtype, wide, 4, row, across, corner + c, at + c, LANES));
    }
    for (; !wide && c + LANES <= channels; c += LANES) {
      used = add_ints(used, gather_lanes(dtype, wide, 1, row, across, corner + c, at + c, LANES));
    }
    for (; c < channels; c += LANES) {
      used = add_ints(used,
                      gather_lanes(dtype, wide, 1, row, across, corner + c, at + c, channels - c));
    }
  }
  int64_t total = 0;
  for (int32_t lane = 0; lane < LANES; lane++) total += 0U - (uint32_t)used[lane];
  return total;
}

INLINE int64_t either(tenon_dtype dtype, bool wide, const pool_row *row) {
  if (row->columns != NULL) return gather(dtype, wide, row);
  pool(dtype, wide, row);
  return 0;
}

int64_t FOR_ISA(pool_row)(const pool_row *row) {
  const pool_row local = *row;
  if (local.is_wide) return either(local.dtype, true, &local);
  switch (local.dtype) {
    case TENON_F16: return either(TENON_F16, false, &local);
    case TENON_BF16: return either(TENON_BF16, false, &local);
    case TENON_F8E4M3: return either(TENON_F8E4M3, false, &local);
    case TENON_F8E4M3FNUZ: return either(TENON_F8E4M3FNUZ, false, &local);
    case TENON_I8: return either(TENON_I8, false, &local);
    default: return either(TENON_F32, false, &local);
  }
}
