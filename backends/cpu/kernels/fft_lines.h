// The FFT kernel, for one precision.
#include "kernels/fft.h"
#include "kernels/fft_long_rows.h"
#include "kernels/fft_short_rows.h"
#include "kernels/fft_tiles.h"

void FFT_KERNEL(const fft_lines *pass, const fft_memory *memory, const fft_chunk *chunk) {
  static fft_f32_function *const methods[] = {transform_tiles, transform_short_rows,
                                              transform_long_rows};
  methods[pass->method](pass, memory, chunk);
}

INLINE void fold_piece(bool is_interleaved, const fft_lines *pass, const fft_memory *memory,
                       int64_t begin, int64_t end) {
  const int64_t line = 0;
  if (pass->is_inverse)
    repack_row(true, true, is_interleaved, pass, memory, &line, memory->parts[FFT_TO][0], begin,
               end);
  if (!pass->is_inverse)
    repack_row(true, false, is_interleaved, pass, memory, &line, memory->parts[FFT_FROM][0], begin,
               end);
}

void FFT_PIECE_KERNEL(const fft_lines *pass, const fft_memory *memory, int64_t begin, int64_t end) {
  if (pass->packing == FFT_FOLDED) {
    if (pass->ports[pass->is_inverse ? FFT_FROM : FFT_TO].is_interleaved) {
      fold_piece(true, pass, memory, begin, end);
    } else {
      fold_piece(false, pass, memory, begin, end);
    }
    return;
  }
  const fft_memory at = *memory;
  const real scale = (real)pass->scale;
  const cx bias = bias_of(pass);
  for (int64_t next = begin; next < end; next += CX_COUNT) {
    const int64_t first = tenon_min(next, end - CX_COUNT);
    cx v;
    move_vector(true, pass->ports[FFT_FROM].is_interleaved, at.parts[FFT_FROM][0],
                at.parts[FFT_FROM][1], first, &v);
    v = cx_times_each(v * scale, cx_load(at.parts[FFT_FACTORS][0] + first * PAIR_BYTES)) + bias;
    move_vector(false, pass->ports[FFT_TO].is_interleaved, at.parts[FFT_TO][0], at.parts[FFT_TO][1],
                first, &v);
  }
}
