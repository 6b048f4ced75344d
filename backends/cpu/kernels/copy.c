// Copies of rows.
#include "kernels/copy.h"
#include "simd/formats.h"

// Each row has from `size` to twice `size` bytes, and goes as two pieces that may overlap.
INLINE void copy_short(const row_copy *copy, int64_t size) {
  for (int64_t row = 0; row < copy->rows; row++) {
    const char *from = copy->from + row * copy->from_stride;
    char *to = copy->to + row * copy->to_stride;
    memcpy(to, from, size);
    memcpy(to + copy->bytes - size, from + copy->bytes - size, size);
  }
}

// The last vector overlaps the one before it.
INLINE void copy_long(const row_copy *copy) {
  const int64_t last = copy->bytes - (int64_t)sizeof(vi);
  for (int64_t row = 0; row < copy->rows; row++) {
    const char *from = copy->from + row * copy->from_stride;
    char *to = copy->to + row * copy->to_stride;
    for (int64_t at = 0; at < last; at += sizeof(vi))
      store_lanes(to + at, 4, LANES, load_lanes(from + at, 4, LANES));
    store_lanes(to + last, 4, LANES, load_lanes(from + last, 4, LANES));
  }
}

void FOR_ISA(copy_rows)(const row_copy *copy) {
  const row_copy local = *copy;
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
