// Running a transform's schedule.
#include <stdlib.h>

#include "fft.h"

typedef struct phase_run {
  const tenon_call *call;
  const fft_phase *phase;
} phase_run;

// `at` has a position for each of the phase's dimensions.
static void locate(const phase_run *run, const fft_job *job, const int64_t *at,
                   fft_memory *memory) {
  const tenon_call *call = run->call;
  const fft_table *table = &((const fft_schedule *)call->step->state)->table;
  const tenon_ref constants = {table->values};
  const tenon_ref *places[] = {call->inputs, call->outputs, &call->workspace, &constants};
  for (int32_t i = 0; i < (job->pass.has_factors ? FFT_SIDES : FFT_FACTORS); i++) {
    const fft_side *side = &job->pass.sides[i];
    int64_t offset = side->offset;
    for (int32_t dim = 0; dim < run->phase->dim_count; dim++)
      offset += at[dim] * side->strides[run->phase->dims[dim]];
    offset *= tenon_dtype_size(table->dtype);
    const tenon_ref *tensors = places[side->place];
    memory->parts[i][0] = (char *)tensors[0].data + offset;
    memory->parts[i][1] =
        (char *)tensors[side->form == FFT_PLANAR].data + offset + job->lines.ports[i].im_offset;
  }
}

// Each thread has one share of the chunks, and the same in every phase and run. So as much as can
// be of its data is in its own cache, which gains more than taking turns at smaller shares would.
static void run_share(void *argument, int64_t share, int32_t thread) {
  const phase_run *run = argument;
  const tenon_call *call = run->call;
  const fft_phase *phase = run->phase;
  const int64_t begin = phase->chunk_count * share / phase->threads;
  const int64_t end = phase->chunk_count * (share + 1) / phase->threads;
  const fft_schedule *schedule = call->step->state;
  const tenon_dtype dtype = schedule->table.dtype;
  fft_f32_function *transform =
      dtype == TENON_F32 ? kernels_of(call)->fft_f32 : kernels_of(call)->fft_f64;
  fft_memory memory = {.table = schedule->table.values,
                       .buffers = (char *)call->workspace.data + schedule->arrays_bytes +
                                  thread * schedule->buffers_bytes};
  int64_t at[FFT_DIMS] = {0};
  if (phase->jobs->pass.axes == 0) {
    locate(run, phase->jobs, at, &memory);
    fft_copy(&phase->jobs->pass, &memory, dtype, begin, end);
    return;
  }
  for (int64_t chunk = begin; chunk < end; chunk++) {
    for (int64_t dim = 0, rest = chunk; dim < phase->dim_count; rest /= phase->counts[dim++])
      at[dim] = rest % phase->counts[dim];
    const bool is_rest = at[0] == phase->counts[0] - 1 && phase->jobs->chunks[1].count > 0;
    at[0] *= phase->width;
    for (const fft_job *job = phase->jobs; job < phase->jobs + phase->job_count; job++) {
      locate(run, job, at, &memory);
      transform(&job->lines, &memory, &job->chunks[is_rest]);
    }
  }
}

static tenon_status run(const tenon_call *call) {
  const fft_schedule *schedule = call->step->state;
  for (const fft_phase *phase = schedule->phases; phase < schedule->phases + schedule->phase_count;
       phase++) {
    phase_run shared = {call, phase};
    if (phase->threads == 1) {
      run_share(&shared, 0, 0);
    } else {
      call->step->host->parallel_for(call->step->host, phase->threads, phase->threads, run_share,
                                     &shared);
    }
  }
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
