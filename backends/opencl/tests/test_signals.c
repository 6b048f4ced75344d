// Opening a device, building a program and running it leave the caller's signal handlers alone.
#include <signal.h>

#include "testing.h"

static void ignore(int number) {
}

static void handlers_stay_as_they_were(void **state) {
  static const int numbers[] = {SIGINT, SIGTERM, SIGFPE, SIGSEGV, SIGUSR1};
  for (int32_t i = 0; i < TENON_COUNT(numbers); i++)
    assert_true(signal(numbers[i], ignore) != SIG_ERR);
  tenon_backend *backend = nullptr;
  OK(tenon_backend_open("opencl", nullptr, &backend));
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(2));
  output(&s, "y", node(&s, "add", nullptr, VALUES(x, x)));
  float y[2];
  evaluate(&s, backend, PORTS({"x", FLOATS(1, 2)}, {"y", y}));
  assert_floats(y, FLOATS(2, 4), 2, 0);
  for (int32_t i = 0; i < TENON_COUNT(numbers); i++)
    assert_true(signal(numbers[i], SIG_DFL) == ignore);
  tenon_module_destroy(s.module);
  tenon_backend_close(backend);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(handlers_stay_as_they_were)};
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
