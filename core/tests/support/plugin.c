// A plug-in that knows only version 1 of the ABI: fully_connected in f32, with no optional
// features. It logs each time that it packs weights.
#include <stdio.h>

#include "abi_v1.h"

#ifdef OTHER_SYMBOL
#define tenon_backend_v1 tenon_backend_v2
TENON_EXPORT const tenon_plugin *tenon_backend_v2(const tenon_host *host);
#endif

static void transpose(const void *argument, void *packed) {
  const tenon_step *step = argument;
  const tenon_tensor *w = step->node->inputs[TENON_INPUT_W];
  const int64_t k = w->type.shape[0];
  const int64_t n = w->type.shape[1];
  for (int64_t i = 0; i < k * n; i++)
    ((float *)packed)[i % n * k + i / n] = ((const float *)w->data)[i];
  step->host->log(step->host, TENON_LOG_INFO, "packed");
}

static tenon_status prepare(tenon_step *step) {
  const tenon_tensor *w = step->node->inputs[TENON_INPUT_W];
  char layout[32];
  (void)snprintf(layout, sizeof layout, "columns of %d", (int)w->type.shape[0]);
  return step->host->pack(step, TENON_INPUT_W, &(tenon_packing){layout, w->bytes, transpose, step});
}

static tenon_status multiply(const tenon_call *call) {
  const int64_t k = call->step->node->inputs[TENON_INPUT_W]->type.shape[0];
  const int64_t n = call->step->node->inputs[TENON_INPUT_W]->type.shape[1];
  const float *x = call->inputs[TENON_INPUT_X].data;
  const float *w = call->inputs[TENON_INPUT_W].data;
  float *y = call->outputs[0].data;
  for (int64_t at = 0; at < call->step->node->outputs[0]->elements; at++) {
    y[at] = 0;
    for (int64_t i = 0; i < k; i++) y[at] += x[at / n * k + i] * w[at % n * k + i];
  }
  return TENON_OK;
}

static const char *refuse_long_rows(const tenon_step *step) {
  return step->node->inputs[TENON_INPUT_W]->type.shape[0] > 8 ? "k is over 8" : nullptr;
}

static tenon_status clamp(const tenon_call *call) {
  const double *ends = ((const tenon_clamp_attrs *)call->step->node->attrs)->clamp;
  for (int64_t i = 0; i < call->step->node->outputs[0]->elements; i++) {
    const float x = ((const float *)call->inputs[0].data)[i];
    ((float *)call->outputs[0].data)[i] =
        x < ends[0] ? (float)ends[0] : (x > ends[1] ? (float)ends[1] : x);
  }
  return TENON_OK;
}

static const tenon_kernel kernels[] = {
    {sizeof(tenon_kernel), "short", "fully_connected", TENON_DTYPE_BIT(TENON_F32),
     .refuse = refuse_long_rows, .prepare = prepare, .run = multiply},
    {sizeof(tenon_kernel), "any", "fully_connected", TENON_DTYPE_BIT(TENON_F32), .prepare = prepare,
     .run = multiply},
    {sizeof(tenon_kernel), "any", "clamp", TENON_DTYPE_BIT(TENON_F32), .run = clamp},
};

const tenon_plugin *tenon_backend_v1(const tenon_host *host) {
#ifdef OTHER_VERSION
  enum { VERSION = TENON_ABI_VERSION + 1 };
#else
  enum { VERSION = TENON_ABI_VERSION };
#endif
  static const tenon_plugin plugin = {sizeof plugin, VERSION, "frozen", kernels,
                                      TENON_COUNT(kernels)};
  return &plugin;
}
