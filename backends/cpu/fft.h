// The schedule of a transform on the CPU.
#ifndef TENON_CPU_FFT_H
#define TENON_CPU_FFT_H

#include "cpu.h"
#include "trials.h"

// What the kernels of one instruction set and precision are like.
typedef struct fft_machine {
  int64_t real_bytes, vector_bytes;
  int64_t lanes;  // complex values in a vector
  const vector_kernels *kernels;
} fft_machine;

// The addresses of a run.
enum { FFT_X_RE, FFT_X_IM, FFT_Y_RE, FFT_Y_IM, FFT_ARRAYS, FFT_CONSTANTS, FFT_BASES };

// Where one part of a side of the first chunk starts.
typedef struct fft_origin {
  int64_t base, bytes;
} fft_origin;

typedef struct fft_job {
  fft_pass pass;
  fft_origin origins[FFT_SIDES][2];
  fft_f32_function *kernel;
  int32_t order[FFT_DIMS];  // the dimensions, the fastest first
  fft_lines lines;
  fft_chunk chunks[2];  // a whole one, and the last along the cut
  double cycles;
} fft_job;

// Dimensions of the passes, the fastest first. Those that continue the one before are merged into
// it.
typedef struct fft_dims {
  int32_t count;
  int32_t dims[FFT_DIMS];
  int64_t lengths[FFT_DIMS];
} fft_dims;

// Jobs whose lines fall into the same independent chunks, such as a few planes. A thread takes a
// chunk through all of them while it is in its cache.
typedef struct fft_phase {
  fft_job *jobs;
  int32_t job_count;
  int32_t threads;
  // A chunk has the first `own_count` dimensions of the jobs' order, the free ones before `cut`,
  // and `width` positions of that one. The chunks are numbered along it and the later ones.
  fft_dims free_dims;
  int32_t own_count, cut;
  int64_t width;
  int64_t chunk_count;  // for a copy, of its pieces
  int64_t ranges;       // of chunks; a multiple of the threads
} fft_phase;

typedef struct fft_schedule {
  thread_trials trials;
  fft_table table;
  fft_piece_f32_function *piece_kernel;
  int64_t arrays_bytes;  // of the workspace; each thread's buffers follow
  int64_t buffers_bytes;
  int32_t phase_count, job_count;
  bool is_one_chunk;  // in every phase, and no job is a copy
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

// Shares the jobs out into phases, on as many threads as pay.
void fft_choose_phases(const tenon_host *host, const fft_machine *machine, fft_schedule *schedule);

// Adds a dimension to the list, or merges it into the last if it goes on from that in every job.
void fft_add_dim(fft_dims *list, const fft_job *jobs, int32_t count, int32_t dim, int64_t length);

// Lists the lines of each job's chunks. Returns false if memory runs out.
bool fft_make_chunks(const fft_machine *machine, const fft_phase *phase);

// A pass that transforms nothing is done in pieces of its lines.
bool fft_copies_vectors(const fft_job *job);
int64_t fft_piece_count(const fft_job *job);
void fft_copy(const fft_job *job, const fft_memory *memory, tenon_dtype dtype,
              fft_piece_f32_function *on_vectors, int64_t begin, int64_t end);

#endif
