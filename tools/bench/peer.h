// What each peer's module exports to bench.py. Timing loops run in C, so a call costs what it does
// for an embedder.
#ifndef TENON_BENCH_PEER_H
#define TENON_BENCH_PEER_H

#include "check/trial.h"

typedef struct bench_case {
  sweep_case spec;
  workbench *bench;
  trial trial;
  char *params;  // as JSON
} bench_case;

typedef struct peer peer;

TENON_EXPORT const char *peer_version(void);
// Packs weights and makes plans. A peer may have several ways to do a case, counted from 0. Returns
// nullptr where it has no such way.
TENON_EXPORT peer *peer_create(const bench_case *source, int32_t way, int32_t threads);
// Makes `runs` calls back to back and waits for them. With 0, its threads may go to sleep.
TENON_EXPORT void peer_run(peer *self, int64_t runs);
// Copies out the first result.
TENON_EXPORT void peer_fetch(peer *self, void *to);
TENON_EXPORT void peer_destroy(peer *self);

// The sizes of a matmul or fully_connected case.
typedef struct product_shape {
  int64_t batch, m, k, n;
  bool transpose_a, transpose_b, has_bias;
} product_shape;

// Returns false for any other case, and for one with a clamp or a residual.
static inline bool is_plain_product(const problem *drawn, product_shape *out) {
  const int64_t *a = drawn->inputs[0].tensor.type.shape;
  const int64_t *y = drawn->outputs[0].type.shape;
  if (drawn->op == tenon_op_find("matmul")) {
    const tenon_matmul_attrs *attrs = (const tenon_matmul_attrs *)&drawn->attrs;
    *out = (product_shape){
        y[0], y[1], a[attrs->transpose_a ? 1 : 2], y[2], attrs->transpose_a, attrs->transpose_b};
    return true;
  }
  if (drawn->op != tenon_op_find("fully_connected")) return false;
  const double *clamp = ((const tenon_fully_connected_attrs *)&drawn->attrs)->clamp;
  *out =
      (product_shape){1, y[0], a[1], y[1], .has_bias = !drawn->inputs[TENON_INPUT_BIAS].is_absent};
  return isinf(clamp[0]) && isinf(clamp[1]) && drawn->input_count <= TENON_INPUT_RESIDUAL;
}

#endif
