// The schedule of a transform on the CPU.
#ifndef TENON_CPU_FFT_H
#define TENON_CPU_FFT_H

#include "cpu.h"

typedef struct fft_job {
  fft_pass pass;
  fft_lines lines;  // unless the pass is a copy
  int64_t unit_lines;
} fft_job;

// Jobs whose lines fall into the same independent units, such as planes. Each thread takes a few
// units through all of the jobs while they are in its cache.
typedef struct fft_phase {
  const fft_job *jobs;
  int32_t job_count;
  int64_t units;
  int64_t chunk;  // the units that go through the jobs together
  int64_t grain;
  double cycles;
} fft_phase;

typedef struct fft_schedule {
  fft_table table;
  int64_t arrays_bytes;  // of the workspace; each thread's buffers follow
  int64_t buffers_bytes;
  fft_phase phases[FFT_MAX_PASSES];
  int32_t phase_count;
  fft_job jobs[];
} fft_schedule;

tenon_status fft_prepare(tenon_step *step);

// The dimension that a copy's lines run along.
int32_t fft_copy_axis(const fft_pass *pass);
void fft_copy(const fft_pass *pass, const fft_memory *memory, tenon_dtype dtype, int64_t begin,
              int64_t end);

#endif
