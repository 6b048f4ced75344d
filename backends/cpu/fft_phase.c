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

// What threads cost, in cycles.
typedef struct distance {
  double start, thread;  // of a phase, and each thread in it
  double remote_line;    // a cache line that moves to another core
  double shared_line;    // one that two cores write to
} distance;

// Between cores that share a cache, and between others.
static const distance NEAR = {800, 150, 4, 80};
static const distance FAR = {3000, 300, 20, 500};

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

// As near to `wanted` as gives each thread the same, in whole tiles where it can. Positions that
// are lines side by side come in whole cache lines too, even if that leaves threads out.
static int64_t choose_width(const fft_machine *machine, const fft_phase *phase, int64_t length,
                            int64_t wanted, int64_t slabs) {
  const int64_t lanes = machine->lanes;
  int64_t count = tenon_ceil_div(length, wanted);
  if (slabs % phase->threads != 0) count = tenon_round_up(count, phase->threads);
  const int64_t width = tenon_ceil_div(length, count);
  const bool has_runs =
      phase->job_count == 1 && phase->cut == 0 && phase->jobs->lines.ports[FFT_TO].has_columns;
  const int64_t grain = has_runs             ? lanes * 64 / machine->vector_bytes
                        : width >= 4 * lanes ? 2 * lanes
                                             : 1;
  return tenon_min(tenon_round_up(width, grain), length);
}

static void cut_chunks(const fft_machine *machine, int64_t units, int64_t unit_bytes,
                       fft_phase *phase) {
  const fft_dims *free_dims = &phase->free_dims;
  const bool is_shared = phase->job_count > 1;
  int64_t least = is_shared ? 1 : phase->jobs->lines.together * machine->lanes;
  // A unit with few lines leaves lanes idle, unless others fill them.
  for (const fft_job *job = phase->jobs; is_shared && job < phase->jobs + phase->job_count; job++) {
    const int64_t lines = fft_elements(&job->pass) / job->pass.shape[job->pass.along] / units;
    const int64_t tile = machine->lanes * (job->lines.packing == FFT_PAIRED ? 2 : 1);
    if (job->lines.method != FFT_LONG_ROWS && lines % tile != 0)
      least = tenon_max(least,
                        tenon_min(tenon_ceil_div(6 * tile, lines), LONE_CHUNK_BYTES / unit_bytes));
  }
  int64_t wanted =
      tenon_max((is_shared ? SHARED_CHUNK_BYTES : LONE_CHUNK_BYTES) / unit_bytes, least);
  wanted = tenon_min(tenon_min(wanted, 1024), tenon_ceil_div(units, phase->threads));
  for (; phase->cut < free_dims->count - 1 && free_dims->lengths[phase->cut] * 2 <= wanted;
       phase->cut++) {
    wanted /= free_dims->lengths[phase->cut];
    units /= free_dims->lengths[phase->cut];
  }
  const int64_t length = free_dims->count > 0 ? free_dims->lengths[phase->cut] : 1;
  phase->width = choose_width(machine, phase, length, wanted, units / length);
  phase->chunk_count = units / length * tenon_ceil_div(length, phase->width);
}

static double cycles_of(const fft_phase *phase) {
  double cycles = 0;
  for (int32_t i = 0; i < phase->job_count; i++) cycles += phase->jobs[i].cycles;
  return cycles;
}

// One way to share out the work.
typedef struct sharing {
  const distance *costs;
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
  phase.ranges = tenon_min(cpu_ranges_for(cycles_of(&phase), phase.threads),
                           phase.chunk_count / phase.threads * phase.threads);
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
static double phase_cycles(const fft_machine *machine, const distance *costs,
                           const fft_phase *phase, bool is_alone) {
  const double threads = phase->threads;
  double cycles = cpu_real_cycles(cycles_of(phase));
  if (phase->threads == 1) return cycles;
  cycles *= (double)tenon_ceil_div(phase->chunk_count, phase->threads) / (double)phase->chunk_count;
  cycles += costs->start + costs->thread * threads;
  const fft_pass *pass = &phase->jobs->pass;
  if (pass->shape[0] % phase->threads == 0 && phase->jobs->order[FFT_DIMS - 1] == 0) return cycles;
  if (is_interleaved(phase)) cycles += costs->shared_line * (double)pass->shape[pass->along];
  if (is_alone) return cycles;
  // What does not fit the second cache would come from afar for one thread too.
  const int64_t bytes = bytes_of(machine, phase->jobs);
  const double remote_lines = (double)bytes / 64 * (threads - 1) / (threads * threads);
  return cycles + remote_lines * costs->remote_line * (bytes > cpu_cache_bytes() ? 0.5 : 1);
}

// Returns their cycles.
static double make_phases(const fft_machine *machine, sharing way, fft_schedule *schedule) {
  const int32_t count = schedule->job_count;
  double cycles = 0;
  schedule->phase_count = 0;
  for (int32_t done = 0; done < count;) {
    fft_phase *phase = &schedule->phases[schedule->phase_count++];
    *phase = make_phase(machine, way, schedule->jobs + done, (int32_t)tenon_min(count - done, 3));
    cycles += phase_cycles(machine, way.costs, phase, phase->job_count == count);
    done += phase->job_count;
  }
  return cycles;
}

// The model is rough, so a way with many more threads must promise a tenth more.
static sharing choose_sharing(const tenon_host *host, const fft_machine *machine,
                              const distance *costs, fft_schedule *schedule) {
  static const double unevenness[] = {INFINITY, 1.4, 1.1};
  sharing best = {costs, 1, INFINITY};
  double least = make_phases(machine, best, schedule);
  for (int32_t threads = 2; threads <= host->thread_count; threads++) {
    for (int32_t i = 0; i < TENON_COUNT(unevenness); i++) {
      const sharing way = {costs, threads, unevenness[i]};
      const double cycles = make_phases(machine, way, schedule);
      if (cycles * fmin((1 + (double)threads / best.threads) / 2, 1.1) >= least) continue;
      best = way;
      least = cycles;
    }
  }
  return best;
}

// Threads that would pay only on near cores, or little on far ones, are put on trial.
void fft_choose_phases(const tenon_host *host, const fft_machine *machine, fft_schedule *schedule) {
  const double alone = make_phases(machine, (sharing){&FAR, 1, INFINITY}, schedule);
  sharing best = choose_sharing(host, machine, &FAR, schedule);
  if (best.threads == 1 && alone > 3 * FAR.start)
    best = choose_sharing(host, machine, &NEAR, schedule);
  best.costs = &FAR;
  if (make_phases(machine, best, schedule) > 0.65 * alone && best.threads > 1)
    start_trials(&schedule->trials, alone);
}
