// The first OpenCL GPU, for the peers that run on it.
#ifndef TENON_BENCH_GPU_QUEUE_H
#define TENON_BENCH_GPU_QUEUE_H

#include <CL/cl.h>

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

static inline bool open_gpu(void) {
  cl_platform_id platforms[16];
  cl_uint count = 0;
  clGetPlatformIDs(16, platforms, &count);
  for (cl_uint i = 0; queue == nullptr && i < count && i < 16; i++) {
    if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_GPU, 1, &device, nullptr) != CL_SUCCESS)
      continue;
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    queue = clCreateCommandQueue(context, device, 0, nullptr);
  }
  return queue != nullptr;
}

#endif
