// The schedule of a transform on the CPU.
#ifndef TENON_CPU_FFT_H
#define TENON_CPU_FFT_H

#include "cpu.h"

// What the kernels of one instruction set and precision are like.
typedef struct fft_machine {
  int64_t real_bytes, vector_bytes;
  int64_t lanes;  // complex values in a vector
} fft_machine;

typedef struct fft_job {
  fft_pass pass;
  fft_lines lines;      // unless the pass is a copy
  fft_chunk chunks[2];  // a whole one, and the last of a slab
  double cycles;
} fft_job;

// Jobs whose lines fall into the same independent chunks, such as a few planes. A thread takes a
// chunk through all of them while it is in its cache.
typedef struct fft_phase {
  fft_job *jobs;
  int32_t job_count;
  int32_t threads;
  // The chunks are numbered along these dimensions of the passes, the fastest first. A slab is
  // those along the first, of which each has `width` positions.
  int32_t dim_count;
  int32_t dims[FFT_DIMS];
  int64_t counts[FFT_DIMS];
  int64_t width;
  int64_t chunk_count;  // for a copy, of its elements
} fft_phase;

typedef struct fft_schedule {
  fft_table table;
  int64_t arrays_bytes;  // of the workspace; each thread's buffers follow
  int64_t buffers_bytes;
  int32_t phase_count, job_count;
  fft_phase *phases;
  fft_job jobs[];
} fft_schedule;

tenon_status fft_prepare(tenon_step *step);

static inline int64_t fft_elements(const fft_pass *pass) {
  int64_t elements = 1;
  for (int32_t dim = 0; dim < FFT_DIMS; dim++) elements *= pass->shape[dim];
  return elements;
}

fft_packing fft_packing_of(const fft_pass *pass);

// Sets a job's `lines` and `cycles`. `nearest` is the dimension along which runs of lines go.
void fft_choose_method(const fft_machine *machine, int32_t nearest, fft_table *table, fft_job *job);

// Shares the first few jobs out into chunks. `order` has the dimensions, the fastest first. Returns
// false if memory runs out.
bool fft_make_phase(const tenon_host *host, const fft_machine *machine,
                    const int32_t order[FFT_DIMS], fft_job *jobs, int32_t count,
                    fft_phase *out_phase);

// Does the elements from `begin` to before `end` of a pass that transforms nothing.
void fft_copy(const fft_pass *pass, const fft_memory *memory, tenon_dtype dtype, int64_t begin,
              int64_t end);

#endif
