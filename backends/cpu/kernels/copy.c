// Copies of rows and of strided planes.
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

// Rows past the end are neither read nor written.
INLINE void transpose_tile(const char *from, int64_t from_stride, char *to, int64_t to_stride,
                           int32_t size, int64_t columns, int64_t rows) {
  vi tile[LANES];
  UNROLL for (int64_t i = 0; i < LANES; i++) tile[i] =
      i < columns ? load_lanes(from + i * from_stride, size, rows) : (vi){0};
  transpose(tile);
  UNROLL for (int64_t i = 0; i < LANES; i++) {
    if (i < rows) store_lanes(to + i * to_stride, size, columns, tile[i]);
  }
}

static void transpose_edge(const char *from, int64_t from_stride, char *to, int64_t to_stride,
                           int32_t size, int64_t columns, int64_t rows) {
  transpose_tile(from, from_stride, to, to_stride, size, columns, rows);
}

INLINE void transpose_plane(const plane_copy *copy, int32_t size) {
  for (int64_t row = 0; row < copy->rows; row += LANES) {
    for (int64_t column = 0; column < copy->columns; column += LANES) {
      const char *from = copy->from + column * copy->from_strides[0] + row * size;
      char *to = copy->to + row * copy->to_strides[1] + column * size;
      if (row + LANES <= copy->rows && column + LANES <= copy->columns) {
        transpose_tile(from, copy->from_strides[0], to, copy->to_strides[1], size, LANES, LANES);
      } else {
        transpose_edge(from, copy->from_strides[0], to, copy->to_strides[1], size,
                       copy->columns - column, copy->rows - row);
      }
    }
  }
}

INLINE void copy_elements(const plane_copy *copy, int32_t size) {
  if (size <= 4 && copy->from_strides[1] == size && copy->from_strides[0] != 0 &&
      copy->to_strides[0] == size) {
    transpose_plane(copy, size);
    return;
  }
  for (int64_t row = 0; row < copy->rows; row++) {
    const char *restrict from = copy->from + row * copy->from_strides[1];
    char *restrict to = copy->to + row * copy->to_strides[1];
    if (copy->from_strides[0] == 0 && copy->to_strides[0] == size) {
      for (int64_t i = 0; i < copy->columns; i++) memcpy(to + i * size, from, size);
      continue;
    }
    for (int64_t i = 0; i < copy->columns; i++)
      memcpy(to + i * copy->to_strides[0], from + i * copy->from_strides[0], size);
  }
}

void FOR_ISA(copy_plane)(const plane_copy *copy) {
  const plane_copy local = *copy;
  if (local.from_strides[0] == local.size && local.to_strides[0] == local.size) {
    FOR_ISA(copy_rows)
    (&(row_copy){local.from, local.from_strides[1], local.to, local.to_strides[1], local.rows,
                 local.columns * local.size});
    return;
  }
  switch (local.size) {
    case 1: copy_elements(&local, 1); break;
    case 2: copy_elements(&local, 2); break;
    case 4: copy_elements(&local, 4); break;
    default: copy_elements(&local, 8); break;
  }
}
