// Depthwise convolution, with channels in the lanes. 8-bit products are summed in f32 too, which is
// exact for as many taps as the driver accepts.
#include "kernels/depthwise.h"
#include "simd/formats.h"

enum { MAX_VECTORS = 4 };

INLINE void sum_lanes_of(tenon_dtype dtype, int32_t vectors, const depthwise_block *block,
                         const char *const *taps, int64_t channel, int64_t count, int64_t pixel) {
  const bool is_quantized = tenon_dtype_in(dtype, TENON_DTYPES_QUANTIZED);
  vf sums[MAX_VECTORS];
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    sums[v] =
        is_quantized ? splat(0) : load_real(TENON_F32, block->bias, channel + v * LANES, LANES);
  }
  const float *weights = block->weights + channel;
  for (int64_t tap = 0; tap < block->taps; tap++, weights += block->pitch) {
    UNROLL for (int64_t v = 0; v < vectors; v++) {
      vf x = load_real(dtype, taps[tap], channel + v * LANES, count);
      if (is_quantized) x -= block->zero_point;
      sums[v] = multiply_add(x, load_real(TENON_F32, weights, v * LANES, LANES), sums[v]);
    }
  }
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    const int64_t at = channel + v * LANES;
    if (!is_quantized && block->y != NULL) {
      store_real(dtype, block->y, pixel * block->channels + at, count,
                 clamp_lanes(sums[v], block->clamp[0], block->clamp[1]));
      continue;
    }
    store_lanes(block->sums + pixel * block->pitch + at, 4, LANES,
                is_quantized ? add_ints(__builtin_convertvector(sums[v], vi),
                                        load_lanes(block->bias + 4 * at, 4, LANES))
                             : (vi)sums[v]);
  }
}

INLINE void sum_pixels(tenon_dtype dtype, const depthwise_block *block) {
  for (int64_t pixel = 0; pixel < block->pixels; pixel++) {
    const char *const *taps = block->table + pixel * block->taps;
    int64_t c = 0;
    UNROLL for (int32_t vectors = MAX_VECTORS; vectors >= 1; vectors /= 2) {
      for (; c + (int64_t)vectors * LANES <= block->channels; c += (int64_t)vectors * LANES) {
        sum_lanes_of(dtype, vectors, block, taps, c, LANES, pixel);
      }
    }
    if (c < block->channels) sum_lanes_of(dtype, 1, block, taps, c, block->channels - c, pixel);
  }
}

void FOR_ISA(depthwise_block)(const depthwise_block *block) {
  const depthwise_block local = *block;
  switch (local.dtype) {
    case TENON_F16: sum_pixels(TENON_F16, &local); break;
    case TENON_BF16: sum_pixels(TENON_BF16, &local); break;
    case TENON_QS8: sum_pixels(TENON_QS8, &local); break;
    case TENON_QU8: sum_pixels(TENON_QU8, &local); break;
    default: sum_pixels(TENON_F32, &local); break;
  }
}
