// Where the values of a logical tensor lie in host memory. Positions and counts are those of the
// packed tensor, in which a complex element is two values; they never split an element.
#ifndef TENON_SWEEPS_CHECK_VIEW_H
#define TENON_SWEEPS_CHECK_VIEW_H

#include "support.h"
#include "tenon/fft.h"

typedef struct view {
  char *first;  // the first value, or its real part
  char *imag;   // its imaginary part, or nullptr
  int32_t size;
  int64_t values;
  bool is_packed;
  int64_t shape[4], strides[4];  // of elements, and in values
} view;

view packed_view(const tenon_tensor *tensor, const void *data);
// `imag` is the second tensor of a planar side.
view layout_view(const tenon_fft_layout *layout, tenon_dtype dtype, void *storage, void *imag);

void view_write(const view *to, const void *packed);

// Returns `count` values, which it gathers in `buffer` unless they are packed already.
const void *view_read(const view *from, int64_t first, int64_t count, void *buffer);

// The first position whose bits differ, or -1.
int64_t view_difference(const view *compared, const void *packed);
uint64_t view_hash(const view *hashed, uint64_t seed);
// How many values have `byte` in all their bytes.
int64_t view_count(const view *counted, uint8_t byte);

#endif
