// The backend on the caller's own context, queue and buffers.
#include <CL/cl.h>
#include <unistd.h>

#include "tenon/dlpack.h"
#include "testing.h"

static cl_device_id device;

static int find_device(void **state) {
  open_backends(state);
  return clGetCommandQueueInfo(tenon_backend_describe(backends[2])->queue, CL_QUEUE_DEVICE,
                               sizeof(cl_device_id), &device, nullptr);
}

static tenon_status open_on(const char *name, cl_command_queue queue, const char *wanted,
                            tenon_backend **out_backend) {
  const tenon_backend_options options = {TENON_SIZED(tenon_backend_options), .queue = queue,
                                         .options = &(tenon_option){"device", wanted},
                                         .option_count = wanted != nullptr};
  return tenon_backend_open(name, &options, out_backend);
}

static cl_uint references(cl_mem memory) {
  cl_uint count = 0;
  clGetMemObjectInfo(memory, CL_MEM_REFERENCE_COUNT, sizeof count, &count, nullptr);
  return count;
}

static cl_uint holders(cl_context context) {
  cl_uint count = 0;
  clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, nullptr);
  return count;
}

static void a_run_takes_its_place_in_the_callers_queue(void **state) {
  cl_context own = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueue(own, device, 0, nullptr);
  cl_mem memory = clCreateBuffer(own, CL_MEM_READ_WRITE, 8 * sizeof(float), nullptr, nullptr);
  tenon_backend *backend = nullptr;
  OK(open_on("opencl", queue, nullptr, &backend));
  assert_ptr_equal(tenon_backend_describe(backend)->queue, queue);
  clReleaseCommandQueue(queue);

  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(4));
  output(&s, "y", node(&s, "clamp", &(tenon_clamp_attrs){{0, 3}}, VALUES(x)));
  tenon_executable *executable = compile(&s, backend, nullptr);
  assert_int_equal(tenon_executable_footprint(executable)->staging_bytes, 32);
  tenon_context *context = nullptr;
  tenon_buffer *buffer = nullptr;
  OK(tenon_context_create(executable, &context));
  FAILS(tenon_buffer_import(backends[2], memory, &buffer), TENON_INVALID, "another OpenCL context");
  FAILS(tenon_buffer_import(backends[1], memory, &buffer), TENON_INVALID, "takes no handles");
  OK(tenon_buffer_import(backend, memory, &buffer));
  assert_ptr_equal(tenon_buffer_handle(buffer), memory);
  OK(tenon_bind_buffer(context, "x", buffer, 0));
  DLTensor y = {memory, {kDLOpenCL, 0}, 1, {kDLFloat, 32, 1}, (int64_t[]){4}, nullptr, 20};
  FAILS(tenon_bind_dlpack(context, "y", &y), TENON_INVALID, "do not fit a buffer of 32");
  y.byte_offset = 16;
  OK(tenon_bind_dlpack(context, "y", &y));
  OK(tenon_bind_dlpack(context, "y", &y));
  assert_int_equal(references(memory), 3);

  // Nothing waits between the caller's write, the run and the caller's read.
  const float values[] = {-1, 1, 2, 7};
  float got[4] = {};
  clEnqueueWriteBuffer(queue, memory, CL_FALSE, 0, sizeof values, values, 0, nullptr, nullptr);
  OK(tenon_submit(context));
  clEnqueueReadBuffer(queue, memory, CL_TRUE, 16, sizeof got, got, 0, nullptr, nullptr);
  assert_floats(got, FLOATS(0, 1, 2, 3), 4, 0);
  OK(tenon_wait(context));

  DLManagedTensor *outliving = nullptr;
  OK(tenon_dlpack_create(backend, F32(4), &outliving));
  tenon_context_destroy(context);
  tenon_buffer_destroy(buffer);
  tenon_executable_destroy(executable);
  tenon_module_destroy(s.module);
  tenon_backend_close(backend);
  outliving->deleter(outliving);
  // A driver's own thread may let go of a command a little after it has finished.
  for (int32_t i = 0; i < 5000 && references(memory) > 1; i++) usleep(1000);
  assert_int_equal(references(memory), 1);
  clReleaseMemObject(memory);
  for (int32_t i = 0; i < 5000 && holders(own) > 1; i++) usleep(1000);
  assert_int_equal(holders(own), 1);
  clReleaseContext(own);
}

static void a_queue_that_cannot_be_used_is_refused(void **state) {
  cl_context own = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue =
      clCreateCommandQueue(own, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr);
  assert_non_null(queue);
  tenon_backend *backend = nullptr;
  FAILS(open_on("opencl", queue, nullptr, &backend), TENON_INVALID, "out of order");
  FAILS(open_on("opencl", queue, "cpu", &backend), TENON_INVALID, "settles the device");
  FAILS(open_on("cpu", queue, nullptr, &backend), TENON_INVALID, "takes no queue");
  clReleaseCommandQueue(queue);
  clReleaseContext(own);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_run_takes_its_place_in_the_callers_queue),
                                     cmocka_unit_test(a_queue_that_cannot_be_used_is_refused)};
  return cmocka_run_group_tests(tests, find_device, close_backends);
}
