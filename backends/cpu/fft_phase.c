// Sharing out a transform's jobs among phases, chunks and threads.
#include "fft.h"

// A chunk of several jobs is to stay in the first cache, and may fill the second. That of one job
// only has to make up for finding it.
enum {
  SHARED_CHUNK_BYTES = 16 << 10,
  LARGEST_VOLUME_BYTES = 512 << 10,
  LARGEST_UNIT_BYTES = 4 << 20,
  LONE_CHUNK_BYTES = 256 << 10
};

// What threads cost where they share no cache: starting a phase, each thread in it, a cache line
// that moves to another core, and one that two cores write to.
enum {
  START_CYCLES = 3000,
  THREAD_CYCLES = 300,
  REMOTE_LINE_CYCLES = 20,
  SHARED_LINE_CYCLES = 500
};

void fft_add_dim(fft_dims *list, const fft_job *jobs, int32_t count, int32_t dim, int64_t length) {
  if (length == 1) return;
  const int32_t last = list->count - 1;
  bool continues = last >= 0;
  for (const fft_job *job = jobs; continues && job < jobs + count; job++) {
    continues = (job->lines.packing != FFT_PAIRED || dim != 0) &&
                fft_continues(&job->pass, dim, list->dims[last], list->lengths[last]);
  }
  if (continues) {
    list->lengths[last] *= length;
    return;
  }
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
// than every axis. Returns the product of their lengths.
static int64_t find_free_dims(fft_phase *phase) {
  const fft_job *jobs = phase->jobs;
  uint32_t axes = 0;
  for (int32_t i = 0; i < phase->job_count; i++) axes |= jobs[i].pass.axes;
  for (int32_t i = 0; phase->job_count > 1 && i < FFT_DIMS; i++) {
    if ((axes & fft_axis_bit(jobs->order[i])) != 0) phase->own_count = i + 1;
  }
  int64_t units = 1;
  for (const int32_t *dim = jobs->order + phase->own_count; dim < jobs->order + FFT_DIMS; dim++) {
    if ((axes & fft_axis_bit(*dim)) != 0) continue;
    fft_add_dim(&phase->free_dims, jobs, phase->job_count, *dim, jobs->pass.shape[*dim]);
    units *= jobs->pass.shape[*dim];
  }
  return units;
}

static int64_t bytes_of(const fft_machine *machine, const fft_job *job) {
  return fft_elements(&job->pass) * machine->real_bytes *
         (job->lines.packing == FFT_UNPACKED ? 2 : 1);
}

// As near to `wanted` as gives each thread the same, in whole tiles where it can.
static int64_t choose_width(int64_t length, int64_t wanted, int64_t slabs, int64_t threads,
                            int64_t lanes) {
  int64_t count = tenon_ceil_div(length, wanted);
  if (slabs % threads != 0) count = tenon_round_up(count, threads);
  const int64_t width = tenon_ceil_div(length, count);
  return width >= 4 * lanes ? tenon_min(tenon_round_up(width, 2 * lanes), length) : width;
}

static void cut_chunks(const fft_machine *machine, int64_t units, int64_t unit_bytes,
                       fft_phase *phase) {
  const fft_dims *free_dims = &phase->free_dims;
  const bool is_shared = phase->job_count > 1;
  const int64_t least = is_shared ? 1 : phase->jobs->lines.together * machine->lanes;
  int64_t wanted =
      tenon_max((is_shared ? SHARED_CHUNK_BYTES : LONE_CHUNK_BYTES) / unit_bytes, least);
  wanted = tenon_min(tenon_min(wanted, 1024), tenon_ceil_div(units, phase->threads));
  for (; phase->cut < free_dims->count - 1 && free_dims->lengths[phase->cut] * 2 <= wanted;
       phase->cut++) {
    wanted /= free_dims->lengths[phase->cut];
    units /= free_dims->lengths[phase->cut];
  }
  const int64_t length = free_dims->count > 0 ? free_dims->lengths[phase->cut] : 1;
  phase->width = choose_width(length, wanted, units / length, phase->threads, machine->lanes);
  phase->chunk_count = units / length * tenon_ceil_div(length, phase->width);
}

// One way to share out the work.
typedef struct sharing {
  int32_t threads;
  double unevenness;  // the most that one thread may have over an even share, as a factor
} sharing;

// Takes as many of the first jobs as it can.
static fft_phase make_phase(const fft_machine *machine, sharing way, fft_job *jobs, int32_t count) {
  while (!may_share(jobs, count)) count--;
  fft_phase phase = {jobs, count, way.threads};
  if (jobs->pass.axes == 0) {
    phase.chunk_count = fft_piece_count(jobs);
  } else {
    const int64_t units = find_free_dims(&phase);
    int64_t bytes = 1;
    for (int32_t i = 0; i < count; i++)
      bytes = tenon_max(bytes, bytes_of(machine, &jobs[i]) / units);
    if (count > 1 && ((double)tenon_round_up(units, way.threads) > way.unevenness * (double)units ||
                      bytes > (count > 2 ? LARGEST_VOLUME_BYTES : LARGEST_UNIT_BYTES)))
      return make_phase(machine, way, jobs, count - 1);
    cut_chunks(machine, units, bytes, &phase);
  }
  phase.threads = (int32_t)tenon_min(phase.threads, phase.chunk_count);
  return phase;
}

// Whether threads take lines that lie between each other's positions.
static bool is_interleaved(const fft_phase *phase) {
  const fft_pass *pass = &phase->jobs->pass;
  const int64_t *strides = pass->sides[FFT_TO].strides;
  return pass->axes != 0 && phase->job_count == 1 &&
         strides[phase->free_dims.dims[phase->cut]] < strides[pass->along];
}

// The cycles of the slowest thread. Unless it has whole transforms, most of its data comes from
// other cores' caches.
static double phase_cycles(const fft_machine *machine, const fft_phase *phase, bool is_alone) {
  const double threads = phase->threads;
  double cycles = 0;
  for (int32_t i = 0; i < phase->job_count; i++) cycles += phase->jobs[i].cycles;
  if (phase->threads == 1) return cycles;
  cycles *= (double)tenon_ceil_div(phase->chunk_count, phase->threads) / (double)phase->chunk_count;
  cycles += START_CYCLES + THREAD_CYCLES * threads;
  const fft_pass *pass = &phase->jobs->pass;
  const int64_t *strides = pass->sides[FFT_TO].strides;
  if (pass->shape[0] % phase->threads == 0 && strides[0] >= strides[pass->along]) return cycles;
  if (is_interleaved(phase)) cycles += SHARED_LINE_CYCLES * (double)pass->shape[pass->along];
  if (is_alone) return cycles;
  // What does not fit the second cache would come from afar for one thread too.
  const int64_t bytes = bytes_of(machine, phase->jobs);
  const double remote_lines = (double)bytes / 64 * (threads - 1) / (threads * threads);
  return cycles + remote_lines * REMOTE_LINE_CYCLES * (bytes > cpu_cache_bytes() ? 0.5 : 1);
}

static int32_t make_phases(const fft_machine *machine, sharing way, fft_job *jobs, int32_t count,
                           fft_phase *phases, double *out_cycles) {
  int32_t made = 0;
  *out_cycles = 0;
  for (int32_t done = 0; done < count; done += phases[made++].job_count) {
    phases[made] = make_phase(machine, way, jobs + done, (int32_t)tenon_min(count - done, 3));
    *out_cycles += phase_cycles(machine, &phases[made], phases[made].job_count == count);
  }
  return made;
}

// The model is rough, so a way with many more threads must promise a tenth more.
int32_t fft_choose_phases(const tenon_host *host, const fft_machine *machine, fft_job *jobs,
                          int32_t count, fft_phase *out_phases) {
  sharing best = {1, INFINITY};
  double least = 0;
  make_phases(machine, best, jobs, count, out_phases, &least);
  for (int32_t threads = 2; threads <= host->thread_count; threads++) {
    for (const double *unevenness = (const double[]){INFINITY, 1.4, 1.1, 0}; *unevenness > 0;
         unevenness++) {
      double cycles = 0;
      make_phases(machine, (sharing){threads, *unevenness}, jobs, count, out_phases, &cycles);
      if (cycles * fmin((1 + (double)threads / best.threads) / 2, 1.1) >= least) continue;
      best = (sharing){threads, *unevenness};
      least = cycles;
    }
  }
  return make_phases(machine, best, jobs, count, out_phases, &least);
}
