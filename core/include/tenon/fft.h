// The attributes of the fft operator, and where they put each element.
#ifndef TENON_FFT_H
#define TENON_FFT_H

#include "ops.h"

typedef enum tenon_fft_kind {
  TENON_FFT_FORWARD = 0,
  TENON_FFT_INVERSE = 1,
  TENON_FFT_REAL_FORWARD = 2,
  TENON_FFT_REAL_INVERSE = 3,
} tenon_fft_kind;

// x, x_imag -> y, y_imag. The tensors are the storage, in f32 or f64: complex values are re, im
// pairs, or on a planar side lie at the same place in two tensors. Strides, distances and offsets
// count a side's own elements, real or complex.
typedef struct tenon_fft_attrs {
  tenon_list lengths;  // one to three, the slowest axis first
  tenon_fft_kind kind;
  int64_t batch;
  bool in_place;  // y has x's type, and may be bound to x's memory
  bool in_planar, out_planar;
  tenon_list in_strides, out_strides;  // one for each length; empty for packed
  int64_t in_distance, out_distance;   // between transforms; 0 for one after the other
  int64_t in_offset, out_offset;
  double load_scale;  // multiplies each element read
  double store_bias;  // is added to the real part of each element written
} tenon_fft_attrs;
#define TENON_FFT_DEFAULTS \
  {{0, {0}}, TENON_FFT_FORWARD, 1, false, false, false, {0, {0}}, {0, {0}}, 0, 0, 0, 0, 1, 0}

// The input or the output with every default filled in, counted in reals. The real part of element
// i is at offset + Σ i[axis] * strides[axis].
typedef struct tenon_fft_layout {
  int64_t shape[4];  // the batch, then three axes, of which the first are 1 in a shorter transform
  int64_t strides[4];
  int64_t offset;
  int64_t elements;  // the product of the shape
  int64_t extent;    // what a tensor needs to hold the last element
  int32_t width;     // 2 if each imaginary part follows its real part, else 1
  bool is_complex, is_planar;
  bool is_packed;  // dense and row-major, with no offset
} tenon_fft_layout;

// a * b + c, held just above the size of any tensor.
static inline int64_t tenon_capped(int64_t a, int64_t b, int64_t c) {
  const int64_t most = 2 * TENON_MAX_BYTES;
  if (a <= 0 || b <= 0) return tenon_min(c, most);
  return a > most / b ? most : tenon_min(a * b + tenon_min(c, most), most);
}

// Takes any attributes; its result means something only for those of a valid node.
static inline tenon_fft_layout tenon_fft_side(const tenon_fft_attrs *attrs, bool is_output) {
  const tenon_list *given = is_output ? &attrs->out_strides : &attrs->in_strides;
  const int64_t distance = is_output ? attrs->out_distance : attrs->in_distance;
  tenon_fft_layout side = {{attrs->batch, 1, 1, 1}, {0, 0, 0, 0}, 0, 1, 0, 1, false, false, false};
  side.is_complex = attrs->kind != (is_output ? TENON_FFT_REAL_INVERSE : TENON_FFT_REAL_FORWARD);
  side.is_planar = is_output ? attrs->out_planar : attrs->in_planar;
  side.width = side.is_complex && !side.is_planar ? 2 : 1;
  side.offset = tenon_capped(is_output ? attrs->out_offset : attrs->in_offset, side.width, 0);
  side.extent = side.offset + side.width;
  side.is_packed = side.offset == 0;

  int64_t span = 0;  // of the axes so far
  for (int32_t axis = 3, at = attrs->lengths.count - 1; axis >= 0; axis--, at--) {
    const bool is_given = axis > 0 && at >= 0;
    if (is_given) side.shape[axis] = attrs->lengths.values[at];
    const int64_t length = side.shape[axis];
    const bool is_halved = axis == 3 && attrs->kind >= TENON_FFT_REAL_FORWARD && length > 0;
    if (is_halved && side.is_complex) side.shape[axis] = length / 2 + 1;

    int64_t stride = axis == 3 ? side.width : span;
    if (is_given && at < given->count) stride = tenon_capped(given->values[at], side.width, 0);
    if (axis == 0 && distance > 0) stride = tenon_capped(distance, side.width, 0);
    side.strides[axis] = stride;
    side.is_packed &= side.shape[axis] <= 1 || stride == tenon_capped(side.elements, side.width, 0);

    const bool is_padded = is_halved && !side.is_complex && attrs->in_place;
    span =
        tenon_max(span, tenon_capped(is_padded ? length / 2 * 2 + 2 : side.shape[axis], stride, 0));
    side.elements = tenon_capped(side.elements, side.shape[axis], 0);
    side.extent = tenon_capped(side.shape[axis] - 1, stride, side.extent);
  }
  if (side.elements == 0) side.extent = 0;
  return side;
}

#endif
