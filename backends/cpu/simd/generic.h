// simd.h in the compiler's portable 128-bit vectors.
#include <fp16.h>

#define EVEN_LANES 0, 2, 4, 6
#define ODD_LANES 1, 3, 5, 7
#define ZIP_LOW 0, 4, 1, 5
#define ZIP_HIGH 2, 6, 3, 7

typedef uint8_t narrow_bytes __attribute__((vector_size(LANES)));
typedef uint16_t narrow_halves __attribute__((vector_size(2 * LANES)));

INLINE vi load_lanes(const void *from, int32_t size, int64_t count) {
  union {
    narrow_bytes bytes;
    narrow_halves halves;
    vi words;
  } loaded = {.words = {}};
  if (count >= LANES) {
    memcpy(&loaded, from, (size_t)LANES * size);
  } else if (count > 0) {
    memcpy(&loaded, from, count * size);
  }
  if (size == 1) return __builtin_convertvector(loaded.bytes, vi);
  return size == 2 ? __builtin_convertvector(loaded.halves, vi) : loaded.words;
}

INLINE void store_lanes(void *to, int32_t size, int64_t count, vi v) {
  const narrow_bytes bytes = __builtin_convertvector(v, narrow_bytes);
  const narrow_halves halves = __builtin_convertvector(v, narrow_halves);
  const void *narrow = size == 1 ? (const void *)&bytes : &halves;
  if (count >= LANES) {
    memcpy(to, size == 4 ? &v : narrow, (size_t)LANES * size);
  } else if (count > 0) {
    memcpy(to, size == 4 ? &v : narrow, count * size);
  }
}

INLINE vi select_lanes(vi mask, vi yes, vi no) {
  return (mask & yes) | (~mask & no);
}

INLINE vf multiply_add(vf a, vf b, vf c) {
  return a * b + c;
}

INLINE vf at_least(vf x, vf low) {
  return (vf)select_lanes(x < low, (vi)low, (vi)x);
}

INLINE vf at_most(vf x, vf high) {
  return (vf)select_lanes(x > high, (vi)high, (vi)x);
}

INLINE vf from_f16(vi bits) {
  vf x = {};
  for (int32_t i = 0; i < LANES; i++) x[i] = fp16_ieee_to_fp32_value((uint16_t)bits[i]);
  return x;
}

INLINE vi to_f16(vf x) {
  vi bits = {};
  for (int32_t i = 0; i < LANES; i++) bits[i] = fp16_ieee_from_fp32_value(x[i]);
  return bits;
}

INLINE vf load_f16(const void *from) {
  return from_f16(load_lanes(from, 2, LANES));
}

INLINE void store_f16(void *to, vf x) {
  store_lanes(to, 2, LANES, to_f16(x));
}

INLINE vi load_i8(const void *from) {
  return (load_lanes(from, 1, LANES) ^ 0x80) - 0x80;
}

INLINE vi load_byte_pairs(const void *from) {
  typedef int8_t pairs __attribute__((vector_size(2 * LANES)));
  typedef int16_t wide_pairs __attribute__((vector_size(4 * LANES)));
  pairs loaded;
  memcpy(&loaded, from, sizeof loaded);
  return (vi) __builtin_convertvector(loaded, wide_pairs);
}

INLINE vi dot_pairs(vi a, vi b) {
  return ((vi)((vu)a << 16) >> 16) * ((vi)((vu)b << 16) >> 16) + (a >> 16) * (b >> 16);
}

INLINE vi round_to_bytes(const vf four[4], int32_t plus) {
  const vf zeros = {};
  const vf big = zeros + 0x1.8p23F;
  narrow_bytes bytes[4];
  for (int32_t i = 0; i < 4; i++) {
    const vf held = at_most(at_least(four[i], zeros + (float)(INT8_MIN - plus)),
                            zeros + (float)(INT8_MAX - plus));
    bytes[i] = __builtin_convertvector((vi)(held + big) - (vi)big + plus, narrow_bytes);
  }
  return load_lanes(bytes, 4, LANES);
}

INLINE bool any_lane(vi mask) {
  return (mask[0] | mask[1] | mask[2] | mask[3]) != 0;
}
