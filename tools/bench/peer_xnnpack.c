// XNNPACK, the copy in libtorch: conv2d and fully_connected in f32 and qc8.
#include <stdlib.h>
#include <string.h>
#include <xnnpack.h>

#include "peer.h"

struct peer {
  const problem *drawn;
  bool is_quantized;
  pthreadpool_t pool;  // nullptr for one thread
  xnn_operator_t op;
  void *x, *y, *workspace;
};

const char *peer_version(void) {
  return "PyTorch's XNNPACK";
}

// Its kernels read a little past their inputs.
static void *padded(size_t bytes) {
  return aligned_alloc(64, tenon_round_up((int64_t)bytes + XNN_EXTRA_BYTES, 64));
}

// Arguments that the operators of both types share.
#define BIAS(drawn)                                      \
  ((drawn)->inputs[TENON_INPUT_BIAS].is_absent ? nullptr \
                                               : (drawn)->inputs[TENON_INPUT_BIAS].tensor.data)
#define REAL_OPERANDS(drawn) (drawn)->inputs[1].tensor.data, BIAS(drawn), -INFINITY, INFINITY
#define QUANTIZED_OPERANDS(drawn)                                                                 \
  (int8_t)(drawn)->inputs[0].tensor.type.quantization.zero_point,                                 \
      (drawn)->inputs[0].tensor.type.quantization.scale,                                          \
      (drawn)->inputs[1].tensor.type.quantization.channel_scales, (drawn)->inputs[1].tensor.data, \
      BIAS(drawn), (int8_t)(drawn)->outputs[0].type.quantization.zero_point,                      \
      (drawn)->outputs[0].type.quantization.scale, INT8_MIN, INT8_MAX
// Calls the function for the peer's type, and says whether it succeeded.
#define IN_TYPE(self, name, ...)                                                      \
  (((self)->is_quantized ? name##_qs8_qc8w(__VA_ARGS__) : name##_f32(__VA_ARGS__)) == \
   xnn_status_success)

static bool plan_conv2d(peer *self) {
  const problem *drawn = self->drawn;
  const tenon_conv2d_attrs *a = (const tenon_conv2d_attrs *)&drawn->attrs;
  const int64_t *x = drawn->inputs[0].tensor.type.shape;
  const int64_t *w = drawn->inputs[1].tensor.type.shape;
#define PAIR(first, second) (uint32_t)(first), (uint32_t)(second)
#define GEOMETRY                                                                                   \
  PAIR(a->pad[0], a->pad[3]), PAIR(a->pad[2], a->pad[1]), PAIR(w[1], w[2]),                        \
      PAIR(a->stride[0], a->stride[1]), PAIR(a->dilation[0], a->dilation[1]), (uint32_t)a->groups, \
      w[3], w[0] / a->groups, x[3], w[0]
  const enum xnn_status made =
      self->is_quantized ? xnn_create_convolution2d_nhwc_qs8_qc8w(
                               GEOMETRY, QUANTIZED_OPERANDS(drawn), 0, nullptr, nullptr, &self->op)
                         : xnn_create_convolution2d_nhwc_f32(GEOMETRY, REAL_OPERANDS(drawn), 0,
                                                             nullptr, nullptr, &self->op);
  size_t bytes = 0;
  size_t alignment = 0;
  if (made != xnn_status_success ||
      !IN_TYPE(self, xnn_reshape_convolution2d_nhwc, self->op, x[0], x[1], x[2], &bytes, &alignment,
               nullptr, nullptr, self->pool))
    return false;
  self->workspace = padded(bytes);
  return self->workspace != nullptr &&
         IN_TYPE(self, xnn_setup_convolution2d_nhwc, self->op, self->workspace, self->x, self->y);
}

static bool plan_fully_connected(peer *self, product_shape s) {
  const problem *drawn = self->drawn;
  const uint32_t flags = XNN_FLAG_TRANSPOSE_WEIGHTS;
  const enum xnn_status made =
      self->is_quantized
          ? xnn_create_fully_connected_nc_qs8_qc8w(s.k, s.n, s.k, s.n, QUANTIZED_OPERANDS(drawn),
                                                   flags, nullptr, nullptr, &self->op)
          : xnn_create_fully_connected_nc_f32(s.k, s.n, s.k, s.n, REAL_OPERANDS(drawn), flags,
                                              nullptr, nullptr, &self->op);
  return made == xnn_status_success &&
         IN_TYPE(self, xnn_reshape_fully_connected_nc, self->op, s.m, self->pool) &&
         IN_TYPE(self, xnn_setup_fully_connected_nc, self->op, self->x, self->y);
}

peer *peer_create(const bench_case *source, int32_t way, int32_t threads) {
  const problem *drawn = &source->trial.problem;
  const tenon_dtype dtype = source->spec.dtype;
  const bool is_conv = drawn->op == tenon_op_find("conv2d");
  product_shape shape = {};
  if (way > 0 || (dtype != TENON_F32 && dtype != TENON_QC8) ||
      !(is_conv || (is_plain_product(drawn, &shape) && drawn->inputs[1].is_constant)) ||
      xnn_initialize(nullptr) != xnn_status_success)
    return nullptr;
  peer *self = malloc(sizeof *self);
  if (self == nullptr) return nullptr;
  const tenon_tensor *x = &drawn->inputs[0].tensor;
  *self = (peer){drawn, dtype == TENON_QC8, threads > 1 ? pthreadpool_create(threads) : nullptr,
                 .x = padded(x->bytes), .y = padded(drawn->outputs[0].bytes)};
  if (self->x == nullptr || self->y == nullptr ||
      !(is_conv ? plan_conv2d(self) : plan_fully_connected(self, shape))) {
    peer_destroy(self);
    return nullptr;
  }
  memcpy(self->x, x->data, x->bytes);
  return self;
}

static void do_nothing(void *context, size_t index) {
}

// Left alone, the threads would spin for tens of milliseconds.
void peer_run(peer *self, int64_t runs) {
  for (int64_t i = 0; i < runs; i++) xnn_run_operator(self->op, self->pool);
  if (runs == 0)
    pthreadpool_parallelize_1d(self->pool, do_nothing, nullptr, 2, PTHREADPOOL_FLAG_YIELD_WORKERS);
}

void peer_fetch(peer *self, void *to) {
  memcpy(to, self->y, self->drawn->outputs[0].bytes);
}

void peer_destroy(peer *self) {
  if (self->op != nullptr) xnn_delete_operator(self->op);
  pthreadpool_destroy(self->pool);
  free(self->x);
  free(self->y);
  free(self->workspace);
  free(self);
}
