// The stages of Stockham's method, on tiles. Once `done` bins are known of each of the `left`
// interleaved sequences of a line, bin k of sequence j is at position k * left + j.
#ifndef TENON_CPU_KERNELS_FFT_STAGES_H
#define TENON_CPU_KERNELS_FFT_STAGES_H

#include "kernels/fft.h"
#include "simd/complex.h"

#define MAX_RADIX FFT_MAX_RADIX
#define ROOT_COS(k, radix) ((real)__builtin_cosl(2 * M_PIl * (k) / (radix)))
#define ROOT_SIN(k, radix) ((real)__builtin_sinl(2 * M_PIl * (k) / (radix)))
#include "common/fft_butterflies.h"

// Position p of tile t is at start + tiles[t] + p * stride.
typedef struct tile_view {
  char *start;
  const int64_t *tiles;
  int64_t stride;
} tile_view;

typedef struct stage {
  tile_view from, to;
  int64_t tiles;
  int64_t done, left;    // before and after the stage
  const real *twiddles;  // radix - 1 for each bin but the first
  int64_t ahead;
  bool is_inverse;
} stage;

// Hides the sum from the compiler, which would keep every multiple of `step` on the stack.
INLINE char *advance(char *address, int64_t step) {
  address += step;
  __asm__("" : "+r"(address));
  return address;
}

INLINE void run_stage(const int radix, const stage *given) {
  const stage s = *given;
  const int64_t from_step = s.from.stride * s.left;
  // An inverse butterfly is a forward one with its results after the first in reverse order.
  const int64_t to_step = (s.is_inverse ? -s.to.stride : s.to.stride) * s.left * s.done;
  const int64_t to_second = s.is_inverse ? -to_step * (radix - 1) : to_step;
  char *from = s.from.start;
  char *to = s.to.start;
  for (int64_t k = 0; k < s.done; k++, from += from_step * (radix - 1)) {
    const real *twiddles = s.twiddles + (k > 0 ? k - 1 : 0) * 2 * (radix - 1);
    for (int64_t j = 0; j < s.left; j++, from += s.from.stride, to += s.to.stride) {
      for (int64_t tile = 0; tile < s.tiles; tile++) {
        cx v[MAX_RADIX];
        char *source = from + s.from.tiles[tile];
        v[0] = cx_load(source);
        if (k == 0) {
          char *later = source + s.ahead;
          if (s.ahead != 0 && tile % (64 / CX_BYTES) == 0) {
            UNROLL for (int p = 0; p < radix; p++, later = advance(later, from_step))
                __builtin_prefetch(later, 0, 2);
          }
          UNROLL for (int p = 1; p < radix; p++) v[p] =
              cx_load(source = advance(source, from_step));
        } else {
          UNROLL for (int p = 1; p < radix; p++) v[p] =
              cx_times_one(cx_load(source = advance(source, from_step)), twiddles + 2 * (p - 1));
        }
        butterfly(radix, v);
        char *target = to + s.to.tiles[tile];
        cx_store(target, v[0]);
        UNROLL for (int q = 1; q < radix; q++)
            cx_store(target = advance(target, q == 1 ? to_second : to_step), v[q]);
      }
    }
  }
}

#define DEFINE_STAGE(radix)                       \
  static void stage_##radix(const stage *given) { \
    run_stage(radix, given);                      \
  }
FFT_RADICES(DEFINE_STAGE)

#define LIST_STAGE(radix) [radix] = stage_##radix,
static void (*const stages[FFT_MAX_RADIX + 1])(const stage *) = {FFT_RADICES(LIST_STAGE)};

// Two buffers of [position][tile] vectors.
typedef struct buffers {
  cx *held, *spare;
} buffers;

INLINE buffers buffers_of(const fft_lines *pass, const fft_memory *memory) {
  cx *first = (cx *)(void *)memory->buffers;
  return (buffers){first, first + pass->buffer_vectors};
}

INLINE void exchange(buffers *pair) {
  *pair = (buffers){pair->spare, pair->held};
}

// Takes the tiles through all stages. Where a view is NULL, they start or end in the held buffer.
INLINE void run_stages(const fft_lines *pass, const real *table, int64_t tiles,
                       const tile_view *from, const tile_view *to, buffers *pair) {
#define BUFFER_TILE(tile, unused) (INT64_C(1) * (tile)*CX_BYTES)
  static const int64_t in_buffer[FFT_MAX_TILES] = {
      EACH_8(BUFFER_TILE, 0, 0), EACH_8(BUFFER_TILE, 8, 0), EACH_8(BUFFER_TILE, 16, 0),
      EACH_8(BUFFER_TILE, 24, 0)};
  const fft_radices *radices = &pass->radices;
  stage next = {.tiles = tiles, .done = 1, .is_inverse = pass->is_inverse};
  for (int32_t i = 0; i < radices->count; next.done *= radices->values[i++]) {
    const bool is_direct = i == 0 && from != NULL;
    next.from = is_direct ? *from : (tile_view){(char *)pair->held, in_buffer, tiles * CX_BYTES};
    next.to = i == radices->count - 1 && to != NULL
                  ? *to
                  : (tile_view){(char *)pair->spare, in_buffer, tiles * CX_BYTES};
    next.ahead = is_direct ? pass->ahead : 0;
    next.twiddles = table + pass->twiddles[i];
    next.left = 1;
    for (int32_t later = i + 1; later < radices->count; later++)
      next.left *= radices->values[later];
    stages[radices->values[i]](&next);
    exchange(pair);
  }
}

#endif
