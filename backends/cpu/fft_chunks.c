// Listing the lines of a chunk.
#include <stdlib.h>

#include "fft.h"

static void add_line(fft_chunk *chunk, const int64_t offsets[FFT_SIDES]) {
  for (int32_t side = 0; side < FFT_SIDES; side++) chunk->lines[side][chunk->count] = offsets[side];
  chunk->count++;
}

static void fill_up(fft_chunk *chunk, int64_t multiple) {
  while (chunk->count % multiple != 0) {
    int64_t last[FFT_SIDES];
    for (int32_t side = 0; side < FFT_SIDES; side++)
      last[side] = chunk->lines[side][chunk->count - 1];
    add_line(chunk, last);
  }
}

// Lists the lines at `count` positions along the fastest dimension from `first` on. With an
// `overlap`, so many of them come twice, before the last vector's.
static void list_lines(const fft_machine *machine, const fft_job *job, const fft_dims *list,
                       int64_t first, int64_t count, int64_t overlap, fft_chunk *chunk) {
  int64_t at[FFT_DIMS + 1] = {};
  while (count > 0 && at[list->count] == 0) {
    const int64_t position =
        first + at[0] - (at[0] >= count + overlap - machine->lanes ? overlap : 0);
    int64_t offsets[FFT_SIDES] = {};
    for (int32_t i = 0; i < list->count; i++) {
      for (int32_t side = 0; side < FFT_SIDES; side++)
        offsets[side] += (i == 0 ? position : at[i]) *
                         job->pass.sides[side].strides[list->dims[i]] * machine->real_bytes;
    }
    add_line(chunk, offsets);
    int32_t moved = 0;
    while (++at[moved] == (moved == list->count ? 0
                           : moved == 0         ? count + overlap
                                                : list->lengths[moved]))
      at[moved++] = 0;
    // Only lines of one transform are paired, so that no other's size or NaN can reach them.
    if (job->lines.packing == FFT_PAIRED && moved < list->count && list->dims[moved] == 0)
      fill_up(chunk, 2);
  }
}

// The lines that are left after each row of runs are gathered into tiles, or else get a run that
// overlaps the one before it. One stage in place would read what it has written.
static bool prefers_overlap(const fft_machine *machine, const fft_job *job, int64_t width,
                            int64_t rows) {
  const fft_lines *lines = &job->lines;
  const int64_t left = width % machine->lanes;
  if (width < machine->lanes || left == 0 ||
      (lines->radices.count == 1 && lines->ports[FFT_FROM].is_direct &&
       lines->ports[FFT_TO].is_direct &&
       (job->pass.sides[FFT_FROM].place == job->pass.sides[FFT_TO].place ||
        job->pass.sides[FFT_FROM].place == FFT_X)))
    return false;
  return rows <= 2 * tenon_ceil_div(rows * left, machine->lanes);
}

static bool make_chunk(const fft_machine *machine, const fft_job *job, const fft_dims *list,
                       fft_chunk *chunk) {
  const fft_lines *lines = &job->lines;
  const int64_t pair = lines->packing == FFT_PAIRED ? 2 : 1;
  int64_t room = pair;
  for (int32_t i = 0; i < list->count; i++) room *= list->lengths[i];
  const int64_t width = list->count > 0 ? list->lengths[0] : 1;
  const int64_t rows = room / pair / width;
  room += (rows + 2) * machine->lanes;
  int64_t *memory = calloc(room * 2 * FFT_SIDES, sizeof(int64_t));
  if (memory == nullptr) return false;
  for (int32_t side = 0; side < FFT_SIDES; side++) {
    chunk->lines[side] = memory + room * 2 * side;
    chunk->starts[side] = chunk->lines[side] + room;
  }
  const bool has_runs = lines->method == FFT_TILES && list->count > 0 &&
                        (lines->ports[FFT_FROM].has_columns || lines->ports[FFT_TO].has_columns);
  const bool overlaps = has_runs && prefers_overlap(machine, job, width, rows);
  const int64_t in_runs = overlaps ? width : has_runs ? width - width % machine->lanes : 0;
  list_lines(machine, job, list, 0, in_runs, tenon_round_up(in_runs, machine->lanes) - in_runs,
             chunk);
  chunk->overlap_period = overlaps ? tenon_ceil_div(width, machine->lanes) : 0;
  chunk->runs = chunk->count / machine->lanes;
  for (int32_t side = 0; side < FFT_SIDES; side++) {
    for (int64_t i = 0; i < chunk->runs; i++)
      chunk->starts[side][i] = chunk->lines[side][i * machine->lanes];
  }
  list_lines(machine, job, list, in_runs, width - in_runs, 0, chunk);
  fill_up(chunk, pair * (lines->method == FFT_LONG_ROWS ? 1 : machine->lanes));
  return true;
}

bool fft_make_chunks(const fft_machine *machine, const fft_phase *phase) {
  const fft_dims *free_dims = &phase->free_dims;
  for (fft_job *job = phase->jobs; job < phase->jobs + phase->job_count && job->pass.axes != 0;
       job++) {
    fft_dims list = {};
    for (const int32_t *dim = job->order; dim < job->order + phase->own_count; dim++) {
      if (*dim != job->pass.along) fft_add_dim(&list, job, 1, *dim, job->pass.shape[*dim]);
    }
    for (int32_t i = 0; i <= phase->cut && i < free_dims->count; i++) {
      list.dims[list.count] = free_dims->dims[i];
      list.lengths[list.count++] = i < phase->cut ? free_dims->lengths[i] : phase->width;
    }
    if (!make_chunk(machine, job, &list, &job->chunks[0])) return false;
    const int64_t rest =
        phase->cut < free_dims->count ? free_dims->lengths[phase->cut] % phase->width : 0;
    if (rest == 0) continue;
    list.lengths[list.count - 1] = rest;
    if (!make_chunk(machine, job, &list, &job->chunks[1])) return false;
  }
  return true;
}
