// Rows of one radix, whose complex sides are interleaved. A tile stays in registers from its
// load to its store.
#ifndef TENON_CPU_KERNELS_FFT_SHORT_ROWS_H
#define TENON_CPU_KERNELS_FFT_SHORT_ROWS_H

#include "kernels/fft_butterfly.h"
#include "kernels/fft_moves.h"
#include "kernels/fft_reals.h"

INLINE void move_rows(bool loads, bool is_interleaved, const lane_list *list, int64_t tile,
                      const int count, cx *v) {
  const tile_lanes rows = find_tile(list, tile);
  const int size = square_size(loads, is_interleaved);
  const int in_squares = count / size * size;
  UNROLL for (int first = 0; first < in_squares; first += size)
      move_square(loads, is_interleaved, size, &rows, first, v, 1);
  if (count > size && count - in_squares > 1) {
    move_square(loads, is_interleaved, size, &rows, count - size, v, 1);
    return;
  }
  UNROLL for (int first = in_squares; first < count; first++)
      move_position(loads, is_interleaved, &rows,
                    (int64_t)first * (is_interleaved ? PAIR_BYTES : REAL_BYTES), v + first);
}

// An inverse butterfly is a forward one on the values after the first in reverse order.
INLINE void scale_and_turn(const int radix, real scale, bool is_inverse, cx *v) {
  if (scale != 1) {
    UNROLL for (int p = 0; p < radix; p++) v[p] *= scale;
  }
  if (!is_inverse) return;
  const int middle = (radix + 1) / 2;
  UNROLL for (int p = 1; p < middle; p++) {
    const cx other = v[radix - p];
    v[radix - p] = v[p];
    v[p] = other;
  }
}

INLINE void repack_registers(const int radix, bool is_folded, bool is_inverse, const cx *twiddles,
                             cx *v) {
  cx packed[FFT_LARGEST_RADIX + 1];
  UNROLL for (int p = 0; p < radix + is_inverse; p++) packed[p] = v[p];
  UNROLL for (int k = 0; 2 * k <= radix; k++)
      repack_bins(is_folded, is_inverse, radix, k, 1, twiddles, packed, v);
}

INLINE void short_rows(const int radix, void (*large)(cx *), fft_packing packing, bool is_inverse,
                       const fft_lines *pass, const fft_memory *memory, const fft_chunk *chunk) {
  const bool is_paired = packing == FFT_PAIRED;
  const bool combines = packing != FFT_UNPACKED && is_inverse;
  const bool separates = packing != FFT_UNPACKED && !is_inverse;
  const int bins = is_paired ? radix / 2 + 1 : radix + 1;
  const lane_list from[] = {lanes_of(memory, chunk, FFT_FROM, is_paired, !combines, 0),
                            lanes_of(memory, chunk, FFT_FROM, is_paired, !combines, 1)};
  const lane_list to[] = {lanes_of(memory, chunk, FFT_TO, is_paired, !separates, 0),
                          lanes_of(memory, chunk, FFT_TO, is_paired, !separates, 1)};
  const cx *twiddles = fold_twiddles_of(pass, memory);
  const real scale = (real)pass->scale;
  const bool has_bias = pass->bias != 0;
  const cx bias = bias_of(pass);
  const int64_t tiles = chunk->count / CX_COUNT >> is_paired;
  for (int64_t tile = 0; tile < tiles; tile++) {
    cx v[FFT_LARGEST_RADIX + 1];
    move_rows(true, !is_paired || combines, &from[0], tile, combines ? bins : radix, v);
    if (is_paired && combines) move_rows(true, true, &from[1], tile, bins, v + bins);
    if (combines) repack_registers(radix, !is_paired, true, twiddles, v);
    scale_and_turn(radix, scale, is_inverse, v);
    if (radix > FFT_MAX_SMALL_RADIX && packing != FFT_UNPACKED) {
      large(v);
    } else {
      butterfly_between(radix, in_registers(v), in_registers(v));
    }
    if (separates) repack_registers(radix, !is_paired, false, twiddles, v);
    if (has_bias) {
      UNROLL for (int p = 0; p < radix + separates; p++) v[p] += bias;
    }
    move_rows(false, !is_paired || separates, &to[0], tile, separates ? bins : radix, v);
    if (is_paired && separates) move_rows(false, true, &to[1], tile, bins, v + bins);
  }
}

// Complex lines whose positions lie apart, as they do where the batch is innermost. With two lanes,
// moving one position costs little more than a transpose does. The output is interleaved.
INLINE void short_lines(const int radix, bool is_interleaved, const fft_lines *pass,
                        const fft_memory *memory, const fft_chunk *chunk) {
  const lane_list from = lanes_of(memory, chunk, FFT_FROM, false, false, 0);
  const lane_list to = lanes_of(memory, chunk, FFT_TO, false, false, 0);
  const int64_t from_step =
      pass->is_inverse ? -pass->ports[FFT_FROM].stride : pass->ports[FFT_FROM].stride;
  const int64_t turn = pass->is_inverse ? -radix * from_step : 0;
  const int64_t to_step = pass->ports[FFT_TO].stride;
  for (int64_t tile = 0; tile < chunk->count / CX_COUNT; tile++) {
    cx v[FFT_LARGEST_RADIX];
    tile_lanes lanes = find_tile(&from, tile);
    int64_t at = turn;
    UNROLL for (int p = 0; p < radix; p++, at += from_step) {
      HIDE(at);
      move_position(true, is_interleaved, &lanes, p == 0 ? 0 : at, &v[p]);
    }
    butterfly_between(radix, in_registers(v), in_registers(v));
    lanes = find_tile(&to, tile);
    at = 0;
    UNROLL for (int q = 0; q < radix; q++, at += to_step) {
      HIDE(at);
      move_position(false, true, &lanes, at, &v[q]);
    }
  }
}

INLINE void short_rows_of(const int radix, void (*large)(cx *), const fft_lines *pass,
                          const fft_memory *memory, const fft_chunk *chunk) {
  const bool has_lines = CX_COUNT == 2 && pass->packing == FFT_UNPACKED;
  if (has_lines && radix <= FFT_LARGEST_PLANAR_LINE && !pass->ports[FFT_FROM].is_interleaved) {
    short_lines(radix, false, pass, memory, chunk);
  } else if (has_lines && !(pass->ports[FFT_FROM].has_rows && pass->ports[FFT_TO].has_rows)) {
    short_lines(radix, true, pass, memory, chunk);
  } else if (pass->packing == FFT_UNPACKED) {
    short_rows(radix, large, FFT_UNPACKED, pass->is_inverse, pass, memory, chunk);
  } else if (radix % 2 != 0 && pass->packing == FFT_PAIRED) {
    if (pass->is_inverse) short_rows(radix, large, FFT_PAIRED, true, pass, memory, chunk);
    if (!pass->is_inverse) short_rows(radix, large, FFT_PAIRED, false, pass, memory, chunk);
  } else {
    if (pass->is_inverse) short_rows(radix, large, FFT_FOLDED, true, pass, memory, chunk);
    if (!pass->is_inverse) short_rows(radix, large, FFT_FOLDED, false, pass, memory, chunk);
  }
}

// A large butterfly's values would be spilled anyway, so the forms of a real row share one copy of
// it.
#define DEFINE_SHORT_ROWS(radix)                                                                   \
  __attribute__((noinline)) static void butterfly_##radix##_in_memory(cx *v) {                     \
    if ((radix) > FFT_MAX_SMALL_RADIX) butterfly_between(radix, in_registers(v), in_registers(v)); \
  }                                                                                                \
  static void short_rows_##radix(const fft_lines *pass, const fft_memory *memory,                  \
                                 const fft_chunk *chunk) {                                         \
    short_rows_of(radix, butterfly_##radix##_in_memory, pass, memory, chunk);                      \
  }
FFT_CPU_RADICES(DEFINE_SHORT_ROWS)

static void transform_short_rows(const fft_lines *pass, const fft_memory *memory,
                                 const fft_chunk *chunk) {
#define LIST_SHORT_ROWS(radix) [radix] = short_rows_##radix,
  static fft_f32_function *const by_radix[] = {FFT_CPU_RADICES(LIST_SHORT_ROWS)};
  by_radix[pass->n](pass, memory, chunk);
}

#endif
