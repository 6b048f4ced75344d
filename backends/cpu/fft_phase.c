// Sharing out the lines of a transform's jobs among chunks, and listing those of a chunk.
#include <stdlib.h>
#include <string.h>

#include "fft.h"

// A chunk of several jobs is to stay in the first cache, and may fill the second. That of one job
// only has to make up for finding it.
enum {
  SHARED_CHUNK_BYTES = 16 << 10,
  LARGEST_VOLUME_BYTES = 512 << 10,
  LARGEST_UNIT_BYTES = 4 << 20,
  LONE_CHUNK_BYTES = 256 << 10
};

// Dimensions of the passes, the fastest first. Those that continue the one before are merged into
// it.
typedef struct dim_list {
  int32_t count;
  int32_t dims[FFT_DIMS];
  int64_t lengths[FFT_DIMS];
} dim_list;

static void append_dim(dim_list *list, int32_t dim, int64_t length) {
  list->dims[list->count] = dim;
  list->lengths[list->count++] = length;
}

static bool may_share(const fft_job *jobs, int32_t count) {
  uint32_t axes = 0;
  for (const fft_job *job = jobs; count > 1 && job < jobs + count; job++) {
    const fft_pass *pass = &job->pass;
    const bool is_part = pass->shape[FFT_DIMS - 2] * pass->shape[FFT_DIMS - 1] > 1;
    if (pass->axes == 0 || is_part || pass->has_factors || (axes & pass->axes) != 0) return false;
    axes |= pass->axes;
  }
  return true;
}

// The dimensions that all jobs can be cut along. For several, those are the ones that are slower
// than every axis, from `*out_first` in the order on.
static dim_list list_free_dims(const int32_t *order, const fft_job *jobs, int32_t count,
                               int32_t *out_first) {
  uint32_t axes = 0;
  for (int32_t i = 0; i < count; i++) axes |= jobs[i].pass.axes;
  *out_first = 0;
  for (int32_t i = 0; count > 1 && i < FFT_DIMS; i++) {
    if ((axes & fft_axis_bit(order[i])) != 0) *out_first = i + 1;
  }
  dim_list list = {0};
  for (const int32_t *dim = order + *out_first; dim < order + FFT_DIMS; dim++) {
    const int64_t length = jobs->pass.shape[*dim];
    if ((axes & fft_axis_bit(*dim)) != 0 || length == 1) continue;
    bool continues = list.count > 0;
    for (const fft_job *job = jobs; continues && job < jobs + count; job++) {
      continues =
          (job->lines.packing != FFT_PAIRED || *dim != 0) &&
          fft_continues(&job->pass, *dim, list.dims[list.count - 1], list.lengths[list.count - 1]);
    }
    if (continues) list.lengths[list.count - 1] *= length;
    if (!continues) append_dim(&list, *dim, length);
  }
  return list;
}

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

// Lists the lines that are in runs, or the others. A run is `lanes` of the first `in_runs`
// positions along the fastest dimension.
static void list_lines(const fft_machine *machine, const fft_job *job, const dim_list *list,
                       int64_t in_runs, bool wants_runs, fft_chunk *chunk) {
  int64_t at[FFT_DIMS + 1] = {0};
  while (at[list->count] == 0) {
    int64_t offsets[FFT_SIDES] = {0};
    for (int32_t i = 0; i < list->count; i++) {
      for (int32_t side = 0; side < FFT_SIDES; side++)
        offsets[side] += at[i] * job->pass.sides[side].strides[list->dims[i]] * machine->real_bytes;
    }
    if ((at[0] < in_runs) == wants_runs) add_line(chunk, offsets);
    int32_t moved = 0;
    while (++at[moved] == (moved < list->count ? list->lengths[moved] : 0)) at[moved++] = 0;
    // Only lines of one transform are paired, so that no other's size or NaN can reach them.
    if (job->lines.packing == FFT_PAIRED && moved < list->count && list->dims[moved] == 0)
      fill_up(chunk, 2);
  }
}

static bool make_chunk(const fft_machine *machine, const fft_job *job, const dim_list *list,
                       fft_chunk *chunk) {
  const fft_lines *lines = &job->lines;
  const int64_t pair = lines->packing == FFT_PAIRED ? 2 : 1;
  int64_t room = pair;
  for (int32_t i = 0; i < list->count; i++) room *= list->lengths[i];
  room += 2 * machine->lanes;
  int64_t *memory = calloc(room * 2 * FFT_SIDES, sizeof(int64_t));
  if (memory == NULL) return false;
  for (int32_t side = 0; side < FFT_SIDES; side++) {
    chunk->lines[side] = memory + room * 2 * side;
    chunk->starts[side] = chunk->lines[side] + room;
  }
  const bool has_runs = lines->method == FFT_TILES && list->count > 0 &&
                        (lines->ports[FFT_FROM].has_columns || lines->ports[FFT_TO].has_columns);
  const int64_t in_runs = has_runs ? list->lengths[0] / machine->lanes * machine->lanes : 0;
  if (has_runs) list_lines(machine, job, list, in_runs, true, chunk);
  chunk->runs = chunk->count / machine->lanes;
  for (int32_t side = 0; side < FFT_SIDES; side++) {
    for (int64_t i = 0; i < chunk->runs; i++)
      chunk->starts[side][i] = chunk->lines[side][i * machine->lanes];
  }
  list_lines(machine, job, list, in_runs, false, chunk);
  fill_up(chunk, pair * (lines->method == FFT_LONG_ROWS ? 1 : machine->lanes));
  return true;
}

// A chunk has a job's own dimensions, the free ones before `cut`, and a part of that one.
static bool make_chunks(const fft_machine *machine, const int32_t *order, int32_t own_count,
                        const dim_list *free_dims, int32_t cut, int64_t width, fft_job *job) {
  dim_list list = {0};
  for (const int32_t *dim = order; dim < order + own_count; dim++) {
    const int64_t length = job->pass.shape[*dim];
    if (*dim == job->pass.along || length == 1) continue;
    const bool continues =
        list.count > 0 &&
        fft_continues(&job->pass, *dim, list.dims[list.count - 1], list.lengths[list.count - 1]);
    if (continues) list.lengths[list.count - 1] *= length;
    if (!continues) append_dim(&list, *dim, length);
  }
  for (int32_t i = 0; i <= cut && i < free_dims->count; i++)
    append_dim(&list, free_dims->dims[i], i < cut ? free_dims->lengths[i] : width);
  if (!make_chunk(machine, job, &list, &job->chunks[0])) return false;
  const int64_t rest = cut < free_dims->count ? free_dims->lengths[cut] % width : 0;
  if (rest == 0) return true;
  list.lengths[list.count - 1] = rest;
  return make_chunk(machine, job, &list, &job->chunks[1]);
}

// As near to `wanted` as gives each thread the same, in whole tiles where it can.
static int64_t choose_width(int64_t length, int64_t wanted, int64_t slabs, int64_t threads,
                            int64_t lanes) {
  int64_t count = tenon_ceil_div(length, wanted);
  if (slabs % threads != 0) count = tenon_round_up(count, threads);
  const int64_t width = tenon_ceil_div(length, count);
  return width >= 4 * lanes ? tenon_min(tenon_round_up(width, 2 * lanes), length) : width;
}

bool fft_make_phase(const tenon_host *host, const fft_machine *machine,
                    const int32_t order[FFT_DIMS], fft_job *jobs, int32_t count,
                    fft_phase *out_phase) {
  while (!may_share(jobs, count)) count--;
  double cycles = 0;
  int64_t bytes = 0;
  for (const fft_job *job = jobs; job < jobs + count; job++) {
    cycles += job->cycles;
    bytes = tenon_max(bytes, fft_elements(&job->pass) * machine->real_bytes *
                                 (job->lines.packing == FFT_UNPACKED ? 2 : 1));
  }
  // Threads that take whole transforms exchange no data, so they pay sooner.
  fft_phase phase = {jobs, count, cpu_threads_for(host, count == 3 ? 2 * cycles : cycles)};
  if (jobs->pass.axes == 0) {
    phase.chunk_count = fft_elements(&jobs->pass);
    *out_phase = phase;
    return true;
  }
  int32_t own_count = 0;
  const dim_list free_dims = list_free_dims(order, jobs, count, &own_count);
  int64_t units = 1;
  for (int32_t i = 0; i < free_dims.count; i++) units *= free_dims.lengths[i];
  bytes = tenon_max(bytes / units, 1);
  const bool is_uneven = tenon_round_up(units, phase.threads) * 4 > units * 5;
  if (count == 3 && is_uneven && cpu_threads_for(host, cycles) == 1) {
    phase.threads = 1;
  } else if (count > 1 &&
             (is_uneven || bytes > (count > 2 ? LARGEST_VOLUME_BYTES : LARGEST_UNIT_BYTES))) {
    return fft_make_phase(host, machine, order, jobs, count - 1, out_phase);
  }

  const int64_t least = count > 1 ? 1 : jobs->lines.together * machine->lanes;
  int64_t wanted = tenon_max((count > 1 ? SHARED_CHUNK_BYTES : LONE_CHUNK_BYTES) / bytes, least);
  wanted = tenon_min(tenon_min(wanted, 1024), tenon_ceil_div(units, phase.threads));
  int32_t cut = 0;
  for (; cut < free_dims.count - 1 && free_dims.lengths[cut] * 2 <= wanted; cut++) {
    wanted /= free_dims.lengths[cut];
    units /= free_dims.lengths[cut];
  }
  phase.chunk_count = phase.width = 1;
  for (int32_t i = cut; i < free_dims.count; i++) {
    const int64_t length = free_dims.lengths[i];
    if (i == cut)
      phase.width = choose_width(length, wanted, units / length, phase.threads, machine->lanes);
    phase.dims[phase.dim_count] = free_dims.dims[i];
    phase.chunk_count *= phase.counts[phase.dim_count++] =
        i == cut ? tenon_ceil_div(length, phase.width) : length;
  }
  *out_phase = phase;
  for (fft_job *job = jobs; job < jobs + count; job++) {
    if (!make_chunks(machine, order, own_count, &free_dims, cut, phase.width, job)) return false;
  }
  return true;
}
