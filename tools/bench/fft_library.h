// What peer_fft.c needs of FFTW or MKL.
#ifndef TENON_BENCH_FFT_LIBRARY_H
#define TENON_BENCH_FFT_LIBRARY_H

#include "check/view.h"
#include "peer.h"

typedef struct transform {
  const tenon_fft_attrs *attrs;
  const storage *stored;
  bool is_wide;  // f64
  int32_t threads;
  view x, y;
  void *plan;
} transform;

// Returns nullptr where the library has no such transform. Planning may overwrite both sides, and a
// real_inverse may overwrite its input.
void *library_plan(const transform *planned);
void library_run(const transform *planned, int64_t runs);
void library_free(transform *planned);

#endif
