// The passes that transform nothing: they pad, cut and scale the lines around a long axis.
#include "fft.h"

int32_t fft_copy_axis(const fft_pass *pass) {
  const int64_t *strides = pass->sides[FFT_TO].strides;
  int32_t best = pass->along;
  for (int32_t dim = 0; dim < FFT_DIMS; dim++) {
    if (pass->shape[dim] >= 8 && (pass->shape[best] < 8 || strides[dim] < strides[best]))
      best = dim;
  }
  return best;
}

static inline double get(bool is_wide, const char *from, int64_t at) {
  return is_wide ? ((const double *)from)[at] : ((const float *)from)[at];
}

static inline void put(bool is_wide, char *to, int64_t at, double value) {
  if (is_wide) ((double *)to)[at] = value;
  if (!is_wide) ((float *)to)[at] = (float)value;
}

static inline fft_root load(const fft_pass *pass, const fft_memory *memory, bool is_wide,
                            const int64_t at[FFT_SIDES], int64_t position) {
  if (position >= pass->loaded) return (fft_root){0, 0};
  char *const *from = memory->parts[FFT_FROM];
  const bool is_end = position == 0 || 2 * position == pass->real_length;
  const bool is_real = pass->sides[FFT_FROM].form == FFT_REAL || (pass->real_length != 0 && is_end);
  const double scale = pass->real_length != 0 && !is_end ? 2 * pass->scale : pass->scale;
  const fft_root x = {get(is_wide, from[0], at[FFT_FROM]) * scale,
                      is_real ? 0 : get(is_wide, from[1], at[FFT_FROM]) * scale};
  if (!pass->has_factors) return x;
  const fft_root w = {get(is_wide, memory->parts[FFT_FACTORS][0], at[FFT_FACTORS]),
                      get(is_wide, memory->parts[FFT_FACTORS][1], at[FFT_FACTORS])};
  return (fft_root){x.re * w.re - x.im * w.im, x.re * w.im + x.im * w.re};
}

void fft_copy(const fft_pass *given, const fft_memory *memory, tenon_dtype dtype, int64_t begin,
              int64_t end) {
  const fft_pass pass = *given;
  const bool is_wide = dtype == TENON_F64;
  const int32_t axis = fft_copy_axis(&pass);
  for (int64_t line = begin; line < end; line++) {
    int64_t at[FFT_SIDES] = {0};
    int64_t position = 0;
    for (int64_t dim = FFT_LAST_AXIS, rest = line; dim >= 0; dim--) {
      if (dim == axis) continue;
      const int64_t coordinate = rest % pass.shape[dim];
      rest /= pass.shape[dim];
      if (dim == pass.along) position = coordinate;
      for (int32_t side = 0; side < FFT_SIDES; side++)
        at[side] += coordinate * pass.sides[side].strides[dim];
    }
    for (int64_t i = 0; i < pass.shape[axis]; i++, position += axis == pass.along) {
      const fft_root value = load(&pass, memory, is_wide, at, position);
      put(is_wide, memory->parts[FFT_TO][0], at[FFT_TO], value.re + pass.bias);
      if (pass.sides[FFT_TO].form != FFT_REAL)
        put(is_wide, memory->parts[FFT_TO][1], at[FFT_TO], value.im);
      for (int32_t side = 0; side < FFT_SIDES; side++) at[side] += pass.sides[side].strides[axis];
    }
  }
}
