// convert. A chunk is decoded to f32 and encoded from that; f64, i32 and i64 go by way of f64.
#include "kernels/copy.h"
#include "simd/formats.h"
#include "simd/keys.h"
#include "simd/stream.h"

enum { CHUNK = 512, STRIP = 4 * LANES, LINE = 64 };
enum { AHEAD = 2048 };  // bytes by which x is prefetched

#define WIDE_DTYPES \
  (TENON_DTYPE_BIT(TENON_F64) | TENON_DTYPE_BIT(TENON_I32) | TENON_DTYPE_BIT(TENON_I64))

// How one side of a conversion is quantized.
typedef struct scaler {
  const float *multipliers;  // nullptr where the other side applies them
  bool per_element;
  int32_t zero_point;
  bool streams;  // the result starts on a line, and is written past the caches
} scaler;

// `first` has the first multiplier in every lane, or 1.
INLINE vf multipliers_at(const scaler *by, vf first, int64_t index, int64_t count) {
  return by->per_element ? load_real(TENON_F32, by->multipliers, index, count) : first;
}

INLINE vf decode(tenon_dtype dtype, const scaler *by, vf first, const void *x, int64_t index,
                 int64_t count) {
  if (!tenon_dtype_in(dtype, TENON_DTYPES_QUANTIZED)) return load_real(dtype, x, index, count);
  const char *from = (const char *)x + index;
  const vi codes = dtype == TENON_QU8 ? load_lanes(from, 1, count) : load_signed_bytes(from, count);
  return __builtin_convertvector(codes - by->zero_point, vf) *
         multipliers_at(by, first, index, count);
}

// NaN becomes 0.
INLINE vf scaled_number(const scaler *by, vf first, const void *x, int64_t index, int64_t count) {
  const vf scaled = load_real(TENON_F32, x, index, count) * multipliers_at(by, first, index, count);
  return (vf)((vi)scaled & ~is_nan(scaled));
}

// Gives each element's bits, with zeros above them.
INLINE vi encode(tenon_dtype dtype, const scaler *by, vf first, const void *x, int64_t index,
                 int64_t count) {
  if (!tenon_dtype_in(dtype, TENON_DTYPES_QUANTIZED))
    return to_bits(dtype, load_real(TENON_F32, x, index, count)) & (dtype == TENON_I8 ? 0xff : -1);
  const int32_t low = (dtype == TENON_QU8 ? 0 : INT8_MIN) - by->zero_point;
  return round_number_within(scaled_number(by, first, x, index, count), low, low + UINT8_MAX,
                             by->zero_point) &
         0xff;
}

// Gives as many vectors as an element has bytes.
INLINE void encode_strip(tenon_dtype dtype, const scaler *by, vf first, const void *x,
                         int64_t index, vi out[4]) {
  half_vector halves[4];
  vf scaled[4];
  UNROLL for (int64_t v = 0; v < 4; v++) {
    const int64_t at = index + v * LANES;
    if (dtype == TENON_F16) {
      store_f16(&halves[v], load_real(TENON_F32, x, at, LANES));
    } else if (tenon_dtype_in(dtype, TENON_DTYPES_QUANTIZED)) {
      scaled[v] = at_most(scaled_number(by, first, x, at, LANES), splat(0x1p30F));
    } else {
      out[v] = encode(dtype, by, first, x, at, LANES);
    }
  }
  if (dtype == TENON_QU8) {
    out[0] = round_to_bytes(scaled, by->zero_point + INT8_MIN) ^ splat_key(1, INT8_MIN);
  } else if (dtype == TENON_QS8) {
    out[0] = round_to_bytes(scaled, by->zero_point);
  } else if (dtype == TENON_F16) {
    UNROLL for (int64_t v = 0; v < 2; v++) out[v] = join_halves(halves[2 * v], halves[2 * v + 1]);
  } else {
    pack_lanes(tenon_dtype_size(dtype), out);
  }
}

// Decodes to f32, or else encodes from it. Two halves of the elements go in turns, since a core's
// prefetchers keep more lines on their way for two streams than for one.
INLINE void transcode(tenon_dtype dtype, bool decodes, scaler by, const void *x, char *y,
                      int64_t count) {
  const int64_t from_size = decodes ? tenon_dtype_size(dtype) : 4;
  const int64_t size = decodes ? 4 : tenon_dtype_size(dtype);
  const int64_t turn = tenon_max(STRIP, LINE / size);
  const int64_t half = count / (2 * turn) * turn;
  const vf first = splat(by.multipliers != nullptr ? by.multipliers[0] : 1);
  by.per_element &= by.multipliers != nullptr;
  ROLLED for (int64_t done = 0, i = 0, jump = half; done < 2 * half;
              done += turn, i += jump, jump = turn - jump) {
    ROLLED for (int64_t at = i; at < i + turn; at += STRIP) {
      UNROLL for (int64_t byte = 0; byte < STRIP * from_size; byte += LINE)
          __builtin_prefetch((const void *)((uintptr_t)x + at * from_size + byte + AHEAD));
      vi out[4];
      UNROLL for (int64_t v = 0; v < 4; v++) {
        if (decodes) out[v] = (vi)decode(dtype, &by, first, x, at + v * LANES, LANES);
      }
      if (!decodes) encode_strip(dtype, &by, first, x, at, out);
      UNROLL for (int64_t v = 0; v < size; v++) {
        if (by.streams) stream_vector(y + at * size + v * VECTOR_BYTES, out[v]);
        if (!by.streams) store_lanes(y + at * size + v * VECTOR_BYTES, 4, LANES, out[v]);
      }
    }
  }
  for (int64_t i = 2 * half; i < count; i += LANES) {
    store_lanes(y + i * size, (int32_t)size, count - i,
                decodes ? (vi)decode(dtype, &by, first, x, i, count - i)
                        : encode(dtype, &by, first, x, i, count - i));
  }
}

INLINE void transcode_any(tenon_dtype dtype, bool decodes, scaler by, const void *x, void *y,
                          int64_t count) {
  switch (dtype) {
    case TENON_F16: transcode(TENON_F16, decodes, by, x, y, count); break;
    case TENON_BF16: transcode(TENON_BF16, decodes, by, x, y, count); break;
    case TENON_F8E4M3: transcode(TENON_F8E4M3, decodes, by, x, y, count); break;
    case TENON_F8E4M3FNUZ: transcode(TENON_F8E4M3FNUZ, decodes, by, x, y, count); break;
    case TENON_I8: transcode(TENON_I8, decodes, by, x, y, count); break;
    case TENON_U8: transcode(TENON_U8, decodes, by, x, y, count); break;
    case TENON_BOOL: transcode(TENON_BOOL, decodes, by, x, y, count); break;
    case TENON_QU8: transcode(TENON_QU8, decodes, by, x, y, count); break;
    default: transcode(TENON_QS8, decodes, by, x, y, count); break;
  }
}

static void decode_any(tenon_dtype dtype, scaler by, const void *x, void *y, int64_t count) {
  transcode_any(dtype, true, by, x, y, count);
}

static void encode_any(tenon_dtype dtype, scaler by, const void *x, void *y, int64_t count) {
  transcode_any(dtype, false, by, x, y, count);
}

// The loops below are left to the compiler's vectorizer, since their lanes are of mixed widths.

// Where it has to be rounded again, an i64 that f64 cannot hold keeps a sticky last bit.
static void widen(tenon_dtype from, bool is_final, const void *x, double *restrict to,
                  int64_t count) {
  for (int64_t i = 0; from == TENON_F32 && i < count; i++) to[i] = ((const float *)x)[i];
  for (int64_t i = 0; from == TENON_I32 && i < count; i++) to[i] = ((const int32_t *)x)[i];
  for (int64_t i = 0; from != TENON_F32 && from != TENON_I32 && i < count; i++) {
    const int64_t value = ((const int64_t *)x)[i];
    const bool fits = is_final || (uint64_t)value + (UINT64_C(1) << 53) < UINT64_C(1) << 54;
    to[i] = (double)(fits ? value : (value | ((value & 0x7ff) + 0x7ff)) & ~INT64_C(0x7ff));
  }
}

// Rounding to odd makes a second, coarser rounding give what a single one would.
static void narrow_to_f32(const double *from, bool to_odd, float *restrict to, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    const float nearest = (float)from[i];
    uint32_t bits;
    memcpy(&bits, &nearest, sizeof bits);
    const uint32_t above = fabs((double)nearest) > fabs(from[i]);
    const uint32_t below = fabs((double)nearest) < fabs(from[i]);
    if (to_odd) bits = (bits - above) | above | below;
    memcpy(&to[i], &bits, sizeof bits);
  }
}

static void narrow_to_integers(const double *from, tenon_dtype to, void *restrict y,
                               int64_t count) {
  for (int64_t i = 0; to == TENON_I32 && i < count; i++) {
    const double held =
        from[i] < INT32_MIN ? INT32_MIN : (from[i] > INT32_MAX ? INT32_MAX : from[i]);
    ((int32_t *)y)[i] = (int32_t)rint(isnan(held) ? 0 : held);
  }
  for (int64_t i = 0; to == TENON_I64 && i < count; i++) {
    const int64_t inside = (int64_t)rint(fabs(from[i]) < 0x1p63 ? from[i] : 0);
    ((int64_t *)y)[i] = from[i] >= 0x1p63 ? INT64_MAX : (from[i] <= -0x1p63 ? INT64_MIN : inside);
  }
}

static void convert_chunk(const conversion *how, const float *multipliers, const void *x, void *y,
                          int64_t count) {
  float real_chunk[CHUNK];
  double wide_chunk[CHUNK];
  const bool streams = how->streams && (uintptr_t)y % LINE == 0;
  const bool quantizes = tenon_dtype_in(how->to, TENON_DTYPES_QUANTIZED);
  const bool from_wide = tenon_dtype_in(how->from, WIDE_DTYPES);
  const bool to_wide = tenon_dtype_in(how->to, WIDE_DTYPES);
  float *reals = how->to == TENON_F32 ? y : real_chunk;
  double *wides = how->to == TENON_F64 ? y : wide_chunk;
  if (!from_wide && how->from != TENON_F32) {
    decode_any(how->from,
               (scaler){quantizes ? nullptr : multipliers, how->per_element, how->from_zero,
                        streams && how->to == TENON_F32},
               x, reals, count);
    x = reals;
  }
  if ((from_wide || to_wide) && how->from != TENON_F64) {
    widen(from_wide ? how->from : TENON_F32, to_wide, x, wides, count);
    x = wides;
  }
  if (to_wide) {
    narrow_to_integers(x, how->to, y, count);
    return;
  }
  if (from_wide) {
    narrow_to_f32(x, !quantizes && how->to != TENON_F32, reals, count);
    x = reals;
  }
  if (how->to != TENON_F32)
    encode_any(how->to, (scaler){multipliers, how->per_element, how->to_zero, streams}, x, y,
               count);
}

void FOR_ISA(convert)(const conversion *how, const char *x, char *y, int64_t count) {
  if (how->from == how->to && how->multipliers == nullptr && how->from != TENON_BOOL) {
    memcpy(y, x, count * tenon_dtype_size(how->from));
    return;
  }
  // Only a conversion of two stages needs its chunks.
  const bool is_direct = (how->from == TENON_F32 || how->to == TENON_F32) &&
                         !tenon_dtype_in(how->from, WIDE_DTYPES) &&
                         !tenon_dtype_in(how->to, WIDE_DTYPES);
  const int64_t most = is_direct ? count : CHUNK;
  // A short chunk first brings the others to the start of a line.
  int64_t taken = how->streams ? (int64_t)(-(uintptr_t)y % LINE) / tenon_dtype_size(how->to) : most;
  for (int64_t first = 0; first < count; first += taken, taken = most) {
    convert_chunk(how, how->per_element ? how->multipliers + first : how->multipliers,
                  x + first * tenon_dtype_size(how->from), y + first * tenon_dtype_size(how->to),
                  tenon_min(count - first, taken));
  }
}
