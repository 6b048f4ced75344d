// Loading, compiling and unloading a model leave nothing behind, even when memory runs out.
#include "failing.h"
#include "tenon/onnx.h"
#include "testing.h"

static tenon_status load_and_unload(const void *backend_name) {
  tenon_backend *backend = nullptr;
  tenon_onnx_model *model = nullptr;
  tenon_module *module = nullptr;
  tenon_function *function = nullptr;
  tenon_executable *executable = nullptr;
  tenon_context *context = nullptr;
  tenon_status status = tenon_backend_open(backend_name, nullptr, &backend);
  if (status == TENON_OK) status = tenon_onnx_open(TEST_MODULES "/classifier.onnx", &model);
  if (status == TENON_OK) status = tenon_module_create(&module);
  if (status == TENON_OK) status = tenon_onnx_build(model, module, nullptr, &function);
  tenon_onnx_close(model);
  if (status == TENON_OK) status = tenon_compile(function, backend, nullptr, &executable);
  tenon_module_destroy(module);
  if (status == TENON_OK) status = tenon_context_create(executable, &context);
  tenon_context_destroy(context);
  tenon_executable_destroy(executable);
  tenon_backend_close(backend);
  return status;
}

static const char *const names[] = {"cpu", "interp", "opencl"};

// No backend is open in between, so each round loads the plug-in and starts its threads.
static void a_hundred_rounds_leak_nothing(void **state) {
  for (int32_t i = 0; i < 2 + HAS_OPENCL; i++) {
    OK(load_and_unload(names[i]));
    allocations_start(0, i == 2);
    tenon_status status = TENON_OK;
    for (int32_t round = 0; round < 100 && status == TENON_OK; round++)
      status = load_and_unload(names[i]);
    const allocations seen = allocations_stop();
    OK(status);
    assert_true(seen.made > 1000);
    assert_int_equal(seen.live, 0);
  }
}

static void each_allocation_may_fail(void **state) {
  for (int32_t i = 0; i < 2 + HAS_OPENCL; i++)
    assert_true(fail_in_turn(load_and_unload, names[i], i == 2, names[i]) > 50);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_hundred_rounds_leak_nothing),
      cmocka_unit_test_setup_teardown(each_allocation_may_fail, open_backends, close_backends)};
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
