// FBGEMM, the copy in libtorch: sparse_lengths_sum in f32, on plain and fused tables. As in
// PyTorch, the bags' starts are given, and threads get equal numbers of bags.
#include <stdlib.h>
#include <string.h>

#include "fbgemm_kernel.h"
#include "peer.h"

struct peer {
  const problem *drawn;
  int32_t threads;
  fbgemm_kernel *kernel;
  int64_t *starts;
  float *y;
};

const char *peer_version(void) {
  return "PyTorch's FBGEMM";
}

peer *peer_create(const bench_case *source, int32_t way, int32_t threads) {
  const problem *drawn = &source->trial.problem;
  if (way > 0 || drawn->op != tenon_op_find("sparse_lengths_sum") ||
      source->spec.dtype != TENON_F32)
    return nullptr;
  const tenon_table_format format = ((const tenon_sparse_lengths_sum_attrs *)&drawn->attrs)->format;
  peer *self = format != TENON_TABLE_ROWWISE ? malloc(sizeof *self) : nullptr;
  if (self == nullptr) return nullptr;
  const tenon_tensor *table = &drawn->inputs[TENON_SPARSE_TABLE].tensor;
  const tenon_tensor *y = &drawn->outputs[0];
  *self = (peer){drawn, threads,
                 fbgemm_create(table->data, table->type.shape[0], y->type.shape[1],
                               format == TENON_TABLE_FUSED),
                 calloc(y->type.shape[0] + 1, sizeof(int64_t)),
                 aligned_alloc(64, tenon_round_up(y->bytes, 64))};
  if (self->starts == nullptr || self->y == nullptr) {
    peer_destroy(self);
    return nullptr;
  }
  const int32_t *lengths = drawn->inputs[TENON_SPARSE_LENGTHS].tensor.data;
  for (int64_t bag = 0; bag < y->type.shape[0]; bag++)
    self->starts[bag + 1] = self->starts[bag] + lengths[bag];
  return self;
}

static void sum_share(const peer *self, int32_t thread) {
  const problem_input *inputs = self->drawn->inputs;
  const int64_t *y = self->drawn->outputs[0].type.shape;
  const int64_t first = y[0] * thread / self->threads;
  const int64_t start = self->starts[first];
  fbgemm_sum(self->kernel, y[0] * (thread + 1) / self->threads - first, self->starts + first,
             (const int64_t *)inputs[TENON_SPARSE_INDICES].tensor.data + start,
             (const float *)inputs[TENON_SPARSE_WEIGHTS].tensor.data + start,
             self->y + first * y[1]);
}

void peer_run(peer *self, int64_t runs) {
  for (int64_t i = 0; i < runs; i++) {
    if (self->threads == 1) {
      sum_share(self, 0);
      continue;
    }
#pragma omp parallel for num_threads(self->threads) schedule(static)
    for (int32_t thread = 0; thread < self->threads; thread++) sum_share(self, thread);
  }
}

void peer_fetch(peer *self, void *to) {
  memcpy(to, self->y, self->drawn->outputs[0].bytes);
}

void peer_destroy(peer *self) {
  fbgemm_destroy(self->kernel);
  free(self->starts);
  free(self->y);
  free(self);
}
