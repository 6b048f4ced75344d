// Running a transform's schedule.
#include <stdlib.h>

#include "fft.h"

// All that changes from run to run is in one cache line, which each thread must fetch.
typedef struct phase_run {
  alignas(64) const fft_schedule *schedule;
  const fft_phase *phase;
  char *bases[FFT_BASES];
} phase_run;

static inline void find_first_chunk(const phase_run *run, const fft_job *job, fft_memory *memory) {
  for (int32_t i = 0; i < (job->pass.has_factors ? FFT_SIDES : FFT_FACTORS); i++) {
    for (int32_t part = 0; part < 2; part++)
      memory->parts[i][part] = run->bases[job->origins[i][part].base] + job->origins[i][part].bytes;
  }
}

// `at` has a position for each of the free dimensions from the cut on.
static void find_chunk(const phase_run *run, const fft_job *job, const int64_t *at,
                       fft_memory *memory) {
  const fft_dims *free_dims = &run->phase->free_dims;
  find_first_chunk(run, job, memory);
  for (int32_t i = 0; i < (job->pass.has_factors ? FFT_SIDES : FFT_FACTORS); i++) {
    int64_t offset = 0;
    for (int32_t dim = run->phase->cut; dim < free_dims->count; dim++)
      offset += at[dim] * job->pass.sides[i].strides[free_dims->dims[dim]];
    for (int32_t part = 0; part < 2; part++)
      memory->parts[i][part] += offset * (run->schedule->table.dtype == TENON_F32 ? 4 : 8);
  }
}

static inline fft_memory memory_of(const phase_run *run, int32_t thread) {
  const fft_schedule *schedule = run->schedule;
  return (fft_memory){.table = schedule->table.values,
                      .buffers = run->bases[FFT_ARRAYS] + schedule->arrays_bytes +
                                 thread * schedule->buffers_bytes};
}

// There are `across` chunks along the cut.
static void place_chunk(const fft_phase *phase, int64_t chunk, int64_t across, int64_t *at) {
  const fft_dims *free_dims = &phase->free_dims;
  at[phase->cut] = chunk % across * phase->width;
  for (int64_t dim = phase->cut + 1, rest = chunk / across; dim < free_dims->count;
       rest /= free_dims->lengths[dim++])
    at[dim] = rest % free_dims->lengths[dim];
}

// A thread has the same ranges of chunks in every phase and run, unless it falls behind. So as much
// as can be of its data is in its own cache.
static void run_range(void *argument, int64_t range, int32_t thread) {
  const phase_run *run = argument;
  const fft_phase *phase = run->phase;
  const int64_t begin = phase->chunk_count * range / phase->ranges;
  const int64_t end = phase->chunk_count * (range + 1) / phase->ranges;
  fft_memory memory = memory_of(run, thread);
  if (phase->jobs->pass.axes == 0) {
    find_first_chunk(run, phase->jobs, &memory);
    fft_copy(phase->jobs, &memory, run->schedule->table.dtype, run->schedule->piece_kernel, begin,
             end);
    return;
  }
  const fft_dims *free_dims = &phase->free_dims;
  const int64_t length = free_dims->count > 0 ? free_dims->lengths[phase->cut] : 1;
  const int64_t across = tenon_ceil_div(length, phase->width);
  int64_t at[FFT_DIMS] = {};
  for (int64_t chunk = begin; chunk < end; chunk++) {
    if (chunk > 0) place_chunk(phase, chunk, across, at);
    const bool is_rest = at[phase->cut] + phase->width > length;
    for (const fft_job *job = phase->jobs; job < phase->jobs + phase->job_count; job++) {
      find_chunk(run, job, at, &memory);
      job->kernel(&job->lines, &memory, &job->chunks[is_rest]);
    }
  }
}

typedef struct whole_run {
  phase_run *shared;
  const tenon_host *host;
} whole_run;

static void run_phases(void *argument, bool is_alone) {
  const whole_run *whole = argument;
  phase_run *run = whole->shared;
  const fft_schedule *schedule = run->schedule;
  for (run->phase = schedule->phases; run->phase < schedule->phases + schedule->phase_count;
       run->phase++) {
    const fft_phase *phase = run->phase;
    if (phase->threads > 1 && !is_alone) {
      whole->host->parallel_for(whole->host, phase->ranges, phase->threads, run_range, run);
    } else {
      for (int64_t range = 0; range < phase->ranges; range++) run_range(run, range, 0);
    }
  }
}

static tenon_status run(const tenon_call *call) {
  fft_schedule *schedule = call->step->state;
  const tenon_fft_attrs *attrs = call->step->node->attrs;
  phase_run shared = {
      schedule,
      nullptr,
      {call->inputs[0].data, call->inputs[attrs->in_planar].data, call->outputs[0].data,
       call->outputs[attrs->out_planar].data, call->workspace.data, schedule->table.values}};
  if (!schedule->is_one_chunk) {
    run_faster_way(&schedule->trials, run_phases, &(whole_run){&shared, call->step->host});
    return TENON_OK;
  }
  // The smallest transforms would feel each call and division on the way.
  fft_memory memory = memory_of(&shared, 0);
  for (const fft_job *job = schedule->jobs; job < schedule->jobs + schedule->job_count; job++) {
    find_first_chunk(&shared, job, &memory);
    job->kernel(&job->lines, &memory, job->chunks);
  }
  return TENON_OK;
}

static void release(tenon_step *step) {
  fft_schedule *schedule = step->state;
  if (schedule == nullptr) return;
  for (const fft_job *job = schedule->jobs; job < schedule->jobs + schedule->job_count; job++) {
    free(job->chunks[0].lines[0]);
    free(job->chunks[1].lines[0]);
  }
  free(schedule->table.values);
  free(schedule);
}

const tenon_kernel cpu_fft = {.op = "fft",
                              .dtypes = FFT_DTYPES,
                              .features = FFT_FEATURES,
                              .numerics = TENON_NUMERICS_TRANSFORM,
                              .prepare = fft_prepare,
                              .release = release,
                              .run = run};
