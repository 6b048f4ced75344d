// VkFFT on the first OpenCL GPU. Whatever the case's layout, it gets its own best one: packed,
// interleaved and in place.
#include <vkFFT.h>

#include "check/view.h"
#include "gpu_queue.h"
#include "peer.h"

struct peer {
  const problem *drawn;
  uint64_t bytes;
  char *copy;  // of the buffer
  view x, y;   // in that
  cl_mem buffer;
  int direction;
  VkFFTApplication plan;
};

const char *peer_version(void) {
  static char text[32];
  const int version = VkFFTGetVersion();
  (void)snprintf(text, sizeof text, "VkFFT %d.%d.%d", version / 10000, version / 100 % 100,
                 version % 100);
  return text;
}

static void upload(peer *self) {
  view_write(&self->x, self->drawn->inputs[0].tensor.data);
  clEnqueueWriteBuffer(queue, self->buffer, CL_TRUE, 0, self->bytes, self->copy, 0, nullptr,
                       nullptr);
}

static bool make_plan(peer *self, const tenon_fft_attrs *attrs, tenon_dtype dtype) {
  const bool is_inverse = attrs->kind == TENON_FFT_INVERSE || attrs->kind == TENON_FFT_REAL_INVERSE;
  VkFFTConfiguration wanted = {
      .FFTdim = attrs->lengths.count,
      .device = &device,
      .context = &context,
      .buffer = &self->buffer,
      .bufferSize = &self->bytes,
      .numberBatches = attrs->batch,
      .doublePrecision = dtype == TENON_F64,
      .performR2C = attrs->kind == TENON_FFT_REAL_FORWARD || attrs->kind == TENON_FFT_REAL_INVERSE,
      .makeForwardPlanOnly = !is_inverse,
      .makeInversePlanOnly = is_inverse};
  for (int32_t i = 0; i < attrs->lengths.count; i++)
    wanted.size[i] = attrs->lengths.values[attrs->lengths.count - 1 - i];
  self->direction = is_inverse ? 1 : -1;
  return initializeVkFFT(&self->plan, wanted) == VKFFT_SUCCESS;
}

peer *peer_create(const bench_case *source, int32_t way, int32_t threads) {
  const tenon_fft_attrs *given = (const tenon_fft_attrs *)&source->spec.attrs;
  if (way > 0 || given->load_scale != 1 || given->store_bias != 0 || !open_gpu()) return nullptr;
  peer *self = calloc(1, sizeof *self);
  if (self == nullptr) return nullptr;
  const tenon_dtype dtype = source->spec.dtype;
  const tenon_fft_attrs attrs = {given->lengths, given->kind, given->batch, .in_place = true};
  const tenon_fft_layout in = tenon_fft_side(&attrs, false);
  const tenon_fft_layout out = tenon_fft_side(&attrs, true);
  self->drawn = &source->trial.problem;
  self->bytes = tenon_max(in.extent, out.extent) * tenon_dtype_size(dtype);
  self->copy = calloc(self->bytes, 1);
  self->x = layout_view(&in, dtype, self->copy, nullptr);
  self->y = layout_view(&out, dtype, self->copy, nullptr);
  self->buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, self->bytes, nullptr, nullptr);
  if (self->copy == nullptr || !make_plan(self, &attrs, dtype)) {
    peer_destroy(self);
    return nullptr;
  }
  upload(self);
  return self;
}

void peer_run(peer *self, int64_t runs) {
  for (int64_t i = 0; i < runs; i++)
    VkFFTAppend(&self->plan, self->direction, &(VkFFTLaunchParams){.commandQueue = &queue});
  clFinish(queue);
}

// Runs have changed the input, so it starts afresh.
void peer_fetch(peer *self, void *to) {
  upload(self);
  peer_run(self, 1);
  clEnqueueReadBuffer(queue, self->buffer, CL_TRUE, 0, self->bytes, self->copy, 0, nullptr,
                      nullptr);
  memmove(to, view_read(&self->y, 0, self->y.values, to), self->y.values * self->y.size);
}

void peer_destroy(peer *self) {
  deleteVkFFT(&self->plan);
  clReleaseMemObject(self->buffer);
  free(self->copy);
  free(self);
}
