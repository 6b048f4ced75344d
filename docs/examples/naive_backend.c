// The smallest backend: f32 matmul with no transposes.
#include <tenon/backend.h>

static tenon_status matmul(const tenon_call *call) {
  const int64_t *shape = call->step->node->outputs[0]->type.shape;
  const int64_t m = shape[1];
  const int64_t n = shape[2];
  const int64_t k = call->step->node->inputs[0]->type.shape[2];
  const float *a = call->inputs[0].data;
  const float *b = call->inputs[1].data;
  float *y = call->outputs[0].data;
  for (int64_t row = 0; row < shape[0] * m; row++) {
    for (int64_t column = 0; column < n; column++) {
      float sum = 0;
      for (int64_t i = 0; i < k; i++) sum += a[row * k + i] * b[(row / m * k + i) * n + column];
      y[row * n + column] = sum;
    }
  }
  return TENON_OK;
}

const tenon_plugin *tenon_backend_v1(const tenon_host *host) {
  static const tenon_kernel kernels[] = {{sizeof(tenon_kernel), .name = "loops", .op = "matmul",
                                          .dtypes = TENON_DTYPE_BIT(TENON_F32), .run = matmul}};
  static const tenon_plugin plugin = {sizeof plugin, TENON_ABI_VERSION, "naive", kernels,
                                      TENON_COUNT(kernels)};
  return &plugin;
}
