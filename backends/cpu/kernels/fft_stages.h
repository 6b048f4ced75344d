// The stages of Stockham's method, on tiles. Once a line has become `done` interleaved sequences,
// value j of sequence k is at position j * done + k. Twiddles follow a stage's butterflies.
#ifndef TENON_CPU_KERNELS_FFT_STAGES_H
#define TENON_CPU_KERNELS_FFT_STAGES_H

#include "kernels/fft_butterfly.h"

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
  const real *twiddles;          // radix - 1 for each round but the first, or nullptr
  bool is_inverse;
  const char *stream;  // memory that will be needed, as much as the stage has, or nullptr
} stage;

INLINE void run_round(const int radix, const stage *s, operands from, operands to, char *source,
                      char *target, const char **stream) {
  for (int64_t i = 0; __builtin_expect(*stream != nullptr, 0) && i < s->count; i++)
    *stream = prefetch_vectors(radix, *stream);
  int64_t i = 0;
  do {
    butterfly_between(radix, starting_at(from, source + s->from_list[i]),
                      starting_at(to, target + s->to_list[i]));
  } while (++i < s->count);
}

// Small butterflies have a copy without twiddles, as they would feel the branch.
INLINE void run_stage(const int radix, stage *given) {
  const stage s = *given;
  const operands from = in_memory(radix, true, false, s.from_step);
  operands to = in_memory(radix, false, s.is_inverse, s.to_step);
  char *source = s.from;
  char *target = s.to;
  int64_t rounds = s.rounds;
  const real *twiddles = nullptr;
  if (radix <= 10) {
    for (const int64_t end = s.twiddles == nullptr ? 0 : rounds - 1; rounds > end;
         rounds--, source += s.from_round, target += s.to_round)
      run_round(radix, &s, from, to, source, target, &given->stream);
    twiddles = s.twiddles;
  }
  for (; rounds > 0; rounds--, source += s.from_round, target += s.to_round) {
    if (radix <= 10 && twiddles == nullptr) unreachable();
    to.twiddles = twiddles;
    run_round(radix, &s, from, to, source, target, &given->stream);
    twiddles = twiddles == nullptr ? s.twiddles : twiddles + (int64_t)TWIDDLE_REALS * (radix - 1);
  }
}

#define DEFINE_STAGE(radix)                 \
  static void stage_##radix(stage *given) { \
    run_stage(radix, given);                \
  }
FFT_CPU_RADICES(DEFINE_STAGE)

#define LIST_STAGE(radix) [radix] = stage_##radix,
static void (*const stages[FFT_LARGEST_RADIX + 1])(stage *) = {FFT_CPU_RADICES(LIST_STAGE)};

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

// Takes the tiles through all stages. Where a view is nullptr, they start or end in the held
// buffer. The last stage has a round for each sequence, and the others for each twiddle. The first
// two each prefetch a stream.
INLINE void run_stages(const fft_lines *pass, const real *table, int64_t tiles,
                       const tile_view *from, const tile_view *to, const char *const streams[2],
                       buffers *pair) {
#define VECTOR_AT(index, unused) ((index) * CX_BYTES)
#define VECTORS_AT(eighth) EACH_8(VECTOR_AT, INT64_C(8) * (eighth), 0)
  static const int64_t in_buffer[] = {VECTORS_AT(0), VECTORS_AT(1), VECTORS_AT(2), VECTORS_AT(3),
                                      VECTORS_AT(4), VECTORS_AT(5), VECTORS_AT(6), VECTORS_AT(7)};
  static_assert(TENON_COUNT(in_buffer) > FFT_MAX_TILES, "a round has an entry for each tile");
  const fft_radices *radices = &pass->radices;
  for (int64_t i = 0, done = 1; i < radices->count; done *= radices->values[i++], exchange(pair)) {
    const tile_view source = i == 0 && from != nullptr
                                 ? *from
                                 : (tile_view){(char *)pair->held, in_buffer, tiles * CX_BYTES};
    const tile_view target = i == radices->count - 1 && to != nullptr
                                 ? *to
                                 : (tile_view){(char *)pair->spare, in_buffer, tiles * CX_BYTES};
    int64_t left = 1;
    for (int64_t later = i + 1; later < radices->count; later++) left *= radices->values[later];
    const int64_t radix = radices->values[i];
    stage next = {source.start,
                  target.start,
                  source.tiles,
                  target.tiles,
                  tiles,
                  done,
                  source.stride,
                  target.stride,
                  source.stride * left * done,
                  target.stride * done,
                  .is_inverse = pass->is_inverse,
                  .stream = i < 2 ? streams[i] : nullptr};
    if (left == 1) {
      stages[radix](&next);
      continue;
    }
    next.rounds = left;
    next.from_round = source.stride * done;
    next.to_round = next.to_step * radix;
    next.twiddles = table + pass->twiddles[i];
    for (int64_t count = done * tiles; count > 0; count -= next.count) {
      next.count = tenon_min(count, TENON_COUNT(in_buffer));
      stages[radix](&next);
      next.from += next.count * CX_BYTES;
      next.to += next.count * CX_BYTES;
    }
  }
}

#endif
