// max_pool2d, with channels in the lanes.
#include "kernels/pool.h"
#include "simd/formats.h"
#include "simd/keys.h"

enum { STRIP = 4 };

// A window's real taps, as distances in x from the first.
typedef struct window {
  int64_t height, width;  // the taps lie below these
  int64_t down, across;   // from one to the next
} window;

// Where a vector of y is, and its first tap in x.
typedef struct place {
  int64_t x, y;
} place;

// A rectangle of pixels whose windows have the same taps.
typedef struct block {
  window taps;
  place first;
  int64_t rows, columns, channels;
  place down, across;  // from one pixel to the next
} block;

// The vectors of a strip are channels of one pixel, or the same channels of pixels side by side.
typedef struct strip_shape {
  int32_t vectors;
  bool is_across;
} strip_shape;

INLINE place moved(place from, place step, int64_t steps) {
  return (place){from.x + step.x * steps, from.y + step.y * steps};
}

// A byte is sign-extended, and anything else becomes an f32.
INLINE vf load_tap(tenon_dtype dtype, const void *x, int64_t at, int64_t count) {
  return in_register(tenon_dtype_size(dtype) == 1
                         ? (vf)load_signed_bytes((const char *)x + at, count)
                         : load_real(dtype, x, at, count));
}

// An integer that orders bytes as their values are ordered, with NaN above all.
INLINE vi byte_key(tenon_dtype dtype, vi bits) {
  if (dtype == TENON_I8) return bits;
  const vi magnitude = bits & 0x7f;
  const vi nan = dtype == TENON_F8E4M3FNUZ ? bits == INT8_MIN : magnitude == 0x7f;
  return select_lanes(nan, splat_int(0x100), negate_keys(4, magnitude, bits >> 31));
}

// Unless it is `careful`, it takes no heed of NaN, but returns a sum of all reals. Only a
// tensor of 2^31 elements or more is `wide`, and needs the high halves of its offsets.
INLINE vf pool_strip(tenon_dtype dtype, bool careful, bool wide, int32_t vectors,
                     const pooling *pool, window taps, place at, place step, int64_t count) {
  // Bytes are compared by their keys, which saves converting them both ways.
  const bool is_byte = tenon_dtype_size(dtype) == 1;
  vf best[STRIP];
  vi winner[STRIP];
  vi low[STRIP];
  vi high = splat_int((int32_t)(at.x >> 32));
  vf sums[2] = {splat(-0.0F), splat(-0.0F)};
  vi row_start = add_ints(lane_numbers(), splat_int((int32_t)at.x));
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    const vf tap = load_tap(dtype, pool->from, at.x + v * step.x, count);
    winner[v] = (vi)tap;
    best[v] = is_byte ? (vf)byte_key(dtype, winner[v]) : tap;
    low[v] = row_start;
    if (!is_byte) sums[v / 2] += tap;
  }
  const vi across = splat_int((int32_t)taps.across);
  vi index = add_ints(row_start, across);
  int64_t next = at.x + taps.across;
  for (int64_t row = at.x; row < at.x + taps.height; next = row += taps.down) {
    for (; next < row + taps.width; next += taps.across) {
      vf pairs[2] = {splat(-0.0F), splat(-0.0F)};
      UNROLL for (int64_t v = 0; v < vectors; v++) {
        const vf tap = load_tap(dtype, pool->from, next + v * step.x, count);
        vi wins;
        if (is_byte) {
          const vi key = byte_key(dtype, (vi)tap);
          wins = key > (vi)best[v];
          best[v] = (vf)greater_keys(4, key, (vi)best[v]);
          winner[v] = dtype == TENON_I8 ? (vi)best[v] : select_lanes(wins, (vi)tap, winner[v]);
        } else if (careful) {
          wins = ~((tap <= best[v]) | is_nan(best[v]));
          best[v] = (vf)select_lanes(wins, (vi)tap, (vi)best[v]);
        } else {
          wins = (vi)in_register((vf)(tap > best[v]));
          best[v] = in_register(at_least(best[v], tap));
          pairs[v / 2] += tap;
        }
        low[v] = select_lanes(wins, index, low[v]);
        if (wide) high = select_lanes(wins, splat_int((int32_t)(next >> 32)), high);
      }
      UNROLL for (int64_t i = 0; i < 2; i++) sums[i] += pairs[i];
      index = add_ints(index, across);
    }
    index = row_start = add_ints(row_start, splat_int((int32_t)taps.down));
  }
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    const int64_t output = at.y + v * step.y;
    if (is_byte) {
      store_lanes((char *)pool->to + output, 1, count, winner[v]);
    } else if (dtype == TENON_BF16) {
      store_lanes((uint16_t *)pool->to + output, 2, count, (vi)((vu)best[v] >> 16));
    } else {
      store_real(dtype, pool->to, output, count, best[v]);
    }
    if (wide) continue;
    store_lanes((int32_t *)pool->index + output, 4, count,
                add_ints(low[v], splat_int((int32_t)(v * step.x))));
  }
  for (int32_t lane = 0; wide && lane < tenon_min(count, LANES); lane++) {
    ((int64_t *)pool->index)[at.y + lane] =
        ((int64_t)high[lane] << 32 | ((uint32_t)low[0][lane] - lane)) + lane;
  }
  return sums[0] + sums[1];
}

APART void pool_row_carefully(const pooling *given, const block *all, int64_t row) {
  const pooling pool = *given;
  if (tenon_dtype_size(pool.dtype) > 4) unreachable();
  for (int64_t column = 0; column < all->columns; column++) {
    const place pixel = moved(moved(all->first, all->down, row), all->across, column);
    for (int64_t c = 0; c < all->channels; c += LANES) {
      pool_strip(pool.dtype, true, pool.is_wide, 1, &pool, all->taps,
                 moved(pixel, (place){1, 1}, c), (place){}, all->channels - c);
    }
  }
}

// The last strip along an axis may overlap the one before. Unless it is `partial`, a pixel has a
// whole vector.
INLINE void pool_quickly(tenon_dtype dtype, strip_shape shape, bool partial, const pooling *given,
                         const block *whole) {
  const pooling pool = {.from = given->from, .to = given->to, .index = given->index};
  const block all = *whole;
  const int64_t count = partial ? all.channels : LANES;
  const int64_t columns = shape.is_across ? shape.vectors : 1;
  const int64_t channels = shape.is_across ? count : count * shape.vectors;
  const place step = shape.is_across ? all.across : (place){LANES, LANES};
  for (int64_t row = 0; row < all.rows; row++) {
    vf probe = {};
    for (int64_t column = 0; column < all.columns; column += columns) {
      const place pixel = moved(moved(all.first, all.down, row), all.across,
                                tenon_min(column, all.columns - columns));
      for (int64_t c = 0; c < all.channels; c += channels) {
        const place at = moved(pixel, (place){1, 1}, tenon_min(c, all.channels - channels));
        probe += pool_strip(dtype, false, false, shape.vectors, &pool, all.taps, at, step, count);
      }
    }
    if (tenon_dtype_size(dtype) > 1 && any_lane(is_nan(probe)))
      pool_row_carefully(given, whole, row);
  }
}

// A strip costs about as much as one more vector does.
INLINE strip_shape choose_strips(const block *all) {
  strip_shape best = {1, true};
  const int64_t each = tenon_ceil_div(all->channels, LANES);
  int64_t least = 2 * all->columns * each;
  UNROLL for (int32_t vectors = 2; vectors <= STRIP; vectors++) {
    const int64_t cost = (vectors + 1) * all->columns * tenon_ceil_div(each, vectors);
    if (all->channels < (int64_t)vectors * LANES || cost >= least) continue;
    best = (strip_shape){vectors, false};
    least = cost;
  }
  const bool goes_across =
      all->columns >= STRIP && (STRIP + 1) * tenon_ceil_div(all->columns, STRIP) * each < least;
  return goes_across ? (strip_shape){STRIP, true} : best;
}

// Each loop has a function of its own: in a shared one, GCC keeps its addresses on the stack.
#define DEFINE_LOOP(name, dtype, vectors, is_across, partial)                   \
  static void name(const pooling *pool, const block *all) {                     \
    pool_quickly(dtype, (strip_shape){vectors, is_across}, partial, pool, all); \
  }
#define DEFINE_LOOPS(name, dtype)                                            \
  DEFINE_LOOP(name##_1, dtype, 1, false, false)                              \
  DEFINE_LOOP(name##_2, dtype, 2, false, false)                              \
  DEFINE_LOOP(name##_3, dtype, 3, false, false)                              \
  DEFINE_LOOP(name##_4, dtype, STRIP, false, false)                          \
  DEFINE_LOOP(name##_across, dtype, STRIP, true, false)                      \
  DEFINE_LOOP(name##_partial, dtype, 1, true, true)                          \
  static block_function *const name[] = {name##_partial, name##_1, name##_2, \
                                         name##_3,       name##_4, name##_across}

typedef void block_function(const pooling *pool, const block *all);
DEFINE_LOOPS(f32_loops, TENON_F32);
DEFINE_LOOPS(f16_loops, TENON_F16);
DEFINE_LOOPS(bf16_loops, TENON_BF16);
DEFINE_LOOPS(i8_loops, TENON_I8);
DEFINE_LOOPS(fp8_loops, TENON_F8E4M3);
DEFINE_LOOPS(fnuz_loops, TENON_F8E4M3FNUZ);
DEFINE_LOOP(f32_partials_across, TENON_F32, STRIP, true, true)

static void pool_slowly(const pooling *pool, const block *all) {
  for (int64_t row = 0; row < all->rows; row++) pool_row_carefully(pool, all, row);
}

static block_function *choose_loop(const pooling *pool, const block *all) {
  // Without instructions for f16, its conversions are all that takes time.
  static block_function *const *const loops[] = {
      [TENON_F32] = f32_loops,    [TENON_F16] = LANES > 4 ? f16_loops : nullptr,
      [TENON_BF16] = bf16_loops,  [TENON_I8] = i8_loops,
      [TENON_F8E4M3] = fp8_loops, [TENON_F8E4M3FNUZ] = fnuz_loops};
  if (pool->is_wide || loops[pool->dtype] == nullptr) return pool_slowly;
  const strip_shape shape = choose_strips(all);
  const bool is_across = shape.is_across && shape.vectors > 1;
  if (all->channels >= LANES) return loops[pool->dtype][shape.vectors + is_across];
  return is_across && pool->dtype == TENON_F32 ? f32_partials_across : loops[pool->dtype][0];
}

// How many windows along an axis, from `first` to before `end`, have the taps that the first has.
INLINE int64_t count_alike(const pooling *pool, int32_t axis, int64_t first, int64_t end) {
  const tenon_pool_attrs *attrs = pool->attrs;
  const int64_t start = first * attrs->stride[axis] - attrs->pad[axis];
  const int64_t slack =
      pool->x_shape[axis + 1] - 1 - start - (attrs->kernel[axis] - 1) * attrs->dilation[axis];
  return start < 0 || slack < attrs->stride[axis]
             ? 1
             : tenon_min(slack / attrs->stride[axis] + 1, end - first);
}

int64_t FOR_ISA(pool_pixels)(const pooling *pool, const pixel_run *run) {
  const tenon_pool_attrs *attrs = pool->attrs;
  const int64_t *x = pool->x_shape;
  const int64_t *y = pool->y_shape;
  const int64_t pitch = x[2] * x[3];
  block all = {{.down = tenon_min(attrs->dilation[0], x[1]) * pitch,
                .across = tenon_min(attrs->dilation[1], x[2]) * x[3]},
               .down = {tenon_min(attrs->stride[0], x[1]) * pitch, y[2] * y[3]},
               .across = {tenon_min(attrs->stride[1], x[2]) * x[3], y[3]}};
  for (int64_t row = run->row; row < run->row + run->rows; row += all.rows) {
    const tap_range down = real_taps(pool, 0, row);
    all.rows = count_alike(pool, 0, row, run->row + run->rows);
    all.taps.height = (down.end - down.first) * pitch;
    for (int64_t column = run->begin, columns = 0; column < run->end; column += columns) {
      const tap_range across = real_taps(pool, 1, column);
      columns = count_alike(pool, 1, column, run->end);
      all.taps.width = (across.end - across.first) * x[3];
      all.first = (place){(run->image * x[1] + down.first) * pitch + across.first * x[3],
                          ((run->image * y[1] + row) * y[2] + column) * y[3]};
      // Where windows are one pixel apart, the pixels are as one with all their channels.
      all.columns = attrs->stride[1] == 1 ? 1 : columns;
      all.channels = attrs->stride[1] == 1 ? columns * x[3] : x[3];
      choose_loop(pool, &all)(pool, &all);
    }
  }
  return 0;
}
