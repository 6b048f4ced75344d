// Moving lines between memory, in any layout, and a buffer of [position][tile] vectors.
#ifndef TENON_CPU_KERNELS_FFT_MOVES_H
#define TENON_CPU_KERNELS_FFT_MOVES_H

#include "kernels/fft.h"
#include "simd/complex.h"

// Lane i has its real parts from re + re_lines[i * port->lines] on, and its imaginary ones
// likewise.
typedef struct move {
  const fft_port *port;
  char *re, *im;
  const int64_t *re_lines, *im_lines;
  bool has_columns;  // the lanes of each tile lie side by side
  int64_t tiles;
  cx *buffer;
} move;

INLINE void move_vector(bool loads, bool is_interleaved, char *re, char *im, cx *v) {
  if (loads) {
    *v = is_interleaved ? cx_load(re) : cx_load_parts(re, im);
  } else if (is_interleaved) {
    cx_store(re, *v);
  } else {
    cx_store_parts(re, im, *v);
  }
}

INLINE void move_columns(bool loads, bool is_interleaved, const move m, const fft_port port) {
  cx *v = m.buffer;
  for (int64_t at = 0, left = port.count; left > 0; left--, at += port.stride) {
    for (int64_t lane = 0; lane < m.tiles * CX_COUNT; lane += CX_COUNT) {
      const int64_t offset = at + m.re_lines[lane];
      move_vector(loads, is_interleaved, m.re + offset, m.im + offset, v++);
    }
  }
}

// Square blocks are transposed. The last may overlap the one before it.
INLINE void move_rows(bool loads, bool is_interleaved, const move m, const fft_port port) {
  for (int64_t tile = 0; tile < m.tiles; tile++) {
    char *re[CX_COUNT];
    char *im[CX_COUNT];
    UNROLL for (int64_t i = 0; i < CX_COUNT; i++) {
      re[i] = m.re + m.re_lines[(tile * CX_COUNT + i) * port.lines];
      im[i] = m.im + m.im_lines[(tile * CX_COUNT + i) * port.lines];
    }
    for (int64_t next = 0; next < port.count; next += CX_COUNT) {
      const int64_t first = tenon_min(next, port.count - CX_COUNT);
      const int64_t at = first * (is_interleaved ? PAIR_BYTES : REAL_BYTES);
      cx *column = m.buffer + first * m.tiles + tile;
      cx block[CX_COUNT];
      if (!loads) {
        UNROLL for (int64_t i = 0; i < CX_COUNT; i++) block[i] = column[i * m.tiles];
        cx_transpose(block);
      }
      UNROLL for (int64_t i = 0; i < CX_COUNT; i++)
          move_vector(loads, is_interleaved, re[i] + at, im[i] + at, &block[i]);
      if (loads) {
        cx_transpose(block);
        UNROLL for (int64_t i = 0; i < CX_COUNT; i++) column[i * m.tiles] = block[i];
      }
    }
  }
}

INLINE void move_bytes(bool loads, char *memory, char *buffer, size_t bytes) {
  memcpy(loads ? buffer : memory, loads ? memory : buffer, bytes);
}

INLINE void move_singly(bool loads, bool is_interleaved, const move m, const fft_port port) {
  for (int64_t tile = 0; tile < m.tiles; tile++) {
    int64_t re[CX_COUNT];
    int64_t im[CX_COUNT];
    UNROLL for (int64_t i = 0; i < CX_COUNT; i++) {
      re[i] = m.re_lines[(tile * CX_COUNT + i) * port.lines];
      im[i] = m.im_lines[(tile * CX_COUNT + i) * port.lines];
    }
    for (int64_t position = 0; position < port.count; position++) {
      char *values = (char *)(m.buffer + position * m.tiles + tile);
      const int64_t at = position * port.stride;
      UNROLL for (int64_t i = 0; i < CX_COUNT; i++) {
        char *value = values + i * PAIR_BYTES;
        if (!is_interleaved) move_bytes(loads, m.im + at + im[i], value + REAL_BYTES, REAL_BYTES);
        move_bytes(loads, m.re + at + re[i], value, is_interleaved ? PAIR_BYTES : REAL_BYTES);
      }
    }
  }
}

INLINE void move_as(bool loads, bool is_interleaved, const move *m) {
  const fft_port *port = m->port;
  if (m->has_columns) {
    move_columns(loads, is_interleaved, *m, *port);
  } else if (port->stride == (is_interleaved ? PAIR_BYTES : REAL_BYTES) &&
             port->count >= CX_COUNT) {
    move_rows(loads, is_interleaved, *m, *port);
  } else {
    move_singly(loads, is_interleaved, *m, *port);
  }
}

static void load_lines(const move *m) {
  if (m->port->is_interleaved) {
    move_as(true, true, m);
  } else {
    move_as(true, false, m);
  }
}

static void store_lines(const move *m) {
  if (m->port->is_interleaved) {
    move_as(false, true, m);
  } else {
    move_as(false, false, m);
  }
}

#endif
