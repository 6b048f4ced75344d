#include <inttypes.h>

#include "device.h"

static tenon_status allocate(void *instance, int64_t bytes, void **out_handle) {
  const device *on = instance;
  cl_int result = CL_SUCCESS;
  *out_handle = clCreateBuffer(on->context, CL_MEM_READ_WRITE, bytes, nullptr, &result);
  if (result == CL_INVALID_BUFFER_SIZE) {
    return on->host->fail(TENON_OUT_OF_MEMORY,
                          "a buffer of %" PRId64 " bytes is needed, but %s allows %" PRId64, bytes,
                          on->name, on->max_buffer_bytes);
  }
  return device_check(on, result, "allocating a buffer");
}

static void release(void *instance, void *handle) {
  clReleaseMemObject(handle);
}

static bool is_staged(const device *on, int64_t bytes) {
  return on->has_own_memory && bytes <= MOST_STAGED_BYTES;
}

static tenon_status upload(void *instance, tenon_ref to, const void *from, int64_t bytes) {
  device *on = instance;
  const cl_int result = is_staged(on, bytes)
                            ? staged_write(&on->ring, on->queue, to, from, bytes)
                            : clEnqueueWriteBuffer(on->queue, to.data, CL_TRUE, to.offset, bytes,
                                                   from, 0, nullptr, nullptr);
  return device_check(on, result, "writing a buffer");
}

static tenon_status download(void *instance, void *to, tenon_ref from, int64_t bytes) {
  device *on = instance;
  const cl_int result = is_staged(on, bytes)
                            ? staged_read(&on->ring, on->queue, to, from, bytes)
                            : clEnqueueReadBuffer(on->queue, from.data, CL_TRUE, from.offset, bytes,
                                                  to, 0, nullptr, nullptr);
  return device_check(on, result, "reading a buffer");
}

static tenon_status copy(void *instance, tenon_ref to, tenon_ref from, int64_t bytes) {
  const device *on = instance;
  return device_check(on,
                      clEnqueueCopyBuffer(on->queue, from.data, to.data, from.offset, to.offset,
                                          bytes, 0, nullptr, nullptr),
                      "copying a buffer");
}

static tenon_status finish(void *instance) {
  const device *on = instance;
  return device_check(on, clFinish(on->queue), "running kernels");
}

static tenon_status import(void *instance, void *handle, int64_t *out_bytes) {
  const device *on = instance;
  cl_mem_object_type type = 0;
  cl_context context = nullptr;
  size_t bytes = 0;
  if (clGetMemObjectInfo(handle, CL_MEM_TYPE, sizeof type, &type, nullptr) != CL_SUCCESS ||
      clGetMemObjectInfo(handle, CL_MEM_CONTEXT, sizeof(cl_context), &context, nullptr) !=
          CL_SUCCESS ||
      clGetMemObjectInfo(handle, CL_MEM_SIZE, sizeof bytes, &bytes, nullptr) != CL_SUCCESS ||
      type != CL_MEM_OBJECT_BUFFER)
    return on->host->fail(TENON_INVALID, "the handle is no OpenCL buffer");
  if (context != on->context) {
    return on->host->fail(TENON_INVALID,
                          "the buffer belongs to another OpenCL context than the backend's queue");
  }
  *out_bytes = (int64_t)bytes;
  return device_check(on, clRetainMemObject(handle), "retaining a buffer");
}

const tenon_memory device_memory = {
    sizeof(tenon_memory), allocate, release, upload, download, copy, finish, import};
