// Lines in any layout. Runs of them go through the stages where they are, and all others through a
// buffer.
#ifndef TENON_CPU_KERNELS_FFT_TILES_H
#define TENON_CPU_KERNELS_FFT_TILES_H

#include "kernels/fft_moves.h"
#include "kernels/fft_reals.h"
#include "kernels/fft_stages.h"

// The tiles that share each stage.
typedef struct batch {
  const fft_lines *pass;
  const fft_memory *memory;
  const fft_chunk *chunk;
  int64_t first, tiles;
  bool has_runs;
  buffers pair;
} batch;

// Returns the count of vectors.
INLINE int64_t move_side(const batch *work, int32_t side, cx *buffer) {
  const fft_port *port = &work->pass->ports[side];
  const bool is_paired = work->pass->packing == FFT_PAIRED;
  const bool is_real = (side == FFT_TO) == work->pass->is_inverse;
  const int64_t first_line = work->first * CX_COUNT * (is_paired ? 2 : 1);
  int64_t vectors = 0;
  for (int64_t which = 0; which <= (is_paired && !is_real);
       which++, vectors += port->count * work->tiles) {
    const move moved = {
        port, lanes_of(work->memory, work->chunk, side, is_paired, is_real, first_line + which),
        port->has_columns && work->has_runs ? work->chunk->starts[side] + work->first : nullptr,
        work->tiles, buffer + vectors};
    (side == FFT_TO ? store_tiles : load_tiles)(&moved);
  }
  return vectors;
}

INLINE void repack_as(bool is_folded, bool is_inverse, const batch *work) {
  const cx *twiddles = fold_twiddles_of(work->pass, work->memory);
  const int64_t n = work->pass->n;
  const int64_t tiles = work->tiles;
  const buffers pair = work->pair;
  repack_bins(is_folded, is_inverse, n, 0, tiles, twiddles, pair.held, pair.spare);
  for (int64_t k = 1; 2 * k <= n; k++)
    repack_bins(is_folded, is_inverse, n, k, tiles, twiddles, pair.held, pair.spare);
}

INLINE void repack(bool is_inverse, batch *work) {
  if (work->pass->packing == FFT_UNPACKED || work->pass->is_inverse != is_inverse) return;
  if (work->pass->packing == FFT_FOLDED) {
    repack_as(true, is_inverse, work);
  } else {
    repack_as(false, is_inverse, work);
  }
  exchange(&work->pair);
}

static void load_batch(batch *work) {
  cx *values = work->pair.held;
  const int64_t count = move_side(work, FFT_FROM, values);
  const real scale = (real)work->pass->scale;
  for (int64_t i = 0; scale != 1 && i < count; i++) values[i] *= scale;
  if (work->pass->has_factors) {
    const cx *factors = work->pair.spare;
    move_side(work, FFT_FACTORS, work->pair.spare);
    for (int64_t i = 0; i < count; i++) values[i] = cx_times_each(values[i], factors[i]);
  }
  repack(true, work);
}

static void store_batch(batch *work) {
  const fft_lines *pass = work->pass;
  repack(false, work);
  cx *values = work->pair.held;
  if (pass->bias != 0) {
    const cx bias = bias_of(pass);
    const int64_t positions = pass->n + (pass->packing != FFT_UNPACKED && !pass->is_inverse);
    for (int64_t i = 0; i < positions * work->tiles; i++) values[i] += bias;
  }
  move_side(work, FFT_TO, values);
}

// Where the rows of this batch start, or those of the next. Moving them has no arithmetic to hide a
// wait behind, so the stages prefetch them.
INLINE const char *stream_of(const batch *work, int32_t side, int64_t later) {
  const fft_port *port = &work->pass->ports[side];
  if (!port->is_prefetched || !port->has_rows) return nullptr;
  const int64_t lines = CX_COUNT * (work->pass->packing == FFT_PAIRED ? INT64_C(2) : 1);
  const int64_t *starts = work->chunk->lines[side] + work->first * lines;
  const int64_t last = starts[work->tiles * lines - 1] + port->count * port->stride;
  return address_of(work->memory->parts[side][0], later > 0 ? last : starts[0]);
}

static void transform_tiles(const fft_lines *pass, const fft_memory *memory,
                            const fft_chunk *chunk) {
  const int64_t count = chunk->count / CX_COUNT >> (pass->packing == FFT_PAIRED);
  for (batch work = {pass, memory, chunk}; work.first < count; work.first += work.tiles) {
    work.has_runs = work.first < chunk->runs;
    work.tiles = tenon_min(pass->together, (work.has_runs ? chunk->runs : count) - work.first);
    // A run that overlaps the one before it must be loaded before that one is stored.
    work.tiles += work.first + work.tiles < chunk->runs && chunk->overlap_period > 0 &&
                  (work.first + work.tiles + 1) % chunk->overlap_period == 0;
    work.pair = buffers_of(pass, memory);
    tile_view views[2];
    const tile_view *direct[2] = {nullptr, nullptr};
    UNROLL for (int32_t side = FFT_FROM; side <= FFT_TO; side++) {
      if (!work.has_runs || !pass->ports[side].is_direct) continue;
      views[side] = (tile_view){memory->parts[side][0], chunk->starts[side] + work.first,
                                pass->ports[side].stride};
      direct[side] = &views[side];
    }
    if (direct[FFT_FROM] == nullptr) load_batch(&work);
    const char *const streams[] = {stream_of(&work, FFT_TO, 0), stream_of(&work, FFT_FROM, 1)};
    run_stages(pass, memory->table, work.tiles, direct[FFT_FROM], direct[FFT_TO], streams,
               &work.pair);
    if (direct[FFT_TO] == nullptr) store_batch(&work);
  }
}

#endif
