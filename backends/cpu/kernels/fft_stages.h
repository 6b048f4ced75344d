// The stages of Stockham's method, on tiles. Once `done` bins are known of each of the `left`
// interleaved sequences of a line, bin k of sequence j is at position k * left + j.
#ifndef TENON_CPU_KERNELS_FFT_STAGES_H
#define TENON_CPU_KERNELS_FFT_STAGES_H

#include "kernels/fft.h"
#include "simd/complex.h"

#define CONSTANT static const
#include "common/fft_butterflies.h"

_Static_assert(MAX_RADIX == FFT_MAX_RADIX, "every radix has a butterfly");

// Position p of tile t is at start + tiles[t] + p * stride.
typedef struct tile_view {
  char *start;
  const int64_t *tiles;
  int64_t stride;
} tile_view;

// Butterflies in rounds, each of which has one for every entry of the two lists.
typedef struct stage {
  char *from, *to;
  const int64_t *from_list, *to_list;
  int64_t count, rounds;
  int64_t from_round, to_round;  // from one round to the next
  int64_t from_step, to_step;    // between a butterfly's values
  const real *twiddles;          // radix - 1 for each round but the first, or NULL
  bool is_inverse;
} stage;

// Hides the sum from the compiler, which would keep every multiple of `step` on the stack.
INLINE char *advance(char *address, int64_t step) {
  address += step;
  __asm__("" : "+r"(address));
  return address;
}

INLINE void run_stage(const int radix, const stage *given) {
  stage s = *given;
  // An inverse butterfly is a forward one with its results after the first in reverse order.
  const int64_t to_second = s.is_inverse ? s.to_step * (radix - 1) : s.to_step;
  const int64_t to_step = s.is_inverse ? -s.to_step : s.to_step;
  const real *twiddles = NULL;
  for (; s.rounds > 0; s.rounds--, s.from += s.from_round, s.to += s.to_round) {
    for (int64_t i = 0; i < s.count; i++) {
      cx v[MAX_RADIX];
      char *source = s.from + s.from_list[i];
      v[0] = cx_load(source);
      if (twiddles == NULL) {
        UNROLL for (int p = 1; p < radix; p++) v[p] =
            cx_load(source = advance(source, s.from_step));
      } else {
        UNROLL for (int64_t p = 1; p < radix; p++) v[p] =
            cx_times_one(cx_load(source = advance(source, s.from_step)), twiddles + 2 * (p - 1));
      }
      butterfly(radix, v);
      char *target = s.to + s.to_list[i];
      cx_store(target, v[0]);
      UNROLL for (int q = 1; q < radix; q++)
          cx_store(target = advance(target, q == 1 ? to_second : to_step), v[q]);
    }
    twiddles = twiddles == NULL ? s.twiddles : twiddles + INT64_C(2) * (radix - 1);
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
// The first stage has a round for each sequence, and the others for each bin.
INLINE void run_stages(const fft_lines *pass, const real *table, int64_t tiles,
                       const tile_view *from, const tile_view *to, buffers *pair) {
#define VECTOR_AT(index, unused) ((index)*CX_BYTES)
#define VECTORS_AT(eighth) EACH_8(VECTOR_AT, INT64_C(8) * (eighth), 0)
  static const int64_t in_buffer[] = {VECTORS_AT(0), VECTORS_AT(1), VECTORS_AT(2), VECTORS_AT(3),
                                      VECTORS_AT(4), VECTORS_AT(5), VECTORS_AT(6), VECTORS_AT(7)};
  _Static_assert(TENON_COUNT(in_buffer) >= FFT_MAX_TILES, "a round has an entry for each tile");
  const fft_radices *radices = &pass->radices;
  for (int64_t i = 0, done = 1; i < radices->count; done *= radices->values[i++], exchange(pair)) {
    const tile_view source = i == 0 && from != NULL
                                 ? *from
                                 : (tile_view){(char *)pair->held, in_buffer, tiles * CX_BYTES};
    const tile_view target = i == radices->count - 1 && to != NULL
                                 ? *to
                                 : (tile_view){(char *)pair->spare, in_buffer, tiles * CX_BYTES};
    int64_t left = 1;
    for (int64_t later = i + 1; later < radices->count; later++) left *= radices->values[later];
    stage next = {source.start,
                  target.start,
                  source.tiles,
                  target.tiles,
                  tiles,
                  left,
                  source.stride,
                  target.stride,
                  source.stride * left,
                  target.stride * left * done,
                  .is_inverse = pass->is_inverse};
    if (i == 0) {
      stages[radices->values[i]](&next);
      continue;
    }
    next.rounds = done;
    next.from_round = next.from_step * radices->values[i];
    next.to_round = target.stride * left;
    next.twiddles = table + pass->twiddles[i];
    for (int64_t count = left * tiles; count > 0; count -= next.count) {
      next.count = tenon_min(count, TENON_COUNT(in_buffer));
      stages[radices->values[i]](&next);
      next.from += next.count * CX_BYTES;
      next.to += next.count * CX_BYTES;
    }
  }
}

#endif
