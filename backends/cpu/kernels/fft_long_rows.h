// A long row is a matrix of `radix` by `rest`. The first stage works down its columns, with vectors
// along the row, and transposes its results. Each lane is then a line of `rest` whose bins lie
// `radix` apart, so the other stages store whole vectors too. Wherever a count is no multiple of
// the lanes, the last vector overlaps the one before it.
#ifndef TENON_CPU_KERNELS_FFT_LONG_ROWS_H
#define TENON_CPU_KERNELS_FFT_LONG_ROWS_H

#include "kernels/fft_reals.h"
#include "kernels/fft_stages.h"

typedef struct row_stage {
  char *from;
  const int64_t *rows;
  int64_t count, rest;
  const cx *twiddles;      // [vector of the rest][radix - 1][part]
  cx *to;                  // [rest][row][block of the radix]
  const char *streams[2];  // memory that will be needed, as much as the rows have, or nullptr
  real scale;
  bool is_inverse;
} row_stage;

INLINE void run_row_stage(const int radix, const row_stage *given) {
  const row_stage s = *given;
  const int blocks = (radix + CX_COUNT - 1) / CX_COUNT;
  const int64_t step = s.rest * PAIR_BYTES;
  const int64_t tiles = s.count * blocks;
  const operands from = in_memory(radix, true, s.is_inverse, step);
  for (int64_t row = 0; row < s.count; row++) {
    const cx *twiddles = s.twiddles;
    for (int64_t next = 0; next < s.rest; next += CX_COUNT) {
      const int64_t first = tenon_min(next, s.rest - CX_COUNT);
      char *source = s.from + s.rows[row] + first * PAIR_BYTES;
      UNROLL for (int32_t side = 0; side < 2; side++) {
        if (s.streams[side] == nullptr) continue;
        prefetch_vectors(radix,
                         address_of(s.streams[side], (row * s.rest + first) * radix * PAIR_BYTES));
      }
      cx v[FFT_LARGEST_RADIX];
      butterfly_between(radix, starting_at(from, source), in_registers(v));
      if (s.scale != 1) v[0] *= s.scale;
      tile_lanes lines;
      UNROLL for (int64_t i = 0; i < CX_COUNT; i++) lines.re[i] = lines.im[i] =
          (char *)(s.to + (first + i) * tiles + row * blocks);
      UNROLL for (int block = 0; block < blocks; block++) {
        const int end = (int)tenon_min((int64_t)(block + 1) * CX_COUNT, radix);
        UNROLL for (int q = block == 0 ? 1 : block * CX_COUNT; q < end; q++, twiddles += 2) v[q] =
            cx_times_spread(v[q], twiddles);
        move_square(false, true, CX_COUNT, &lines, 0, v + end - CX_COUNT, 1);
        UNROLL for (int64_t i = 0; i < CX_COUNT; i++) lines.re[i] += CX_BYTES;
      }
    }
  }
}

#define DEFINE_ROW_STAGE(radix)                           \
  static void row_stage_##radix(const row_stage *given) { \
    if ((radix) >= CX_COUNT) run_row_stage(radix, given); \
  }
FFT_ROW_RADICES(DEFINE_ROW_STAGE)

// Moves some bins of a packed row, and their partners, between memory and `row`, which has a spare
// position.
INLINE void repack_row(bool is_folded, bool loads, bool is_interleaved, const fft_lines *pass,
                       const fft_memory *memory, const int64_t *lines, char *row, int64_t begin,
                       int64_t end) {
  char *const *parts = memory->parts[loads ? FFT_FROM : FFT_TO];
  char *const re[] = {parts[0] + lines[0], parts[0] + lines[!is_folded]};
  char *const im[] = {parts[1] + lines[0], parts[1] + lines[!is_folded]};
  const cx *w = fold_twiddles_of(pass, memory) + begin / CX_COUNT * 2;
  const int64_t n = pass->n;
  const bool has_bias = pass->bias != 0;
  const cx bias = bias_of(pass);
  if (!loads && begin == 0) memcpy(row + n * PAIR_BYTES, row, PAIR_BYTES);
  for (int64_t next = begin; next < end; next += CX_COUNT, w += is_folded ? 2 : 0) {
    const int64_t near = tenon_min(next, end - CX_COUNT);
    const int64_t far = n - near - (CX_COUNT - 1);
    bin_pair bins;
    if (!loads) {
      bins = separate(
          is_folded,
          (bin_pair){cx_load(row + near * PAIR_BYTES), cx_reverse(cx_load(row + far * PAIR_BYTES))},
          w);
      if (is_folded) bins.second = cx_reverse(bins.second);
      if (has_bias) bins = (bin_pair){bins.first + bias, bins.second + bias};
    }
    move_vector(loads, is_interleaved, re[1], im[1], is_folded ? far : near, &bins.second);
    move_vector(loads, is_interleaved, re[0], im[0], near, &bins.first);
    if (loads) {
      if (is_folded) bins.second = cx_reverse(bins.second);
      if (near == 0) bins = drop_imaginary_parts(bins, 1);
      bins = combine(is_folded, bins, w);
      cx_store(row + far * PAIR_BYTES, cx_reverse(bins.second));
      cx_store(row + near * PAIR_BYTES, bins.first);
    }
  }
}

INLINE void copy_row(bool loads, bool is_interleaved, const fft_lines *pass,
                     const fft_memory *memory, const int64_t *lines, char *row) {
  char *const *parts = memory->parts[loads ? FFT_FROM : FFT_TO];
  char *re = parts[0] + lines[0];
  char *im = parts[1] + lines[pass->packing == FFT_PAIRED];
  const int64_t n = pass->n;
  const cx bias = bias_of(pass);
  for (int64_t next = 0; next < n; next += CX_COUNT) {
    const int64_t first = tenon_min(next, n - CX_COUNT);
    cx v = {};
    if (!loads) v = cx_load(row + first * PAIR_BYTES) + bias;
    move_vector(loads, is_interleaved, re, im, first, &v);
    if (loads) cx_store(row + first * PAIR_BYTES, v);
  }
}

INLINE void move_row_as(bool loads, bool is_interleaved, const fft_lines *pass,
                        const fft_memory *memory, const int64_t *lines, char *row) {
  if (pass->packing == FFT_UNPACKED || pass->is_inverse != loads) {
    copy_row(loads, is_interleaved, pass, memory, lines, row);
  } else if (pass->packing == FFT_FOLDED) {
    repack_row(true, loads, is_interleaved, pass, memory, lines, row, 0, pass->n / 2 + 1);
  } else {
    repack_row(false, loads, is_interleaved, pass, memory, lines, row, 0, pass->n / 2 + 1);
  }
}

// For the rows that the stages cannot take where they are.
INLINE void move_long_rows(bool loads, const fft_lines *pass, const fft_memory *memory,
                           const int64_t *lines, const int64_t *in_buffer, int64_t count,
                           cx *buffer) {
  for (int64_t i = 0; i < count; i++, lines += pass->packing == FFT_PAIRED ? 2 : 1) {
    if (pass->ports[loads ? FFT_FROM : FFT_TO].is_interleaved) {
      move_row_as(loads, true, pass, memory, lines, (char *)buffer + in_buffer[i]);
    } else {
      move_row_as(loads, false, pass, memory, lines, (char *)buffer + in_buffer[i]);
    }
  }
}

static void transform_long_rows(const fft_lines *pass, const fft_memory *memory,
                                const fft_chunk *chunk) {
#define LIST_ROW_STAGE(radix) [radix] = row_stage_##radix,
  static void (*const row_stages[])(const row_stage *) = {FFT_ROW_RADICES(LIST_ROW_STAGE)};
  const int32_t shift = pass->packing == FFT_PAIRED;
  const int64_t radix = pass->row_radix;
  const bool is_direct[] = {pass->ports[FFT_FROM].is_direct, pass->ports[FFT_TO].is_direct};
  int64_t in_buffer[FFT_MAX_TILES];
  for (int64_t i = 0; i < pass->together; i++)
    in_buffer[i] = i * (pass->n / CX_COUNT + 1) * CX_BYTES;
  row_stage first = {
      .rest = pass->n / radix,
      .twiddles = (const cx *)(const void *)((const real *)memory->table + pass->row_twiddles),
      .scale = (real)pass->scale,
      .is_inverse = pass->is_inverse};
  for (int64_t done = 0; done < chunk->count; done += first.count << shift) {
    const int64_t *from = chunk->lines[FFT_FROM] + done;
    const int64_t *to = chunk->lines[FFT_TO] + done;
    buffers pair = buffers_of(pass, memory);
    first.count = tenon_min(pass->together, (chunk->count - done) >> shift);
    if (!is_direct[FFT_FROM])
      move_long_rows(true, pass, memory, from, in_buffer, first.count, pair.spare);
    first.from = is_direct[FFT_FROM] ? memory->parts[FFT_FROM][0] : (char *)pair.spare;
    first.rows = is_direct[FFT_FROM] ? from : in_buffer;
    first.to = pair.held;
    if (pass->ports[FFT_FROM].is_prefetched)
      first.streams[0] = memory->parts[FFT_FROM][0] + from[0] + first.count * pass->n * PAIR_BYTES;
    if (pass->ports[FFT_TO].is_prefetched) first.streams[1] = memory->parts[FFT_TO][0] + to[0];
    row_stages[radix](&first);

    int64_t starts[FFT_MAX_TILES];
    int64_t tiles = 0;
    for (int64_t i = 0; i < first.count; i++) {
      const int64_t row = is_direct[FFT_TO] ? to[i] : in_buffer[i];
      for (int64_t next = 0; next < radix; next += CX_COUNT)
        starts[tiles++] = row + tenon_min(next, radix - CX_COUNT) * PAIR_BYTES;
    }
    cx *last = pass->radices.count % 2 != 0 ? pair.spare : pair.held;
    const tile_view rows = {is_direct[FFT_TO] ? memory->parts[FFT_TO][0] : (char *)last, starts,
                            radix * PAIR_BYTES};
    run_stages(pass, memory->table, tiles, nullptr, &rows, (const char *[2]){}, &pair);
    if (!is_direct[FFT_TO]) move_long_rows(false, pass, memory, to, in_buffer, first.count, last);
  }
}

#endif
