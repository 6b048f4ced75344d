// Copies of rows.
#include "kernels/copy.h"
#include "simd/formats.h"
#include "simd/stream.h"

enum { LINE = 64 };

// Each row has from `size` to twice `size` bytes, and goes as two pieces that may overlap.
INLINE void copy_short(const row_copy *copy, int64_t size) {
  for (int64_t row = 0; row < copy->rows; row++) {
    const char *from = copy->from + row * copy->from_stride;
    char *to = copy->to + row * copy->to_stride;
    memcpy(to, from, size);
    memcpy(to + copy->bytes - size, from + copy->bytes - size, size);
  }
}

INLINE void copy_vector(char *to, const char *from, int64_t at) {
  store_lanes(to + at, 4, LANES, load_lanes(from + at, 4, LANES));
}

// The first and the last vector overlap those between them, whose stores are aligned.
INLINE void copy_long(const row_copy *copy) {
  const int64_t size = sizeof(vi);
  const int64_t last = copy->bytes - size;
  for (int64_t row = 0; row < copy->rows; row++) {
    const char *from = copy->from + row * copy->from_stride;
    char *to = copy->to + row * copy->to_stride;
    copy_vector(to, from, 0);
    int64_t at = size - (int64_t)((uintptr_t)to % size);
    for (; at + size < last; at += 2 * size) {
      copy_vector(to, from, at);
      copy_vector(to, from, at + size);
    }
    if (at < last) copy_vector(to, from, at);
    copy_vector(to, from, last);
  }
}

// A line that a row shares with its neighbour has to go through the cache.
INLINE void stream_rows(const row_copy *copy) {
  for (int64_t row = 0; row < copy->rows; row++) {
    const char *from = copy->from + row * copy->from_stride;
    char *to = copy->to + row * copy->to_stride;
    int64_t at = (int64_t)(-(uintptr_t)to % LINE);
    if (at > 0) memcpy(to, from, at);
    for (; at + LINE <= copy->bytes; at += LINE) {
      __builtin_prefetch(from + at + (int64_t)16 * LINE, 0, 2);
      UNROLL for (int64_t i = at; i < at + LINE; i += sizeof(vi))
          stream_vector(to + i, load_lanes(from + i, 4, LANES));
    }
    if (at < copy->bytes) memcpy(to + at, from + at, copy->bytes - at);
  }
}

void FOR_ISA(copy_rows)(const row_copy *copy) {
  const row_copy local = *copy;
  if (local.streams && local.bytes >= (int64_t)4 * LINE) {
    stream_rows(&local);
    return;
  }
  // The C library's copy can skip reading the lines that it overwrites.
  if (local.bytes >= 8192) {
    for (int64_t row = 0; row < local.rows; row++)
      memcpy(local.to + row * local.to_stride, local.from + row * local.from_stride, local.bytes);
    return;
  }
  if (local.bytes >= (int64_t)sizeof(vi)) {
    copy_long(&local);
    return;
  }
  UNROLL for (int64_t size = sizeof(vi) / 2; size >= 1; size /= 2) {
    if (local.bytes >= size && local.bytes < 2 * size) copy_short(&local, size);
  }
}

void FOR_ISA(finish_copies)(void) {
  finish_streams();
}

void FOR_ISA(rescale_rows)(const row_copy *copy, const tenon_type *from, float multiplier,
                           const tenon_scaling *scaling) {
  const row_copy local = *copy;
  const tenon_scaling result = *scaling;
  // Bytes are made unsigned, which moves a signed zero point by 128.
  const int32_t flip = from->dtype == TENON_QU8 ? 0 : 0x80;
  const int32_t zero = from->quantization.zero_point + flip;
  for (int64_t row = 0; row < local.rows; row++) {
    for (int64_t at = 0; at < local.bytes; at += LANES) {
      const vi steps =
          (load_lanes(local.from + row * local.from_stride + at, 1, local.bytes - at) ^ flip) -
          zero;
      store_lanes(local.to + row * local.to_stride + at, 1, local.bytes - at,
                  round_number_within(__builtin_convertvector(steps, vf) * multiplier, result.low,
                                      result.high, result.zero_point));
    }
  }
}
