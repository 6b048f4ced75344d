// FFTW, with measured plans.
#include <fftw3.h>

#include "fft_library.h"

const char *peer_version(void) {
  static char text[32];
  (void)snprintf(text, sizeof text, "FFTW %s", fftw_version + sizeof "fftw");
  return text;
}

void *library_plan(const transform *planned) {
  if (!fftw_init_threads() || !fftwf_init_threads()) return nullptr;
  fftw_plan_with_nthreads(planned->threads);
  fftwf_plan_with_nthreads(planned->threads);
  const storage *stored = planned->stored;
  const tenon_fft_kind kind = planned->attrs->kind;
  const bool is_split = stored->in.is_planar || stored->out.is_planar;
  const int rank = planned->attrs->lengths.count;
  fftw_iodim64 dims[4];
  for (int32_t axis = 0; axis < 4; axis++) {
    dims[axis] = (fftw_iodim64){tenon_max(stored->in.shape[axis], stored->out.shape[axis]),
                                stored->in.strides[axis] / (is_split ? 1 : stored->in.width),
                                stored->out.strides[axis] / (is_split ? 1 : stored->out.width)};
  }
  void *x[] = {planned->x.first, planned->x.imag};
  void *y[] = {planned->y.first, planned->y.imag};
  const bool swaps = kind == TENON_FFT_INVERSE;
#define PLAN_WITH(function, ...) \
  (void *)function(rank, dims + 4 - rank, 1, dims, __VA_ARGS__, FFTW_MEASURE)
#define PLAN(name, ...)                                               \
  (planned->is_wide ? PLAN_WITH(fftw_plan_guru64_##name, __VA_ARGS__) \
                    : PLAN_WITH(fftwf_plan_guru64_##name, __VA_ARGS__))
  if (kind == TENON_FFT_REAL_FORWARD)
    return is_split ? PLAN(split_dft_r2c, x[0], y[0], y[1]) : PLAN(dft_r2c, x[0], y[0]);
  if (kind == TENON_FFT_REAL_INVERSE)
    return is_split ? PLAN(split_dft_c2r, x[0], x[1], y[0]) : PLAN(dft_c2r, x[0], y[0]);
  return is_split ? PLAN(split_dft, x[swaps], x[!swaps], y[swaps], y[!swaps])
                  : PLAN(dft, x[0], y[0], swaps ? FFTW_BACKWARD : FFTW_FORWARD);
}

void library_run(const transform *planned, int64_t runs) {
  for (int64_t i = 0; i < runs; i++)
    planned->is_wide ? fftw_execute(planned->plan) : fftwf_execute(planned->plan);
}

void library_free(transform *planned) {
  planned->is_wide ? fftw_destroy_plan(planned->plan) : fftwf_destroy_plan(planned->plan);
}
