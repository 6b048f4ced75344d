// OpenBLAS: f32 products through cblas_sgemm, with the bias copied into the result first.
#include <cblas.h>
#include <stdlib.h>
#include <string.h>

#include "peer.h"

struct peer {
  const problem *drawn;
  product_shape shape;
  int32_t threads;
  float *y;
};

const char *peer_version(void) {
  static char text[32];
  (void)snprintf(text, sizeof text, "%.*s", (int)strlen(OPENBLAS_VERSION) - 2,
                 &OPENBLAS_VERSION[1]);
  return text;
}

peer *peer_create(const bench_case *source, int32_t way, int32_t threads) {
  peer made = {.drawn = &source->trial.problem, .threads = threads};
  if (way > 0 || source->spec.dtype != TENON_F32 || !is_plain_product(made.drawn, &made.shape))
    return nullptr;
  made.y = aligned_alloc(64, tenon_round_up(made.drawn->outputs[0].bytes, 64));
  peer *self = made.y != nullptr ? malloc(sizeof *self) : nullptr;
  if (self == nullptr) {
    free(made.y);
    return nullptr;
  }
  *self = made;
  return self;
}

void peer_run(peer *self, int64_t runs) {
  const product_shape s = self->shape;
  const problem_input *inputs = self->drawn->inputs;
  openblas_set_num_threads(self->threads);
  for (int64_t run = 0; run < runs; run++) {
    for (int64_t i = 0; i < s.batch; i++) {
      float *y = self->y + i * s.m * s.n;
      for (int64_t row = 0; s.has_bias && row < s.m; row++) {
        memcpy(y + row * s.n, inputs[TENON_INPUT_BIAS].tensor.data, s.n * sizeof(float));
      }
      cblas_sgemm(CblasRowMajor, s.transpose_a ? CblasTrans : CblasNoTrans,
                  s.transpose_b ? CblasTrans : CblasNoTrans, (blasint)s.m, (blasint)s.n,
                  (blasint)s.k, 1, (const float *)inputs[0].tensor.data + i * s.m * s.k,
                  (blasint)(s.transpose_a ? s.m : s.k),
                  (const float *)inputs[1].tensor.data + i * s.k * s.n,
                  (blasint)(s.transpose_b ? s.k : s.n), s.has_bias, y, (blasint)s.n);
    }
  }
}

void peer_fetch(peer *self, void *to) {
  memcpy(to, self->y, self->drawn->outputs[0].bytes);
}

void peer_destroy(peer *self) {
  free(self->y);
  free(self);
}
