// The gradient of max_pool2d, gathered: each pixel of dx sums the windows that it is in, with
// channels in the lanes, and is written once.
#include "kernels/pool.h"
#include "simd/formats.h"
#include "simd/keys.h"
#include "simd/stream.h"

enum { STRIP = 4 };

typedef enum gathering {
  GATHER_ANY,     // any dtype, count of channels and width of indices, slowly
  GATHER_SUMS,    // whole vectors, and no NaN in fp8
  GATHER_COPIES,  // whole vectors, where windows do not overlap; only the dtype's size matters
} gathering;

// The windows that one pixel is in, as offsets in dy of one of their channels.
typedef struct windows {
  int64_t corner;
  int64_t rows, columns;
  int64_t down, across;  // from one to the next
} windows;

// Both fp8 formats are summed as the f16 that has a code's fields, which is a fixed multiple of it.
INLINE vi load_term(gathering how, tenon_dtype dtype, const void *dy, int64_t at, int64_t count) {
  const int32_t size = tenon_dtype_size(dtype);
  const char *from = (const char *)dy + at * size;
  if (how == GATHER_COPIES) return load_lanes(from, size, count);
  if (dtype == TENON_I8) return load_signed_bytes(from, count);
  if (how == GATHER_ANY || size > 1) return (vi)load_real(dtype, dy, at, count);
  const half_vector halves = load_signed_halves(from) * 128 & ~0x4000;
  return (vi)load_f16(&halves);
}

INLINE vi add_term(gathering how, tenon_dtype dtype, vi sum, vi term) {
  if (how == GATHER_COPIES && dtype != TENON_F32) return term;
  return dtype == TENON_I8 ? add_ints(sum, term) : (vi)((vf)sum + (vf)term);
}

// A sum below the normal range is exact. It is moved into the binade just below that range, where
// its fields are those of its code.
INLINE vi to_fp8_code(tenon_dtype dtype, vi sum) {
  const vf size = at_most(magnitude((vf)sum), splat(dtype == TENON_F8E4M3 ? 1.75F : 1.875F));
  const vf moved = at_least(size, multiply_add(size, splat(0.5F), splat(0x1p-15F)));
  return (round_bits((vi)moved, 20) - ((127 - 15) << 3)) | (sum >> 31 & 0x80);
}

// The elements of dx, with their bits in the low bytes of the lanes.
INLINE vi narrow_sum(gathering how, tenon_dtype dtype, const pooling *pool, vi sum) {
  if (how == GATHER_COPIES && dtype != TENON_F32) {
    // A sum starts from 0, so it is never -0.
    const int32_t minus_zero =
        dtype == TENON_F16 ? 0x8000 : (pool->dtype == TENON_F8E4M3 ? 0x80 : 0);
    return sum & (sum != minus_zero);
  }
  if (dtype == TENON_I8)
    return round_number_within(__builtin_convertvector(sum, vf), INT8_MIN, INT8_MAX, 0) & 0xff;
  // A NaN among these sums has no low bits that could carry.
  if (dtype == TENON_BF16) return round_bits(sum, 16);
  if (how == GATHER_SUMS && dtype == TENON_F8E4M3) return to_fp8_code(pool->dtype, sum);
  return to_bits(dtype, (vf)sum);
}

// Some vectors of one pixel's channels.
typedef struct strip {
  vi places;      // the indices that point at the first vector
  int64_t at;     // in dx
  int64_t last;   // where the last vector starts in the strip; it may overlap the one before
  int64_t count;  // of lanes
} strip;

INLINE void store_strip(gathering how, tenon_dtype dtype, int32_t vectors, const pooling *pool,
                        strip to, vi sums[STRIP]) {
  const int32_t size = tenon_dtype_size(dtype);
  char *dx = (char *)pool->to + to.at * size;
  const bool is_f16 = how == GATHER_SUMS && dtype == TENON_F16;
  UNROLL for (int32_t v = 0; !is_f16 && v < vectors; v++) sums[v] =
      narrow_sum(how, dtype, pool, sums[v]);
  if (!is_f16 && size < 4 && vectors == STRIP && to.last == (int64_t)(STRIP - 1) * LANES) {
    pack_lanes(size, sums);
    UNROLL for (int64_t v = 0; v < size; v++) store_lanes(dx + v * VECTOR_BYTES, 4, LANES, sums[v]);
    return;
  }
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    char *vector = dx + (v + 1 < vectors ? v * LANES : to.last) * size;
    if (is_f16) {
      store_f16(vector, (vf)sums[v]);
    } else if (vectors * VECTOR_BYTES % 64 == 0 && how != GATHER_ANY && size == 4 &&
               pool->streams) {
      stream_vector(vector, sums[v]);
    } else {
      store_lanes(vector, size, to.count, sums[v]);
    }
  }
}

// Set in the lanes whose index points `channel` channels into the strip.
INLINE vi points_here(gathering how, const pooling *pool, int64_t output, strip to,
                      int64_t channel) {
  if (how != GATHER_ANY || !pool->is_wide) {
    const vi same = load_lanes((const int32_t *)pool->index + output + channel, 4, to.count) ==
                    add_ints(to.places, splat_int((int32_t)channel));
    return to.count >= LANES ? same : same & first_lanes(to.count);
  }
  vi same = {};
  for (int32_t lane = 0; lane < tenon_min(to.count, LANES); lane++) {
    same[lane] = ((const int64_t *)pool->index)[output + lane] == to.at + lane ? -1 : 0;
  }
  return same;
}

// Asks for the strip's part of the next row of windows.
INLINE void prefetch_below(int64_t size, const pooling *pool, windows from) {
  const int64_t below = from.corner + from.rows * from.down;
  UNROLL for (int64_t at = 0; at < (int64_t)STRIP * LANES; at += 64 / sizeof(int32_t)) {
    __builtin_prefetch((const int32_t *)pool->index + below + at, 0, 2);
    if (at * size % 64 == 0)
      __builtin_prefetch((const char *)pool->from + (below + at) * size, 0, 2);
  }
}

// Each index that it uses is counted down in `used`, or for the last vector in `last_used`.
INLINE void gather_strip(gathering how, tenon_dtype dtype, int32_t vectors, const pooling *pool,
                         windows from, strip to, vi *used, vi *last_used) {
  vi sums[STRIP] = {{0}};
  if (vectors == STRIP && pool->is_large) prefetch_below(tenon_dtype_size(dtype), pool, from);
  for (int64_t i = from.rows, first = from.corner; i > 0; i--, first += from.down) {
    for (int64_t j = from.columns, output = first; j > 0; j--, output += from.across) {
      UNROLL for (int64_t v = 0; v < vectors; v++) {
        const int64_t channel = v + 1 < vectors ? v * LANES : to.last;
        const vi here = points_here(how, pool, output, to, channel);
        vi *tally = v + 1 < vectors ? used : last_used;
        *tally = add_ints(*tally, here);
        sums[v] = add_term(how, dtype, sums[v],
                           here & load_term(how, dtype, pool->from, output + channel, to.count));
      }
      if (how == GATHER_COPIES) break;
    }
    if (how == GATHER_COPIES) break;
  }
  store_strip(how, dtype, vectors, pool, to, sums);
}

INLINE strip advanced(strip from, int64_t channels) {
  from.at += channels;
  from.places = add_ints(from.places, splat_int((int32_t)channels));
  return from;
}

// Gathers `strips` strips of each pixel, from `channel` on. `overlap` is how many lanes the last
// vector shares with the one before it, and for GATHER_ANY, how many it lacks.
INLINE int64_t gather_run(gathering how, tenon_dtype dtype, int32_t vectors, const pooling *pool,
                          pixel_run run, int64_t channel, int64_t strips, int64_t overlap) {
  const int64_t channels = pool->x_shape[3];
  const int64_t width = (int64_t)vectors * LANES;
  const window_run down = pool->rows[run.row];
  const int64_t top =
      (run.image * pool->y_shape[1] + down.first) * pool->y_shape[2] * channels + channel;
  windows from = {.rows = down.count,
                  .down = tenon_min(pool->steps[0], pool->y_shape[1]) * pool->y_shape[2] * channels,
                  .across = tenon_min(pool->steps[1], pool->y_shape[2]) * channels};
  strip to = {
      .at = ((run.image * pool->x_shape[1] + run.row) * pool->x_shape[2] + run.begin) * channels +
            channel,
      .last = width - LANES - (how == GATHER_ANY ? 0 : overlap),
      .count = LANES - (how == GATHER_ANY ? overlap : 0)};
  to.places = add_ints(lane_numbers(), splat_int((int32_t)to.at));
  vi used = {};
  vi last_used = {};
  for (const window_run *across = pool->columns + run.begin; across < pool->columns + run.end;
       across++) {
    from.corner = top + across->first * channels;
    from.columns = across->count;
    for (int64_t left = strips; left > 0; left--, from.corner += width) {
      gather_strip(how, dtype, vectors, pool, from, to, &used, &last_used);
      to = advanced(to, width);
    }
    to = advanced(to, channels - strips * width);
  }
  used = add_ints(used, last_used & ~first_lanes(how == GATHER_ANY ? 0 : overlap));
  int64_t total = 0;
  UNROLL for (int32_t lane = 0; lane < LANES; lane++) total += 0U - (uint32_t)used[lane];
  return total;
}

// One pass along the run takes whole strips, and a second the channels that they leave.
INLINE int64_t gather_whole(gathering how, tenon_dtype dtype, const pooling *pool, pixel_run run) {
  const int64_t width = (int64_t)STRIP * LANES;
  const int64_t strips = pool->x_shape[3] / width;
  const int64_t rest = pool->x_shape[3] % width;
  const int64_t overlap = -rest & (LANES - 1);
  const int64_t done = strips * width;
  const int64_t used = strips > 0 ? gather_run(how, dtype, STRIP, pool, run, 0, strips, 0) : 0;
  switch (tenon_ceil_div(rest, LANES)) {
    case 0: return used;
    case 1: return used + gather_run(how, dtype, 1, pool, run, done, 1, overlap);
    case 2: return used + gather_run(how, dtype, 2, pool, run, done, 1, overlap);
    case 3: return used + gather_run(how, dtype, 3, pool, run, done, 1, overlap);
    default: return used + gather_run(how, dtype, STRIP, pool, run, done, 1, overlap);
  }
}

static int64_t gather_any(const pooling *pool, const pixel_run *run) {
  const pooling local = *pool;
  if (tenon_dtype_size(local.dtype) > 4) unreachable();
  int64_t used = 0;
  for (int64_t channel = 0; channel < local.x_shape[3]; channel += LANES) {
    used += gather_run(GATHER_ANY, local.dtype, 1, &local, *run, channel, 1,
                       tenon_max(channel + LANES - local.x_shape[3], 0));
  }
  return used;
}

// Whether a row of dy that the run reads has a NaN. The dtype is fp8.
static bool reads_nan(const pooling *pool, const pixel_run *run) {
  const int64_t pitch = pool->y_shape[2] * pool->y_shape[3];
  const window_run down = pool->rows[run->row];
  const uint8_t mask = pool->dtype == TENON_F8E4M3 ? 0x7f : 0xff;
  const uint8_t nan = pool->dtype == TENON_F8E4M3 ? 0x7f : 0x80;
  uint8_t found = 0;
  for (int64_t i = 0; i < down.count; i++) {
    const uint8_t *row = (const uint8_t *)pool->from +
                         (run->image * pool->y_shape[1] + down.first + i * pool->steps[0]) * pitch;
    for (int64_t at = 0; at < pitch; at++) found |= (row[at] & mask) == nan;
  }
  return found != 0;
}

// Takes only the run's first row.
APART int64_t gather_row(const pooling *pool, const pixel_run *run) {
  pooling local = *pool;
  const int64_t channels = local.x_shape[3];
  const int32_t size = tenon_dtype_size(local.dtype);
  if (local.rows[run->row].count == 0) {
    const int64_t pixel =
        (run->image * local.x_shape[1] + run->row) * local.x_shape[2] + run->begin;
    memset((char *)local.to + pixel * channels * size, 0,
           (run->end - run->begin) * channels * size);
    return 0;
  }
  const bool is_fp8 = tenon_dtype_in(local.dtype, TENON_DTYPES_FP8);
  // Without instructions for f16, its conversions are all that takes time.
  const bool is_slow = LANES == 4 && local.overlaps && (is_fp8 || local.dtype == TENON_F16);
  if (local.is_wide || channels < LANES || is_slow ||
      (is_fp8 && local.overlaps && reads_nan(pool, run)))
    return gather_any(pool, run);
  if (!local.overlaps && size == 1) return gather_whole(GATHER_COPIES, TENON_U8, &local, *run);
  if (!local.overlaps && size == 2) return gather_whole(GATHER_COPIES, TENON_F16, &local, *run);
  if (LANES > 4 && is_fp8) return gather_whole(GATHER_SUMS, TENON_F8E4M3, &local, *run);
  if (local.dtype == TENON_I8) return gather_whole(GATHER_SUMS, TENON_I8, &local, *run);
  if (LANES > 4 && local.dtype == TENON_F16)
    return gather_whole(GATHER_SUMS, TENON_F16, &local, *run);
  if (local.dtype == TENON_BF16) return gather_whole(GATHER_SUMS, TENON_BF16, &local, *run);
  local.streams = local.is_large && ((uintptr_t)local.to | channels * size) % 64 == 0;
  const int64_t used = local.overlaps ? gather_whole(GATHER_SUMS, TENON_F32, &local, *run)
                                      : gather_whole(GATHER_COPIES, TENON_F32, &local, *run);
  if (local.streams) finish_streams();
  return used;
}

int64_t FOR_ISA(gather_gradient)(const pooling *pool, const pixel_run *run) {
  int64_t used = 0;
  for (pixel_run rest = *run; rest.rows > 0; rest.rows--, rest.row++)
    used += gather_row(pool, &rest);
  return used;
}
