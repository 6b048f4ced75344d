// Tables of pointers into an NHWC image with padding around it.
#ifndef TENON_CPU_PIXELS_H
#define TENON_CPU_PIXELS_H

#include "tenon/backend.h"

// The pixels of one line of an image, from column `begin` to before `end`. The others are padding.
typedef struct pixel_line {
  const char *first;
  int64_t begin, end;
  int64_t pitch;
  const char *zeros;
} pixel_line;

// `row` may be in the padding.
static inline pixel_line line_of_image(const tenon_type *type, const char *data, int64_t image,
                                       int64_t row, const char *zeros) {
  const int64_t *shape = type->shape;
  pixel_line line = {.pitch = shape[3] * tenon_dtype_size(type->dtype), .zeros = zeros};
  if (row < 0 || row >= shape[1] || shape[2] == 0) return line;
  line.first = data + (image * shape[1] + row) * shape[2] * line.pitch;
  line.end = shape[2];
  return line;
}

static inline void fill_entries(const char **entries, int64_t count, const char *first,
                                int64_t step) {
  for (int64_t i = 0; i < count; i++) entries[i] = first + i * step;
}

// Gives the addresses of `count` pixels, `stride` columns apart.
static inline void point_at_pixels(const pixel_line *line, int64_t column, int64_t stride,
                                   int64_t count, const char **entries) {
  int64_t low = 0;
  while (low < count && (line->first == nullptr || column + low * stride < line->begin))
    entries[low++] = line->zeros;
  while (low < count && column + (count - 1) * stride >= line->end) entries[--count] = line->zeros;
  if (low >= count) return;
  fill_entries(entries + low, count - low,
               line->first + (column + low * stride - line->begin) * line->pitch,
               stride * line->pitch);
}

#endif
