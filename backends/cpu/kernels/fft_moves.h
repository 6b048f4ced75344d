// Moving lines between memory, in any layout, and vectors that hold one position of each. `loads`
// gives the direction.
#ifndef TENON_CPU_KERNELS_FFT_MOVES_H
#define TENON_CPU_KERNELS_FFT_MOVES_H

#include "kernels/fft.h"
#include "simd/complex.h"

// Lane i has its real parts from re + re_lines[i * step] on, and its imaginary ones likewise.
typedef struct lane_list {
  char *re, *im;
  const int64_t *re_lines, *im_lines;
  int64_t step;
} lane_list;

// Paired lines are one complex line on their real side. On the other they are two: `which`.
INLINE lane_list lanes_of(const fft_memory *memory, const fft_chunk *chunk, int32_t side,
                          bool is_paired, bool is_real, int64_t which) {
  const int64_t *lines = chunk->lines[side] + which;
  return (lane_list){memory->parts[side][0], memory->parts[side][1], lines,
                     lines + (is_paired && is_real), is_paired ? 2 : 1};
}

typedef struct tile_lanes {
  char *re[CX_COUNT], *im[CX_COUNT];
} tile_lanes;

INLINE tile_lanes find_tile(const lane_list *list, int64_t tile) {
  tile_lanes found;
  UNROLL for (int64_t i = 0; i < CX_COUNT; i++) {
    found.re[i] = list->re + list->re_lines[(tile * CX_COUNT + i) * list->step];
    found.im[i] = list->im + list->im_lines[(tile * CX_COUNT + i) * list->step];
  }
  return found;
}

// Returns where they end.
INLINE const char *prefetch_vectors(const int count, const char *first) {
  UNROLL for (int64_t at = 0; at < (int64_t)count * CX_BYTES; at += 64)
      __builtin_prefetch(address_of(first, at));
  return address_of(first, (int64_t)count * CX_BYTES);
}

// Values that lie side by side.
INLINE void move_vector(bool loads, bool is_interleaved, char *re, char *im, int64_t first, cx *v) {
  if (is_interleaved) {
    if (loads) *v = cx_load(re + first * PAIR_BYTES);
    if (!loads) cx_store(re + first * PAIR_BYTES, *v);
  } else {
    if (loads) *v = cx_load_parts(re + first * REAL_BYTES, im + first * REAL_BYTES);
    if (!loads) cx_store_parts(re + first * REAL_BYTES, im + first * REAL_BYTES, *v);
  }
}

INLINE void move_halves(bool loads, char *low, char *high, cx *v) {
  if (loads) *v = cx_load_halves(low, high);
  if (!loads) cx_store_halves(low, high, *v);
}

// The positions that are transposed at once. Half a vector's take fewer shuffles, but more stores.
INLINE int square_size(bool loads, bool is_interleaved) {
  return is_interleaved && loads && CX_COUNT > 1 ? CX_COUNT / 2 : CX_COUNT;
}

// Between the two parts of a tile's rows, and a square of their positions.
INLINE void move_square_of_parts(bool loads, const tile_lanes *rows, int64_t first,
                                 cx square[CX_COUNT]) {
#if CX_REALS == 2
  move_vector(loads, false, rows->re[0], rows->im[0], first, square);
#else
  enum { HALF = CX_COUNT / 2, NEAR = CX_GROUP / 2 };
  cx halves[2][HALF];
  UNROLL for (int i = 0; i < CX_COUNT * !loads; i++)
      halves[i / NEAR % 2][i / CX_GROUP * NEAR + i % NEAR] = square[i];
  UNROLL for (int i = 0; i < 2 * !loads; i++) cx_transpose(HALF, halves[i]);
  UNROLL for (int i = 0; i < HALF; i++) {
    const int64_t at = first * REAL_BYTES;
    if (!loads) cx_zip_groups(false, &halves[0][i], &halves[1][i]);
    move_halves(loads, rows->im[i] + at, rows->im[i + HALF] + at, &halves[1][i]);
    move_halves(loads, rows->re[i] + at, rows->re[i + HALF] + at, &halves[0][i]);
    if (loads) cx_zip_groups(true, &halves[0][i], &halves[1][i]);
  }
  UNROLL for (int i = 0; i < 2 * loads; i++) cx_transpose(HALF, halves[i]);
  UNROLL for (int i = 0; i < CX_COUNT * loads; i++) square[i] =
      halves[i / NEAR % 2][i / CX_GROUP * NEAR + i % NEAR];
#endif
}

// `size` positions of a tile's rows, which are transposed. The vectors are `step` apart.
INLINE void move_square(bool loads, bool is_interleaved, const int size, const tile_lanes *rows,
                        int64_t first, cx *vectors, int64_t step) {
  cx square[CX_COUNT];
  UNROLL for (int64_t i = 0; i < (int64_t)size * !loads; i++) square[i] =
      vectors[(first + i) * step];
  if (is_interleaved) {
    if (!loads) cx_transpose(size, square);
    UNROLL for (int64_t i = 0; i < size; i++) {
      if (size == CX_COUNT) move_vector(loads, true, rows->re[i], nullptr, first, &square[i]);
      if (size < CX_COUNT)
        move_halves(loads, rows->re[i] + first * PAIR_BYTES,
                    rows->re[i + CX_COUNT - size] + first * PAIR_BYTES, &square[i]);
    }
    if (loads) cx_transpose(size, square);
  } else {
    move_square_of_parts(loads, rows, first, square);
  }
  UNROLL for (int64_t i = 0; i < (int64_t)size * loads; i++) vectors[(first + i) * step] =
      square[i];
}

// One position, lane by lane: in pieces of 8 bytes where it can.
INLINE void move_position(bool loads, bool is_interleaved, const tile_lanes *lanes, int64_t at,
                          cx *v) {
  if (is_interleaved && CX_COUNT == 2) {
    move_halves(loads, lanes->re[0] + at, lanes->re[CX_COUNT - 1] + at, v);
    return;
  }
  typedef double pieces __attribute__((vector_size(CX_BYTES)));
  typedef double loose_piece __attribute__((aligned(4), may_alias));
  const bool is_whole = is_interleaved && REAL_BYTES == 4;
  pieces wide = loads ? (pieces){} : (pieces)*v;
  cx parts = (cx)wide;
  UNROLL for (int64_t i = 0; i < CX_COUNT; i++) {
    loose_piece *piece = (loose_piece *)(lanes->re[i] + at);
    real *re = (real *)(lanes->re[i] + at);
    real *im = is_interleaved ? re + 1 : (real *)(lanes->im[i] + at);
    if (is_whole) {
      if (loads) wide[i] = *piece;
      if (!loads) *piece = wide[i];
    } else if (loads) {
      parts[2 * i] = *re;
      parts[2 * i + 1] = *im;
    } else {
      *im = parts[2 * i + 1];
      *re = parts[2 * i];
    }
  }
  if (loads) *v = is_whole ? (cx)wide : parts;
}

// Between some tiles and a buffer of [position][tile] vectors.
typedef struct move {
  const fft_port *port;
  lane_list lanes;
  const int64_t *starts;  // of runs whose lines lie side by side, else nullptr
  int64_t tiles;
  cx *buffer;
} move;

INLINE void move_as(bool loads, bool is_interleaved, const move m) {
  enum { AHEAD = 4 };
  const fft_port port = *m.port;
  for (int64_t position = 0; m.starts != nullptr && position < port.count; position++) {
    for (int64_t tile = 0; tile < m.tiles; tile++) {
      const int64_t at = m.starts[tile] + position * port.stride;
      if (port.is_prefetched && !is_interleaved && position + AHEAD < port.count) {
        __builtin_prefetch(m.lanes.re + at + AHEAD * port.stride);
        __builtin_prefetch(m.lanes.im + at + AHEAD * port.stride);
      }
      move_vector(loads, is_interleaved, m.lanes.re + at, m.lanes.im + at, 0,
                  &m.buffer[position * m.tiles + tile]);
    }
  }
  for (int64_t tile = 0; m.starts == nullptr && tile < m.tiles; tile++) {
    const tile_lanes lanes = find_tile(&m.lanes, tile);
    const int size = square_size(loads, is_interleaved);
    if (port.has_rows && port.count >= size) {
      // The last square may overlap the one before it.
      for (int64_t first = 0; first < port.count - size; first += size)
        move_square(loads, is_interleaved, size, &lanes, first, m.buffer + tile, m.tiles);
      move_square(loads, is_interleaved, size, &lanes, port.count - size, m.buffer + tile, m.tiles);
      continue;
    }
    for (int64_t position = 0; position < port.count; position++)
      move_position(loads, is_interleaved, &lanes, position * port.stride,
                    &m.buffer[position * m.tiles + tile]);
  }
}

static void load_tiles(const move *m) {
  if (m->port->is_interleaved) {
    move_as(true, true, *m);
  } else {
    move_as(true, false, *m);
  }
}

static void store_tiles(const move *m) {
  if (m->port->is_interleaved) {
    move_as(false, true, *m);
  } else {
    move_as(false, false, *m);
  }
}

#endif
