// The passes that transform nothing: they pad, cut and scale the lines around a long axis.
#include "fft.h"

// The dimension that lines run along: the nearest in the output, unless that is short.
static int32_t copy_axis(const fft_pass *pass) {
  const int64_t *strides = pass->sides[FFT_TO].strides;
  int32_t best = pass->along;
  for (int32_t dim = 0; dim < FFT_DIMS; dim++) {
    if (pass->shape[dim] >= 8 && (pass->shape[best] < 8 || strides[dim] < strides[best]))
      best = dim;
  }
  return best;
}

#define INLINE static inline __attribute__((always_inline))

INLINE double get(bool is_wide, const char *from, int64_t at) {
  return is_wide ? ((const double *)from)[at] : ((const float *)from)[at];
}

INLINE void put(bool is_wide, char *to, int64_t at, double value) {
  if (is_wide) ((double *)to)[at] = value;
  if (!is_wide) ((float *)to)[at] = (float)value;
}

// Elements of one line, from the offsets `at` and the position `position` along the long axis on.
typedef struct piece {
  int64_t at[FFT_SIDES], steps[FFT_SIDES];
  int64_t position, advance, count;
} piece;

INLINE void copy_piece(bool is_wide, const fft_pass *pass, const fft_memory memory, piece p) {
  char *const *from = memory.parts[FFT_FROM];
  char *const *to = memory.parts[FFT_TO];
  const char *factors = pass->has_factors ? memory.parts[FFT_FACTORS][0] : NULL;
  const int64_t loaded = pass->loaded;
  const int64_t real_length = pass->real_length;
  const bool reads_imaginary = pass->sides[FFT_FROM].form != FFT_REAL;
  const bool writes_imaginary = pass->sides[FFT_TO].form != FFT_REAL;
  const double scale = pass->scale * (real_length != 0 ? 2 : 1);
  const double bias = pass->bias;
  for (; p.count > 0; p.count--, p.position += p.advance) {
    fft_root x = {0, 0};
    if (p.position < loaded) {
      x.re = get(is_wide, from[0], p.at[FFT_FROM]) * scale;
      if (reads_imaginary) x.im = get(is_wide, from[1], p.at[FFT_FROM]) * scale;
      if (real_length != 0 && (p.position == 0 || 2 * p.position == real_length))
        x = (fft_root){x.re / 2, 0};
      if (factors != NULL) {
        const fft_root w = {get(is_wide, factors, p.at[FFT_FACTORS]),
                            get(is_wide, factors, p.at[FFT_FACTORS] + 1)};
        x = (fft_root){x.re * w.re - x.im * w.im, x.re * w.im + x.im * w.re};
      }
    }
    put(is_wide, to[0], p.at[FFT_TO], x.re + bias);
    if (writes_imaginary) put(is_wide, to[1], p.at[FFT_TO], x.im);
    for (int32_t side = 0; side < FFT_SIDES; side++) p.at[side] += p.steps[side];
  }
}

void fft_copy(const fft_pass *pass, const fft_memory *memory, tenon_dtype dtype, int64_t begin,
              int64_t end) {
  const int32_t axis = copy_axis(pass);
  for (piece p; begin < end; begin += p.count) {
    const int64_t first = begin % pass->shape[axis];
    p = (piece){.advance = axis == pass->along,
                .count = tenon_min(pass->shape[axis] - first, end - begin)};
    for (int64_t dim = FFT_LAST_AXIS, rest = begin / pass->shape[axis]; dim >= 0; dim--) {
      const int64_t coordinate = dim == axis ? first : rest % pass->shape[dim];
      if (dim != axis) rest /= pass->shape[dim];
      if (dim == pass->along) p.position = coordinate;
      for (int32_t side = 0; side < FFT_SIDES; side++)
        p.at[side] += coordinate * pass->sides[side].strides[dim];
    }
    for (int32_t side = 0; side < FFT_SIDES; side++)
      p.steps[side] = pass->sides[side].strides[axis];
    if (dtype == TENON_F64) copy_piece(true, pass, *memory, p);
    if (dtype == TENON_F32) copy_piece(false, pass, *memory, p);
  }
}
