// Tensors that come and go through DLPack.
#include "tenon/dlpack.h"
#include "testing.h"

static DLTensor host_floats(void *data, int rank, int64_t *shape, int64_t *strides) {
  return (DLTensor){data, {kDLCPU, 0}, rank, {kDLFloat, 32, 1}, shape, strides};
}

static tenon_context *start_clamp(tenon_backend *backend, tenon_executable **out_executable) {
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(2, 1, 2));
  output(&s, "y", node(&s, "clamp", &(tenon_clamp_attrs){{0, 3}}, VALUES(x)));
  *out_executable = compile(&s, backend, nullptr);
  tenon_module_destroy(s.module);
  tenon_context *context = nullptr;
  OK(tenon_context_create(*out_executable, &context));
  return context;
}

static void a_result_is_the_next_input(void **state) {
  for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
    tenon_executable *executable = nullptr;
    tenon_context *context = start_clamp(*backend, &executable);
    float values[] = {99, -1, 1, 2, 7};
    DLTensor x = host_floats(values, 3, (int64_t[]){2, 1, 2}, (int64_t[]){2, 77, 1});
    x.byte_offset = sizeof(float);
    DLManagedTensor *between = nullptr;
    DLManagedTensor *y = nullptr;
    OK(tenon_dlpack_create(*backend, F32(2, 1, 2), &between));
    OK(tenon_dlpack_create(nullptr, F32(2, 1, 2), &y));
    assert_int_equal(between->dl_tensor.device.device_type,
                     backend - backends < 2 ? kDLCPU : kDLOpenCL);
    OK(tenon_bind_dlpack(context, "x", &x));
    OK(tenon_bind_dlpack(context, "y", &between->dl_tensor));
    OK(tenon_run(context));
    OK(tenon_bind_dlpack(context, "x", &between->dl_tensor));
    FAILS(tenon_run(context), TENON_INVALID, "overlaps");
    OK(tenon_bind_dlpack(context, "y", &y->dl_tensor));
    OK(tenon_run(context));
    assert_floats(y->dl_tensor.data, FLOATS(0, 1, 2, 3), 4, 0);
    between->deleter(between);
    y->deleter(y);
    tenon_context_destroy(context);
    tenon_executable_destroy(executable);
  }
}

static void a_tensor_that_does_not_fit_is_refused(void **state) {
  tenon_executable *executable = nullptr;
  tenon_context *context = start_clamp(backends[1], &executable);
  float values[5];
  DLTensor x = host_floats(values, 2, (int64_t[]){2, 2}, nullptr);
  FAILS(tenon_bind_dlpack(context, "x", &x), TENON_INVALID, "'x' is f32[2,1,2], not f32[2,2]");
  x = host_floats(values, 3, (int64_t[]){2, 1, 2}, (int64_t[]){1, 1, 2});
  FAILS(tenon_bind_dlpack(context, "x", &x), TENON_INVALID, "axis 2 has stride 2, not 1");
  x.strides = nullptr;
  x.byte_offset = 2;
  FAILS(tenon_bind_dlpack(context, "x", &x), TENON_INVALID, "not aligned");
  x.device.device_type = kDLCUDA;
  FAILS(tenon_bind_dlpack(context, "x", &x), TENON_INVALID, "cannot reach");
  x.device.device_type = (DLDeviceType)0;
  FAILS(tenon_bind_dlpack(context, "x", &x), TENON_INVALID, "device");
  x.dtype.code = kDLInt;
  FAILS(tenon_bind_dlpack(context, "x", &x), TENON_INVALID, "not i32[2,1,2]");
  x.dtype.lanes = 4;
  FAILS(tenon_bind_dlpack(context, "x", &x), TENON_INVALID, "no dtype");
  x.ndim = 9;
  FAILS(tenon_bind_dlpack(context, "x", &x), TENON_INVALID, "rank 9");
  x = host_floats(values, 2, (int64_t[]){2, 1}, nullptr);
  x.dtype = (DLDataType){kDLComplex, 64, 1};
  OK(tenon_bind_dlpack(context, "x", &x));
  tenon_context_destroy(context);
  tenon_executable_destroy(executable);
}

static void every_plain_dtype_comes_back(void **state) {
  for (tenon_dtype dtype = 0; dtype < TENON_DTYPE_COUNT; dtype++) {
    if (tenon_dtype_in(dtype, TENON_DTYPES_QUANTIZED)) continue;
    DLManagedTensor *made = nullptr;
    tenon_type type;
    OK(tenon_dlpack_create(nullptr, TYPE(dtype, 3, 0, 2), &made));
    OK(tenon_dlpack_type(&made->dl_tensor, &type));
    assert_true(type.dtype == dtype && type.rank == 3 && type.shape[2] == 2);
    made->deleter(made);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_result_is_the_next_input),
                                     cmocka_unit_test(a_tensor_that_does_not_fit_is_refused),
                                     cmocka_unit_test(every_plain_dtype_comes_back)};
  return cmocka_run_group_tests(tests, open_backends, close_backends);
}
