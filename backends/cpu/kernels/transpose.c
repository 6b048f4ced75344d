#include "kernels/transpose.h"

#include "kernels/copy.h"

// Rows past the end are neither read nor written.
INLINE void transpose_tile(const char *from, int64_t from_stride, char *to, int64_t to_stride,
                           int32_t size, int64_t columns, int64_t rows) {
  vi tile[LANES];
  UNROLL for (int64_t i = 0; i < LANES; i++) tile[i] =
      i < columns ? load_lanes(from + i * from_stride, size, rows) : (vi){};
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

// Joins a few planes into pixels, or takes those apart. Compilers turn this loop into shuffles.
INLINE void weave(const char *restrict from, char *restrict to, int64_t pixels,
                  int64_t plane_stride, int64_t size, int64_t channels, bool joins) {
  for (int64_t pixel = 0; pixel < pixels; pixel++) {
    UNROLL for (int64_t channel = 0; channel < channels; channel++) {
      const int64_t woven = (pixel * channels + channel) * size;
      const int64_t apart = channel * plane_stride + pixel * size;
      memcpy(to + (joins ? woven : apart), from + (joins ? apart : woven), size);
    }
  }
}

INLINE bool weave_few(const plane_copy *copy, int64_t size, int64_t channels) {
  if (copy->columns == channels && copy->to_strides[1] == channels * size) {
    weave(copy->from, copy->to, copy->rows, copy->from_strides[0], size, channels, true);
  } else if (copy->rows == channels && copy->from_strides[0] == channels * size) {
    weave(copy->from, copy->to, copy->columns, copy->to_strides[1], size, channels, false);
  } else {
    return false;
  }
  return true;
}

INLINE void copy_elements(const plane_copy *copy, int32_t size) {
  if (size <= 4 && copy->from_strides[1] == size && copy->from_strides[0] != 0 &&
      copy->to_strides[0] == size) {
    if (!weave_few(copy, size, 2) && !weave_few(copy, size, 3) && !weave_few(copy, size, 4))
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
