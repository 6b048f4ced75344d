// Size 2 interpolates at 0, ±1 and infinity, and size 4 at 0, ±p, ±q and infinity. Reals take
// p = 5/8 and q = 3/2, which loses half as much to rounding as 1 and 2 do. Integers take those, and
// leave the divisions to the last transform.
#include "kernels/winograd.h"

#include "simd/formats.h"

enum { SIDE = WINOGRAD_MAX_SIDE, STAGED_CHANNELS = 32 };

// Both are constants.
typedef struct form {
  int32_t size;
  bool is_integer;
} form;

INLINE float point_p(form how) {
  return how.is_integer || how.size == 2 ? 1 : 0.625F;
}

INLINE float point_q(form how) {
  return how.is_integer ? 2 : 1.5F;
}

INLINE vf plus_times(vf a, float factor, vf b) {
  if (factor == 1) return a + b;
  return factor == -1 ? a - b : multiply_add(splat(factor), b, a);
}

// The integers are small enough to be exact in f32 here and in the filters' transform.
INLINE void transform_pixels(form how, const vf d[SIDE], vf r[SIDE]) {
  if (how.size == 2) {
    r[0] = d[0] - d[2];
    r[1] = d[1] + d[2];
    r[2] = d[2] - d[1];
    r[3] = d[3] - d[1];
    return;
  }
  const float points[2] = {point_p(how), point_q(how)};
  const float squares[2] = {points[0] * points[0], points[1] * points[1]};
  UNROLL for (int64_t i = 0; i < 2; i++) {
    const vf even = plus_times(d[4], -squares[1 - i], d[2]);
    const vf odd = plus_times(d[3], -squares[1 - i], d[1]);
    r[2 * i + 1] = plus_times(even, points[i], odd);
    r[2 * i + 2] = plus_times(even, -points[i], odd);
    r[5 * i] = plus_times(plus_times(d[4 + i], -squares[0] - squares[1], d[2 + i]),
                          squares[0] * squares[1], d[i]);
  }
}

INLINE void transform_taps(form how, const vf g[3], vf u[SIDE]) {
  const float points[2] = {point_p(how), point_q(how)};
  const float squares[2] = {points[0] * points[0], points[1] * points[1]};
  u[0] = how.is_integer || how.size == 2 ? g[0] : g[0] * (1 / (squares[0] * squares[1]));
  UNROLL for (int64_t i = 0; i < 2; i++) {
    if (i == how.size / 2) break;
    const float divisor = how.size == 2 ? 2 : 2 * squares[i] * (squares[i] - squares[1 - i]);
    const float factor = how.is_integer ? 1 : 1 / divisor;
    const vf even = plus_times(g[0], squares[i], g[2]);
    u[2 * i + 1] = plus_times(even, points[i], g[1]) * factor;
    u[2 * i + 2] = plus_times(even, -points[i], g[1]) * factor;
  }
  u[how.size + 1] = g[2];
}

INLINE void transform_real_products(form how, const vf m[SIDE], vf y[SIDE]) {
  const float p = point_p(how);
  const float q = point_q(how);
  const vf sum = m[1] + m[2];
  const vf difference = m[1] - m[2];
  if (how.size == 2) {
    y[0] = m[0] + sum;
    y[1] = difference + m[3];
    return;
  }
  const vf far_sum = m[3] + m[4];
  const vf far_difference = m[3] - m[4];
  y[0] = m[0] + sum + far_sum;
  y[1] = plus_times(difference * p, q, far_difference);
  y[2] = plus_times(sum * (p * p), q * q, far_sum);
  y[3] = plus_times(plus_times(m[5], p * p * p, difference), q * q * q, far_difference);
}

// Gives the results times 2 for size 2, and times 24 for size 4.
INLINE void transform_integer_products(form how, const vf m[SIDE], vf y[SIDE]) {
  const vu sum = (vu)m[1] + (vu)m[2];
  const vu difference = (vu)m[1] - (vu)m[2];
  if (how.size == 2) {
    y[0] = (vf)((vu)m[0] * 2 + sum);
    y[1] = (vf)((vu)m[3] * 2 + difference);
    return;
  }
  const vu far_sum = (vu)m[3] + (vu)m[4];
  const vu far_difference = (vu)m[3] - (vu)m[4];
  y[0] = (vf)((vu)m[0] * 6 - sum * 4 + far_sum);
  y[1] = (vf)(far_difference * 2 - difference * 4);
  y[2] = (vf)((far_sum - sum) * 4);
  y[3] = (vf)((vu)m[5] * 24 - difference * 4 + far_difference * 8);
}

INLINE void transform_products(form how, const vf m[SIDE], vf y[SIDE]) {
  if (how.is_integer) {
    transform_integer_products(how, m, y);
  } else {
    transform_real_products(how, m, y);
  }
}

// A last vector that is not whole overlaps the one before it.
INLINE void transform_input(tenon_dtype dtype, int32_t size, const winograd_input *tile) {
  const form how = {size, tenon_dtype_in(dtype, TENON_DTYPES_QUANTIZED)};
  const int32_t value_bytes = how.is_integer ? 2 : 4;
  const int64_t stride = tile->position_stride;
  const vf zero_point = splat((float)tile->zero_point);
  for (int64_t next = 0; next < tile->channels; next += LANES) {
    const int64_t channel = tenon_min(next, tile->channels - LANES);
    vf halfway[SIDE][SIDE];
    vf d[SIDE];
    vf r[SIDE];
    ROLLED for (int32_t i = 0; i < size + 2; i++) {
      UNROLL for (int32_t j = 0; j < size + 2; j++) {
        d[j] = load_real(dtype, tile->pixels[i][j], channel, LANES);
        if (how.is_integer) d[j] -= zero_point;
      }
      transform_pixels(how, d, r);
      UNROLL for (int32_t j = 0; j < size + 2; j++) halfway[j][i] = r[j];
    }
    char *to = tile->to + channel * value_bytes;
    ROLLED for (int32_t j = 0; j < size + 2; j++) {
      transform_pixels(how, halfway[j], r);
      UNROLL for (int32_t i = 0; i < size + 2; i++, to += stride) {
        store_lanes(to, value_bytes, LANES,
                    how.is_integer ? __builtin_convertvector(r[i], vi) : (vi)r[i]);
      }
    }
  }
}

INLINE void transform_input_of(tenon_dtype dtype, const winograd_input *tile) {
  if (tile->size == 2) {
    transform_input(dtype, 2, tile);
  } else {
    transform_input(dtype, 4, tile);
  }
}

void FOR_ISA(winograd_transform_input)(const winograd_input *tile) {
  switch (tile->dtype) {
    case TENON_F16: transform_input_of(TENON_F16, tile); break;
    case TENON_BF16: transform_input_of(TENON_BF16, tile); break;
    case TENON_QS8: transform_input_of(TENON_QS8, tile); break;
    case TENON_QU8: transform_input_of(TENON_QU8, tile); break;
    default: transform_input_of(TENON_F32, tile); break;
  }
}

// `taps` has one channel of each tap, as staged.
INLINE void transform_channel(form how, const vi taps[9], vf u[SIDE][SIDE]) {
  vf halfway[SIDE][3];
  ROLLED for (int64_t i = 0; i < 3; i++) {
    vf g[3];
    vf r[SIDE];
    UNROLL for (int64_t j = 0; j < 3; j++) {
      g[j] = (vf)taps[3 * i + j];
      if (!how.is_integer) continue;
      const vu halves = (vu)load_lanes(&taps[3 * i + j], 2, LANES);
      g[j] = __builtin_convertvector((vi)(halves << 16) >> 16, vf);
    }
    transform_taps(how, g, r);
    UNROLL for (int32_t j = 0; j < how.size + 2; j++) halfway[j][i] = r[j];
  }
  ROLLED for (int32_t j = 0; j < how.size + 2; j++) transform_taps(how, halfway[j], u[j]);
}

INLINE void transform_filters(form how, const winograd_filters *filters) {
  const gemm_arithmetic arithmetic = how.is_integer ? GEMM_I16_WIDE : GEMM_F32;
  const int32_t kr = gemm_kr(arithmetic);
  char *word = filters->to;
  for (int64_t first = 0; first < filters->w.rows; first += STAGED_CHANNELS) {
    vi staged[STAGED_CHANNELS][9];
    gemm_matrix tap = filters->w;
    tap.rows = tenon_min(tap.rows - first, STAGED_CHANNELS);
    if (tap.rows < STAGED_CHANNELS || tap.columns < LANES) memset(staged, 0, sizeof staged);
    for (int64_t i = 0; i < 9; i++) {
      tap.data = filters->w.data + first * tenon_dtype_size(tap.dtype) + i * filters->tap_stride;
      FOR_ISA(gemm_stage)(arithmetic, &tap, (char *)&staged[0][i], sizeof staged[0]);
    }
    for (int64_t channel = 0; channel < tap.rows; channel += kr, word += filters->word_stride) {
      vf u[2][SIDE][SIDE];
      ROLLED for (int32_t k = 0; k < kr; k++) transform_channel(how, staged[channel + k], u[k]);
      char *to = word;
      ROLLED for (int32_t j = 0; j < how.size + 2; j++) {
        for (int32_t i = 0; i < how.size + 2; i++, to += filters->position_stride) {
          vu lanes = (vu)u[0][j][i];
          if (how.is_integer) {
            lanes = ((vu) __builtin_convertvector(u[0][j][i], vi) & 0xffff) |
                    (vu) __builtin_convertvector(u[1][j][i], vi) << 16;
          }
          store_lanes(to, 4, LANES, (vi)lanes);
        }
      }
    }
  }
}

#define FOR_FORM(function, size, dtype, argument)                          \
  do {                                                                     \
    const bool is_integer = tenon_dtype_in(dtype, TENON_DTYPES_QUANTIZED); \
    if ((size) == 2 && is_integer) function((form){2, true}, argument);    \
    if ((size) == 4 && is_integer) function((form){4, true}, argument);    \
    if ((size) == 2 && !is_integer) function((form){2, false}, argument);  \
    if ((size) == 4 && !is_integer) function((form){4, false}, argument);  \
  } while (0)

void FOR_ISA(winograd_transform_filters)(const winograd_filters *filters) {
  FOR_FORM(transform_filters, filters->size, filters->w.dtype, filters);
}

INLINE vf add_bias(form how, vf y, vi bias) {
  if (!how.is_integer) return y + (vf)bias;
  const uint32_t ninth = 0x38e38e39;  // times 9, it is 1 modulo 2^32
  const vi multiple = (vi)(how.size == 2 ? (vu)y : (vu)y * ninth);
  return (vf)add_ints(multiple >> winograd_spare_bits(how.size), bias);
}

// Gives one vector of columns for each pixel of the tile.
INLINE void transform_vector(form how, const winograd_output *tile, int64_t column,
                             const float *clamp, char *out, const int64_t strides[2]) {
  vf halfway[SIDE][SIDE];
  vf m[SIDE];
  vf y[SIDE];
  const char *from = tile->products + 4 * column;
  ROLLED for (int32_t j = 0; j < how.size + 2; j++) {
    UNROLL for (int32_t i = 0; i < how.size + 2; i++, from += tile->position_stride) m[i] =
        (vf)load_lanes(from, 4, LANES);
    transform_products(how, m, y);
    UNROLL for (int32_t i = 0; i < how.size; i++) halfway[i][j] = y[i];
  }
  const vi bias = load_lanes(tile->bias + 4 * column, 4, LANES);
  out += 4 * column;
  ROLLED for (int64_t i = 0; i < tile->rows; i++, out += strides[0]) {
    transform_products(how, halfway[i], y);
    UNROLL for (int64_t j = 0; j < how.size; j++) {
      vf sum = add_bias(how, y[j], bias);
      if (!how.is_integer) sum = clamp_lanes(sum, clamp[0], clamp[1]);
      store_lanes(out + j * strides[1], 4, LANES, (vi)sum);
    }
  }
}

INLINE void transform_output(form how, const winograd_output *given) {
  const winograd_output tile = *given;
  gemm_finish finish = tile.finish;
  const bool is_direct = finish.dtype == TENON_F32 && finish.addend == nullptr &&
                         finish.rows == how.size && finish.columns % LANES == 0;
  float clamp[2] = {-INFINITY, INFINITY};
  if (is_direct && finish.clamp != nullptr) memcpy(clamp, finish.clamp, sizeof clamp);
  const int64_t pixel = is_direct ? finish.y_stride : finish.sums_stride;
  const int64_t strides[2] = {pixel * (is_direct ? tile.row_pixels : how.size), pixel};
  for (int64_t column = 0; column < finish.columns; column += LANES)
    transform_vector(how, &tile, column, clamp, is_direct ? finish.y : tile.sums, strides);
  for (int64_t i = 0; !is_direct && i < tile.rows; i++) {
    finish.sums = tile.sums + i * strides[0];
    finish.y = tile.finish.y + i * tile.row_pixels * finish.y_stride;
    if (finish.addend != nullptr)
      finish.addend = tile.finish.addend + i * tile.row_pixels * finish.addend_stride;
    FOR_ISA(gemm_finish)(&finish);
  }
}

void FOR_ISA(winograd_transform_output)(const winograd_output *tile) {
  FOR_FORM(transform_output, tile->size, tile->finish.dtype, tile);
}
