// Stands in front of the OpenCL driver, so that its objects are counted and failed like memory.
// Programs and kernels are empty, which makes thousands of compiles quick. Nothing can be run.
#include <CL/cl.h>
#include <stdlib.h>

#include "allocations.h"

// The disk cache would give real programs.
__attribute__((constructor)) static void hide_disk_cache(void) {
  setenv("TENON_CACHE_DIR", TEST_MODULES "/no-cache", 1);
}

static void *create(cl_int *out_result) {
  void *made = allocations_admit() ? malloc(1) : nullptr;
  allocations_add(made);
  if (out_result != nullptr) *out_result = made != nullptr ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY;
  return made;
}

static cl_int release(void *object) {
  free(object);
  return CL_SUCCESS;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-non-const-parameter)
TENON_EXPORT cl_program clCreateProgramWithSource(cl_context context, cl_uint count,
                                                  const char **texts, const size_t *lengths,
                                                  cl_int *out_result) {
  return create(out_result);
}

TENON_EXPORT cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                                   const char *options,
                                   void(CL_CALLBACK *notify)(cl_program, void *), void *user) {
  return CL_SUCCESS;
}

// With no binary to give, nothing gets into the disk cache.
TENON_EXPORT cl_int clGetProgramInfo(cl_program program, cl_program_info name, size_t size,
                                     void *value, size_t *out_size) {
  return CL_INVALID_OPERATION;
}

TENON_EXPORT cl_int clReleaseProgram(cl_program program) {
  return release(program);
}

TENON_EXPORT cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *out_result) {
  return create(out_result);
}

TENON_EXPORT cl_int clReleaseKernel(cl_kernel kernel) {
  return release(kernel);
}

TENON_EXPORT cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                                   cl_int *out_result) {
  return create(out_result);
}

TENON_EXPORT cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                                         size_t offset, size_t size, const void *from,
                                         cl_uint count, const cl_event *after, cl_event *event) {
  return CL_SUCCESS;
}

TENON_EXPORT cl_int clReleaseMemObject(cl_mem buffer) {
  return release(buffer);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-non-const-parameter)
