// The smallest backend: f32 matmul on the host's threads. Copy this folder to start your own.
#include <tenon/backend.h>

// One row of y [batch,m,n], counted over all the batch.
static void multiply_row(void *argument, int64_t index, int32_t thread) {
  (void)thread;
  const tenon_call *call = argument;
  const tenon_node *node = call->step->node;
  const tenon_matmul_attrs *attrs = node->attrs;
  const int64_t m = node->outputs[0]->type.shape[1];
  const int64_t n = node->outputs[0]->type.shape[2];
  const int64_t k = node->inputs[0]->type.shape[attrs->transpose_a ? 1 : 2];
  const int64_t item = index / m;
  const int64_t i = index % m;

  // With k = 0 the inputs are empty, and may be nullptr.
  const float *a = call->inputs[0].data;
  const float *b = call->inputs[1].data;
  float *y = call->outputs[0].data;
  for (int64_t j = 0; j < n; j++) {
    float sum = 0;
    for (int64_t p = 0; p < k; p++) {
      sum += a[item * m * k + (attrs->transpose_a ? p * m + i : i * k + p)] *
             b[item * k * n + (attrs->transpose_b ? j * k + p : p * n + j)];
    }
    y[index * n + j] = sum;
  }
}

static tenon_status run_matmul(const tenon_call *call) {
  const tenon_host *host = call->step->host;
  const int64_t *shape = call->step->node->outputs[0]->type.shape;
  tenon_call shared = *call;
  host->parallel_for(host, shape[0] * shape[1], host->thread_count, multiply_row, &shared);
  return TENON_OK;
}

// The core offers a row only the nodes that have its operator and dtype, and no feature but its
// own.
static const tenon_kernel kernels[] = {{.struct_size = sizeof(tenon_kernel),
                                        .name = "loops",
                                        .op = "matmul",
                                        .dtypes = TENON_DTYPE_BIT(TENON_F32),
                                        .features = TENON_FEATURE_TRANSPOSE,
                                        .run = run_matmul}};

const tenon_plugin *tenon_backend_v1(const tenon_host *host) {
  (void)host;
  static const tenon_plugin plugin = {.struct_size = sizeof plugin,
                                      .abi_version = TENON_ABI_VERSION,
                                      .name = "template",
                                      .kernels = kernels,
                                      .kernel_count = TENON_COUNT(kernels)};
  return &plugin;
}
