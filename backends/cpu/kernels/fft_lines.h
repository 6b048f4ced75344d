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
