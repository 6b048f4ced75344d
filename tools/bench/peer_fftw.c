// FFTW with measured plans, or with PEER_MKL, MKL through its copy of FFTW's interface.
#include <fftw3.h>
#include <stdlib.h>
#include <string.h>

#include "check/view.h"
#include "peer.h"

#ifdef PEER_MKL
int MKL_Set_Num_Threads_Local(int threads);
void MKL_Get_Version_String(char *text, int size);
#endif

struct peer {
  const problem *drawn;
  bool is_wide;
  int32_t threads;
  char *memory[2];  // of x, and of y unless that is the same
  view sides[2];
  void *plan;
};

// Calls a function of FFTW in the peer's precision.
#define IN_PRECISION(self, name, ...) \
  ((self)->is_wide ? (void *)fftw_##name(__VA_ARGS__) : (void *)fftwf_##name(__VA_ARGS__))

const char *peer_version(void) {
#ifdef PEER_MKL
  static char text[200];
  MKL_Get_Version_String(text, sizeof text - 1);
  return text;
#else
  return fftw_version;
#endif
}

static void use_threads(const peer *self, bool plans) {
#ifdef PEER_MKL
  MKL_Set_Num_Threads_Local(self->threads);
#else
  if (plans && fftw_init_threads() && fftwf_init_threads()) {
    fftw_plan_with_nthreads(self->threads);
    fftwf_plan_with_nthreads(self->threads);
  }
#endif
}

// A real result's plan may destroy its input, as FFTW's do by default.
static void *make_plan(const peer *self, const tenon_fft_attrs *attrs) {
  const storage *stored = self->drawn->storage;
  const bool is_split = stored->in.is_planar || stored->out.is_planar;
  const int rank = attrs->lengths.count;
  fftw_iodim64 dims[4];
  for (int32_t axis = 0; axis < 4; axis++) {
    dims[axis] = (fftw_iodim64){tenon_max(stored->in.shape[axis], stored->out.shape[axis]),
                                stored->in.strides[axis] / (is_split ? 1 : stored->in.width),
                                stored->out.strides[axis] / (is_split ? 1 : stored->out.width)};
  }
  void *x[] = {self->sides[0].first, self->sides[0].imag};
  void *y[] = {self->sides[1].first, self->sides[1].imag};
  const bool swaps = attrs->kind == TENON_FFT_INVERSE;
#define PLAN(name, ...) \
  IN_PRECISION(self, plan_guru64_##name, rank, dims + 4 - rank, 1, dims, __VA_ARGS__, FFTW_MEASURE)
  if (attrs->kind == TENON_FFT_REAL_FORWARD)
    return is_split ? PLAN(split_dft_r2c, x[0], y[0], y[1]) : PLAN(dft_r2c, x[0], y[0]);
  if (attrs->kind == TENON_FFT_REAL_INVERSE)
    return is_split ? PLAN(split_dft_c2r, x[0], x[1], y[0]) : PLAN(dft_c2r, x[0], y[0]);
  return is_split ? PLAN(split_dft, x[swaps], x[!swaps], y[swaps], y[!swaps])
                  : PLAN(dft, x[0], y[0], swaps ? FFTW_BACKWARD : FFTW_FORWARD);
}

peer *peer_create(const bench_case *source, int32_t way, int32_t threads) {
  const problem *drawn = &source->trial.problem;
  const tenon_fft_attrs *attrs = (const tenon_fft_attrs *)&source->spec.attrs;
  if (way > 0 || drawn->storage == NULL || attrs->load_scale != 1 || attrs->store_bias != 0)
    return NULL;
  peer *self = calloc(1, sizeof *self);
  if (self == NULL) return NULL;
  const tenon_dtype dtype = source->spec.dtype;
  *self = (peer){drawn, dtype == TENON_F64, threads};
  const tenon_fft_layout *layouts[] = {&drawn->storage->in, &drawn->storage->out};
  // The two parts of planar data lie an odd number of cache lines apart.
  const int64_t bytes =
      tenon_round_up(tenon_max(layouts[0]->extent, layouts[1]->extent) * tenon_dtype_size(dtype),
                     128) +
      64;
  bool has_memory = true;
  for (int32_t side = 0; side < 2 && has_memory; side++) {
    if (side == 0 || !attrs->in_place) self->memory[side] = aligned_alloc(64, 2 * bytes);
    char *memory = self->memory[attrs->in_place ? 0 : side];
    has_memory = memory != NULL;
    if (has_memory) self->sides[side] = layout_view(layouts[side], dtype, memory, memory + bytes);
  }
  use_threads(self, true);
  self->plan = has_memory ? make_plan(self, attrs) : NULL;
  if (self->plan == NULL) {
    peer_destroy(self);
    return NULL;
  }
  view_write(&self->sides[0], drawn->inputs[0].tensor.data);
  return self;
}

void peer_run(peer *self, int64_t runs) {
  use_threads(self, false);
  for (int64_t i = 0; i < runs; i++)
    self->is_wide ? fftw_execute(self->plan) : fftwf_execute(self->plan);
}

// Runs may have changed the input, so it starts afresh.
void peer_fetch(peer *self, void *to) {
  view_write(&self->sides[0], self->drawn->inputs[0].tensor.data);
  peer_run(self, 1);
  const view *y = &self->sides[1];
  memmove(to, view_read(y, 0, y->values, to), y->values * y->size);
}

void peer_destroy(peer *self) {
  if (self->plan != NULL)
    self->is_wide ? fftw_destroy_plan(self->plan) : fftwf_destroy_plan(self->plan);
  free(self->memory[0]);
  free(self->memory[1]);
  free(self);
}
