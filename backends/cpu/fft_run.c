// Running a transform's schedule.
#include <stdlib.h>

#include "fft.h"

typedef struct phase_run {
  const tenon_call *call;
  const fft_phase *phase;
} phase_run;

static void locate(const tenon_call *call, const fft_job *job, int64_t size, fft_memory *memory) {
  for (int32_t i = 0; i < (job->pass.has_factors ? FFT_SIDES : FFT_FACTORS); i++) {
    const fft_side *side = &job->pass.sides[i];
    const tenon_ref table = {((const fft_schedule *)call->step->state)->table.values};
    const tenon_ref *places[] = {call->inputs, call->outputs, &call->workspace, &table};
    const tenon_ref *tensors = places[side->place];
    memory->parts[i][0] = (char *)tensors[0].data + side->offset * size;
    memory->parts[i][1] = (char *)tensors[side->form == FFT_PLANAR].data + side->offset * size +
                          job->lines.ports[i].im_offset;
  }
}

static void run_units(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const phase_run *run = argument;
  const tenon_call *call = run->call;
  const fft_phase *phase = run->phase;
  const fft_schedule *schedule = call->step->state;
  const tenon_dtype dtype = schedule->table.dtype;
  fft_f32_function *transform =
      dtype == TENON_F32 ? kernels_of(call)->fft_f32 : kernels_of(call)->fft_f64;
  fft_memory memory = {.table = schedule->table.values,
                       .buffers = (char *)call->workspace.data + schedule->arrays_bytes +
                                  thread * schedule->buffers_bytes};
  for (int64_t first = begin; first < end; first += phase->chunk) {
    const int64_t last = tenon_min(first + phase->chunk, end);
    for (const fft_job *job = phase->jobs; job < phase->jobs + phase->job_count; job++) {
      locate(call, job, tenon_dtype_size(dtype), &memory);
      if (job->pass.axes == 0) {
        fft_copy(&job->pass, &memory, dtype, first, last);
      } else {
        transform(&job->lines, &memory, first * job->unit_lines, last * job->unit_lines);
      }
    }
  }
}

static tenon_status run(const tenon_call *call) {
  const fft_schedule *schedule = call->step->state;
  for (const fft_phase *phase = schedule->phases; phase < schedule->phases + schedule->phase_count;
       phase++) {
    cpu_for_ranges(call->step->host, phase->units, phase->grain, phase->cycles, run_units,
                   &(phase_run){call, phase});
  }
  return TENON_OK;
}

static void release(tenon_step *step) {
  fft_schedule *schedule = step->state;
  if (schedule != NULL) free(schedule->table.values);
  free(schedule);
}

const tenon_kernel cpu_fft = {.op = "fft",
                              .dtypes = FFT_DTYPES,
                              .features = FFT_FEATURES,
                              .numerics = TENON_NUMERICS_TRANSFORM,
                              .prepare = fft_prepare,
                              .release = release,
                              .run = run};
