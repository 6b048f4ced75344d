// An FFT library as a peer: gives it memory in the case's layout.
#include <stdlib.h>
#include <string.h>

#include "fft_library.h"

struct peer {
  const problem *drawn;
  char *memory[2];  // of x, and of y unless that is the same
  transform planned;
};

peer *peer_create(const bench_case *source, int32_t way, int32_t threads) {
  const problem *drawn = &source->trial.problem;
  const storage *stored = drawn->storage;
  const tenon_fft_attrs *attrs = (const tenon_fft_attrs *)&source->spec.attrs;
  if (way > 0 || stored == nullptr || attrs->load_scale != 1 || attrs->store_bias != 0)
    return nullptr;
  peer *self = malloc(sizeof *self);
  if (self == nullptr) return nullptr;
  const tenon_dtype dtype = source->spec.dtype;
  // The two parts of planar data lie an odd number of cache lines apart.
  const int64_t bytes =
      tenon_round_up(tenon_max(stored->in.extent, stored->out.extent) * tenon_dtype_size(dtype),
                     128) +
      64;
  char *x = aligned_alloc(64, 2 * bytes);
  char *y = attrs->in_place ? x : aligned_alloc(64, 2 * bytes);
  *self = (peer){
      drawn, {x, attrs->in_place ? nullptr : y}, {attrs, stored, dtype == TENON_F64, threads}};
  if (x != nullptr && y != nullptr) {
    self->planned.x = layout_view(&stored->in, dtype, x, x + bytes);
    self->planned.y = layout_view(&stored->out, dtype, y, y + bytes);
    self->planned.plan = library_plan(&self->planned);
  }
  if (self->planned.plan == nullptr) {
    peer_destroy(self);
    return nullptr;
  }
  view_write(&self->planned.x, drawn->inputs[0].tensor.data);
  return self;
}

void peer_run(peer *self, int64_t runs) {
  library_run(&self->planned, runs);
}

// Runs may have changed the input, so it starts afresh.
void peer_fetch(peer *self, void *to) {
  view_write(&self->planned.x, self->drawn->inputs[0].tensor.data);
  peer_run(self, 1);
  const view *y = &self->planned.y;
  memmove(to, view_read(y, 0, y->values, to), y->values * y->size);
}

void peer_destroy(peer *self) {
  if (self->planned.plan != nullptr) library_free(&self->planned);
  free(self->memory[0]);
  free(self->memory[1]);
  free(self);
}
