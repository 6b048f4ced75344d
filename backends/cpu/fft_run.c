// Running a transform's schedule.
#include <stdlib.h>

#include "fft.h"

// All that changes from run to run is in one cache line, which each thread must fetch.
typedef struct phase_run {
  _Alignas(64) const tenon_step *step;
  const fft_phase *phase;
  char *x[2], *y[2], *workspace;
} phase_run;

// `at` has a position for each of the free dimensions from the cut on.
static void locate(const phase_run *run, const fft_job *job, const int64_t *at,
                   fft_memory *memory) {
  const fft_table *table = &((const fft_schedule *)run->step->state)->table;
  const fft_dims *free_dims = &run->phase->free_dims;
  char *const constants = table->values;
  char *const *places[] = {run->x, run->y, &run->workspace, &constants};
  for (int32_t i = 0; i < (job->pass.has_factors ? FFT_SIDES : FFT_FACTORS); i++) {
    const fft_side *side = &job->pass.sides[i];
    int64_t offset = side->offset;
    for (int32_t dim = run->phase->cut; dim < free_dims->count; dim++)
      offset += at[dim] * side->strides[free_dims->dims[dim]];
    offset *= table->dtype == TENON_F32 ? 4 : 8;
    char *const *tensors = places[side->place];
    memory->parts[i][0] = tensors[0] + offset;
    memory->parts[i][1] =
        tensors[side->form == FFT_PLANAR] + offset + job->lines.ports[i].im_offset;
  }
}

// There are `across` chunks along the cut.
static void place_chunk(const fft_phase *phase, int64_t chunk, int64_t across, int64_t *at) {
  const fft_dims *free_dims = &phase->free_dims;
  at[phase->cut] = chunk % across * phase->width;
  for (int64_t dim = phase->cut + 1, rest = chunk / across; dim < free_dims->count;
       rest /= free_dims->lengths[dim++])
    at[dim] = rest % free_dims->lengths[dim];
}

// Each thread has one share of the chunks, and the same in every phase and run. So as much as can
// be of its data is in its own cache, which gains more than taking turns at smaller shares would.
static void run_share(void *argument, int64_t share, int32_t thread) {
  const phase_run *run = argument;
  const fft_phase *phase = run->phase;
  // The smallest transforms would feel each division.
  const bool is_whole = phase->chunk_count == 1;
  const int64_t begin = is_whole ? 0 : phase->chunk_count * share / phase->threads;
  const int64_t end = is_whole ? 1 : phase->chunk_count * (share + 1) / phase->threads;
  const fft_schedule *schedule = run->step->state;
  const vector_kernels *kernels = variant_of(run->step)->kernels;
  const bool is_wide = schedule->table.dtype == TENON_F64;
  fft_f32_function *transform = is_wide ? kernels->fft_f64 : kernels->fft_f32;
  fft_memory memory = {
      .table = schedule->table.values,
      .buffers = run->workspace + schedule->arrays_bytes + thread * schedule->buffers_bytes};
  int64_t at[FFT_DIMS] = {0};
  if (phase->jobs->pass.axes == 0) {
    locate(run, phase->jobs, at, &memory);
    fft_copy(phase->jobs, &memory, schedule->table.dtype,
             is_wide ? kernels->fft_piece_f64 : kernels->fft_piece_f32, begin, end);
    return;
  }
  const fft_dims *free_dims = &phase->free_dims;
  const int64_t length = free_dims->count > 0 ? free_dims->lengths[phase->cut] : 1;
  const int64_t across = is_whole ? 1 : tenon_ceil_div(length, phase->width);
  for (int64_t chunk = begin; chunk < end; chunk++) {
    if (chunk > 0) place_chunk(phase, chunk, across, at);
    const bool is_rest = at[phase->cut] + phase->width > length;
    for (const fft_job *job = phase->jobs; job < phase->jobs + phase->job_count; job++) {
      locate(run, job, at, &memory);
      transform(&job->lines, &memory, &job->chunks[is_rest]);
    }
  }
}

static void run_phases(void *argument, bool is_alone) {
  phase_run *run = argument;
  const tenon_host *host = run->step->host;
  const fft_schedule *schedule = run->step->state;
  for (run->phase = schedule->phases; run->phase < schedule->phases + schedule->phase_count;
       run->phase++) {
    const int32_t shares = run->phase->threads;
    if (shares > 1 && !is_alone) {
      host->parallel_for(host, shares, shares, run_share, run);
    } else {
      for (int32_t share = 0; share < shares; share++) run_share(run, share, 0);
    }
  }
}

static tenon_status run(const tenon_call *call) {
  fft_schedule *schedule = call->step->state;
  const tenon_fft_attrs *attrs = call->step->node->attrs;
  phase_run shared = {call->step,
                      NULL,
                      {call->inputs[0].data, call->inputs[attrs->in_planar].data},
                      {call->outputs[0].data, call->outputs[attrs->out_planar].data},
                      call->workspace.data};
  fft_run_faster_way(&schedule->trials, run_phases, &shared);
  return TENON_OK;
}

static void release(tenon_step *step) {
  fft_schedule *schedule = step->state;
  if (schedule == NULL) return;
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
