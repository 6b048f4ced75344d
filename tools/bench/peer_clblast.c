// CLBlast: f32 products on the first OpenCL GPU, with its temporary buffer made beforehand. It has
// no bias, so it adds to a result that starts as that.
#include <clblast_c.h>
#include <stdlib.h>
#include <string.h>

#include "gpu_queue.h"
#include "peer.h"

// Multiply-adds a second on that GPU, counted as two operations each, with no memory traffic.
TENON_EXPORT double limit_gpu_operations(void);
// Bytes a second that it reads, in many passes over a buffer of `bytes`.
TENON_EXPORT double limit_gpu_bandwidth(int64_t bytes);
// Launches an empty kernel `runs` times on that GPU, and waits.
TENON_EXPORT void run_empty_kernel(int64_t runs);

struct peer {
  const problem *drawn;
  product_shape shape;
  cl_mem a, b, y, temporary;
};

const char *peer_version(void) {
  return "CLBlast, with its stock tuning";
}

static cl_mem upload(const tenon_tensor *tensor) {
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, tensor->bytes, nullptr, nullptr);
  clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, tensor->bytes, tensor->data, 0, nullptr, nullptr);
  return buffer;
}

static CLBlastTranspose transposed(bool yes) {
  return yes ? CLBlastTransposeYes : CLBlastTransposeNo;
}

peer *peer_create(const bench_case *source, int32_t way, int32_t threads) {
  const problem *drawn = &source->trial.problem;
  product_shape s;
  if (way > 0 || source->spec.dtype != TENON_F32 || !is_plain_product(drawn, &s) || !open_gpu())
    return nullptr;
  peer *self = malloc(sizeof *self);
  if (self == nullptr) return nullptr;
  size_t bytes = 0;
  CLBlastSGemmTempBufferSize(CLBlastLayoutRowMajor, transposed(s.transpose_a),
                             transposed(s.transpose_b), s.m, s.n, s.k, 0, s.transpose_a ? s.m : s.k,
                             0, s.transpose_b ? s.k : s.n, 0, s.n, &queue, &bytes);
  *self =
      (peer){drawn,
             s,
             upload(&drawn->inputs[0].tensor),
             upload(&drawn->inputs[1].tensor),
             clCreateBuffer(context, CL_MEM_READ_WRITE, drawn->outputs[0].bytes, nullptr, nullptr),
             clCreateBuffer(context, CL_MEM_READ_WRITE, bytes + 1, nullptr, nullptr)};
  clEnqueueFillBuffer(queue, self->y, &(float){}, sizeof(float), 0, drawn->outputs[0].bytes, 0,
                      nullptr, nullptr);
  return self;
}

void peer_run(peer *self, int64_t runs) {
  const product_shape s = self->shape;
  const size_t lda = s.transpose_a ? s.m : s.k;
  const size_t ldb = s.transpose_b ? s.k : s.n;
  for (int64_t run = 0; run < runs; run++) {
    if (s.batch == 1) {
      CLBlastSgemmWithTempBuffer(CLBlastLayoutRowMajor, transposed(s.transpose_a),
                                 transposed(s.transpose_b), s.m, s.n, s.k, 1, self->a, 0, lda,
                                 self->b, 0, ldb, s.has_bias, self->y, 0, s.n, &queue, nullptr,
                                 self->temporary);
    } else {
      CLBlastSgemmStridedBatched(CLBlastLayoutRowMajor, transposed(s.transpose_a),
                                 transposed(s.transpose_b), s.m, s.n, s.k, 1, self->a, 0, lda,
                                 s.m * s.k, self->b, 0, ldb, s.k * s.n, 0, self->y, 0, s.n,
                                 s.m * s.n, s.batch, &queue, nullptr);
    }
  }
  clFinish(queue);
}

void peer_fetch(peer *self, void *to) {
  if (self->shape.has_bias) {
    const tenon_tensor *bias = &self->drawn->inputs[TENON_INPUT_BIAS].tensor;
    for (int64_t row = 0; row < self->shape.m; row++)
      memcpy((char *)to + row * bias->bytes, bias->data, bias->bytes);
    clEnqueueWriteBuffer(queue, self->y, CL_TRUE, 0, self->drawn->outputs[0].bytes, to, 0, nullptr,
                         nullptr);
    peer_run(self, 1);
  }
  clEnqueueReadBuffer(queue, self->y, CL_TRUE, 0, self->drawn->outputs[0].bytes, to, 0, nullptr,
                      nullptr);
}

void peer_destroy(peer *self) {
  const cl_mem buffers[] = {self->a, self->b, self->y, self->temporary};
  for (int32_t i = 0; i < TENON_COUNT(buffers); i++) clReleaseMemObject(buffers[i]);
  free(self);
}

static cl_kernel build_kernel(const char *text, const char *name) {
  cl_program program = clCreateProgramWithSource(context, 1, &text, nullptr, nullptr);
  clBuildProgram(program, 0, nullptr, "", nullptr, nullptr);
  cl_kernel kernel = clCreateKernel(program, name, nullptr);
  clReleaseProgram(program);
  return kernel;
}

void run_empty_kernel(int64_t runs) {
  static cl_kernel kernel;
  if (!open_gpu()) return;
  if (kernel == nullptr) kernel = build_kernel("kernel void empty(void) {}", "empty");
  const size_t items = 32;
  for (int64_t i = 0; i < runs; i++)
    clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &items, &items, 0, nullptr, nullptr);
  clFinish(queue);
}

// Takes the kernel, whose first argument becomes a buffer of `bytes`, and gives its best time.
static double time_kernel(cl_kernel kernel, int64_t bytes, size_t items) {
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, nullptr, nullptr);
  clEnqueueFillBuffer(queue, buffer, &(float){1}, sizeof(float), 0, bytes, 0, nullptr, nullptr);
  clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer);
  double best = INFINITY;
  for (int32_t i = 0; i < 5; i++) {
    const double start = seconds_now();
    if (clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &items, nullptr, 0, nullptr, nullptr) !=
        CL_SUCCESS)
      break;
    clFinish(queue);
    best = fmin(best, seconds_now() - start);
  }
  clReleaseMemObject(buffer);
  clReleaseKernel(kernel);
  return best;
}

double limit_gpu_operations(void) {
  if (!open_gpu()) return NAN;
  cl_kernel kernel = build_kernel(
      "kernel void busy(global float *out, float a) {\n"
      "  float8 sums = (float8)(0, 1, 2, 3, 4, 5, 6, 7) + get_global_id(0);\n"
      "  _Pragma(\"unroll 64\") for (int i = 0; i < 4096; i++) sums = fma(sums, a, a);\n"
      "  if (dot(sums.lo, sums.hi) == -1) *out = 1;\n"
      "}\n",
      "busy");
  clSetKernelArg(kernel, 1, sizeof(float), &(float){0.5F});
  const size_t items = 1 << 22;
  return (double)items * 4096 * 16 / time_kernel(kernel, sizeof(float), items);
}

double limit_gpu_bandwidth(int64_t bytes) {
  if (!open_gpu()) return NAN;
  cl_kernel kernel = build_kernel(
      "kernel void scan(global float4 *data, uint quarter) {\n"
      "  global float4 *first = data + (uint)get_global_id(0) % quarter;\n"
      "  const float4 sum = first[0] + first[quarter] + first[2 * quarter] + first[3 * quarter];\n"
      "  if (dot(sum, (float4)1) == -1) *data = 0;\n"
      "}\n",
      "scan");
  const int64_t quarter = tenon_round_up(bytes / 64 + 1, 256);
  clSetKernelArg(kernel, 1, sizeof(cl_uint), &(cl_uint){(cl_uint)quarter});
  const size_t items = 1 << 27;
  return (double)items * 64 / time_kernel(kernel, 64 * quarter, items);
}
