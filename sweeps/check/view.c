#include "check/view.h"

#include <string.h>
#include <xxhash.h>

enum { CHUNK_WORDS = 2048 };

view packed_view(const tenon_tensor *tensor, const void *data) {
  return (view){(char *)(uintptr_t)data, nullptr, tenon_dtype_size(tensor->type.dtype),
                tensor->elements, true};
}

view layout_view(const tenon_fft_layout *layout, tenon_dtype dtype, void *storage, void *imag) {
  const int32_t size = tenon_dtype_size(dtype);
  const int64_t start = layout->elements > 0 ? layout->offset * size : 0;
  view made = {(char *)storage + start,
               nullptr,
               size,
               layout->elements * (layout->is_complex ? 2 : 1),
               .shape = {1, 1, 1, 1},
               .strides = {0, 0, 0, layout->width}};
  if (layout->is_complex) made.imag = layout->is_planar ? (char *)imag + start : made.first + size;
  // Axes that carry on where the next one ends are joined, which makes the rows long.
  int32_t at = 3;
  for (int32_t axis = 3; axis >= 0 && layout->elements > 0; axis--) {
    if (layout->shape[axis] == 1) continue;
    if (made.shape[at] > 1 && layout->strides[axis] != made.shape[at] * made.strides[at]) at--;
    if (made.shape[at] == 1) made.strides[at] = layout->strides[axis];
    made.shape[at] *= layout->shape[axis];
  }
  made.is_packed =
      layout->elements == 0 || (at == 3 && made.strides[3] == layout->width && !layout->is_planar);
  return made;
}

static inline void move_value(char *stored, char *packed, int64_t size, bool writes) {
  memcpy(writes ? stored : packed, writes ? packed : stored, size);
}

// Inlined with constants for its last two or three arguments, so that the compiler vectorizes it.
static TENON_INLINED void move_elements(char *restrict re, char *restrict im, char *restrict packed,
                                        int64_t count, int64_t stride, int64_t size, bool writes) {
  for (int64_t i = 0; im == nullptr && i < count; i++)
    move_value(re + i * stride * size, packed + i * size, size, writes);
  for (int64_t i = 0; im != nullptr && i < count; i++) {
    move_value(re + i * stride * size, packed + 2 * i * size, size, writes);
    move_value(im + i * stride * size, packed + (2 * i + 1) * size, size, writes);
  }
}

static TENON_INLINED void move_rows(const view *moved, int64_t first, int64_t count, char *packed,
                                    int64_t size, bool writes) {
  const view at = *moved;
  const int64_t parts = at.imag != nullptr ? 2 : 1;
  const bool is_run = at.strides[3] == parts && (parts == 1 || at.imag == at.first + size);
  int64_t index[4];
  first /= parts;
  for (int32_t axis = 3; axis >= 0; first /= at.shape[axis--]) index[axis] = first % at.shape[axis];
  for (count /= parts; count > 0; index[3] = 0) {
    const int64_t length = tenon_min(count, at.shape[3] - index[3]);
    int64_t offset = 0;
    for (int32_t axis = 0; axis < 4; axis++) offset += index[axis] * at.strides[axis] * size;
    char *imag = parts == 2 ? at.imag + offset : nullptr;
    if (is_run) {
      move_value(at.first + offset, packed, length * parts * size, writes);
    } else if (at.strides[3] == 1) {
      move_elements(at.first + offset, imag, packed, length, 1, size, writes);
    } else {
      move_elements(at.first + offset, imag, packed, length, at.strides[3], size, writes);
    }
    packed += length * parts * size;
    count -= length;
    for (int32_t axis = 2; axis >= 0 && ++index[axis] == at.shape[axis]; axis--) index[axis] = 0;
  }
}

TENON_VECTORIZED static void scatter(const view *to, char *packed) {
  if (to->size == 4) move_rows(to, 0, to->values, packed, 4, true);
  if (to->size == 8) move_rows(to, 0, to->values, packed, 8, true);
}

TENON_VECTORIZED static void gather(const view *from, int64_t first, int64_t count, char *packed) {
  if (from->size == 4) move_rows(from, first, count, packed, 4, false);
  if (from->size == 8) move_rows(from, first, count, packed, 8, false);
}

void view_write(const view *to, const void *packed) {
  if (to->is_packed) {
    memcpy(to->first, packed, to->values * to->size);
  } else {
    scatter(to, (char *)(uintptr_t)packed);
  }
}

const void *view_read(const view *from, int64_t first, int64_t count, void *buffer) {
  if (from->is_packed) return from->first + first * from->size;
  gather(from, first, count, buffer);
  return buffer;
}

typedef struct reader {
  const view *from;
  int64_t first, bytes;  // of the chunk
  const char *chunk;
  uint64_t buffer[CHUNK_WORDS];
} reader;

static void start_reading(reader *made, const view *from) {
  made->from = from;
  made->first = made->bytes = 0;
}

static bool read_next(reader *at) {
  const int64_t size = at->from->size;
  at->first += at->bytes / size;
  const int64_t count = tenon_min(at->from->values - at->first, (int64_t)sizeof at->buffer / size);
  if (count == 0) return false;
  at->chunk = view_read(at->from, at->first, count, at->buffer);
  at->bytes = count * size;
  return true;
}

int64_t view_difference(const view *compared, const void *packed) {
  reader at;
  for (start_reading(&at, compared); read_next(&at);) {
    const char *wanted = (const char *)packed + at.first * compared->size;
    if (memcmp(at.chunk, wanted, at.bytes) == 0) continue;
    for (int64_t byte = 0; byte < at.bytes; byte += compared->size) {
      if (memcmp(at.chunk + byte, wanted + byte, compared->size) != 0)
        return at.first + byte / compared->size;
    }
  }
  return -1;
}

uint64_t view_hash(const view *hashed, uint64_t seed) {
  reader at;
  for (start_reading(&at, hashed); read_next(&at);)
    seed = XXH3_64bits_withSeed(at.chunk, at.bytes, seed);
  return seed;
}

int64_t view_count(const view *counted, uint8_t byte) {
  uint64_t word;
  memset(&word, byte, sizeof word);
  int64_t count = 0;
  reader at;
  for (start_reading(&at, counted); read_next(&at);) {
    for (int64_t i = 0; counted->size == 4 && i < at.bytes; i += 4)
      count += memcmp(at.chunk + i, &word, 4) == 0;
    for (int64_t i = 0; counted->size == 8 && i < at.bytes; i += 8)
      count += memcmp(at.chunk + i, &word, 8) == 0;
  }
  return count;
}
