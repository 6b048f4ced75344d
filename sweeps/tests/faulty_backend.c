// f32 matmul, with a variant for each of some faults that the checker must find, and a few that are
// right in unusual ways.
#include <string.h>

#include "tenon/backend.h"

typedef enum fault {
  RIGHT,
  RIGHT_REVERSED,
  RIGHT_TRANSFORM,  // each error is the size of the largest element's
  DROPPED_TERM,
  DOUBLED_TERM,
  TF32_OPERANDS,
  UNWRITTEN_TAIL,
  HIDDEN_NAN,
  WRONG_TRANSFORM,
  FAILED_RUN,
} fault;

static float cut_to_tf32(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  bits = (bits + 0x1000) & ~UINT32_C(0x1fff);
  memcpy(&value, &bits, sizeof bits);
  return value;
}

static float dot(fault planted, const float *a, const float *b, int64_t k, int64_t n) {
  float sum = 0;
  for (int64_t step = 0; step < k; step++) {
    const int64_t i = planted == RIGHT_REVERSED ? k - 1 - step : step;
    const float term =
        planted == TF32_OPERANDS ? cut_to_tf32(a[i]) * cut_to_tf32(b[i * n]) : a[i] * b[i * n];
    if (planted != DROPPED_TERM || i != k / 2) sum += term;
    if (planted == DOUBLED_TERM && i == k - 1) sum += term;
  }
  return planted == HIDDEN_NAN && isnan(sum) ? 0 : sum;
}

static tenon_status run(const tenon_call *call) {
  const fault planted = *(const fault *)call->step->kernel->data;
  const tenon_tensor *result = call->step->node->outputs[0];
  const int64_t m = result->type.shape[1];
  const int64_t n = result->type.shape[2];
  const int64_t k = call->step->node->inputs[0]->type.shape[2];
  float *y = call->outputs[0].data;
  if (planted == FAILED_RUN)
    return call->step->host->fail(TENON_DEVICE_ERROR, "the device fell over");
  for (int64_t at = 0; at < result->elements - (planted == UNWRITTEN_TAIL); at++) {
    y[at] = dot(planted, (const float *)call->inputs[0].data + at / n * k,
                (const float *)call->inputs[1].data + at / n / m * k * n + at % n, k, n);
    if (planted == RIGHT_TRANSFORM) y[at] += (float)k * (at % 2 == 0 ? 0x1p-24F : -0x1p-24F);
  }
  if (planted == WRONG_TRANSFORM) y[0] = 0;
  return TENON_OK;
}

#define ROW(name, planted, how)                                                       \
  {                                                                                   \
    sizeof(tenon_kernel), name, "matmul", TENON_DTYPE_BIT(TENON_F32),                 \
        .numerics = TENON_NUMERICS_##how, .data = &(const fault){planted}, .run = run \
  }

static const tenon_kernel kernels[] = {
    ROW("right", RIGHT, DIRECT),
    ROW("right-reversed", RIGHT_REVERSED, DIRECT),
    ROW("right-transform", RIGHT_TRANSFORM, TRANSFORM),
    ROW("dropped-term", DROPPED_TERM, DIRECT),
    ROW("doubled-term", DOUBLED_TERM, DIRECT),
    ROW("tf32", TF32_OPERANDS, DIRECT),
    ROW("unwritten-tail", UNWRITTEN_TAIL, DIRECT),
    ROW("hidden-nan", HIDDEN_NAN, DIRECT),
    ROW("wrong-transform", WRONG_TRANSFORM, TRANSFORM),
    ROW("failed-run", FAILED_RUN, DIRECT),
};

const tenon_plugin *tenon_backend_v1(const tenon_host *host) {
  static const tenon_plugin plugin = {sizeof plugin, TENON_ABI_VERSION, "faulty", kernels,
                                      TENON_COUNT(kernels)};
  return &plugin;
}
