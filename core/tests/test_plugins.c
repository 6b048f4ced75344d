// The loader, and the core's side of the ABI.
#include <unistd.h>

#include "testing.h"

static void count_message(void *user, tenon_log_level level, const char *message) {
  ++*(int32_t *)user;
}

static tenon_backend *open_frozen(void *packings) {
  const tenon_backend_options options = {TENON_SIZED(tenon_backend_options),
                                         .directories = TENON_NAMES(TEST_MODULES),
                                         .log = count_message, .log_user = packings};
  tenon_backend *backend = nullptr;
  OK(tenon_backend_open("frozen", &options, &backend));
  return backend;
}

static void a_failure_lists_each_path(void **state) {
  const tenon_backend_options options = {TENON_SIZED(tenon_backend_options),
                                         .directories = TENON_NAMES("/first")};
  tenon_backend *backend = nullptr;
  setenv("TENON_BACKEND_PATH", "/second:/third", 1);
  FAILS(tenon_backend_open("absent", &options, &backend), TENON_UNAVAILABLE, "No such file");
  const char *message = tenon_error_message();
  for (const char *const *path = TENON_NAMES("/first/libtenon-absent.so", "/second/", "/third/",
                                             "/lib/libtenon-absent.so");
       *path != nullptr; path++) {
    message = strstr(message, *path);
    assert_non_null(message);
    if (message == nullptr) return;
  }
  assert_null(backend);
}

static void the_working_directory_is_never_searched(void **state) {
  tenon_backend *backend = nullptr;
  assert_int_equal(chdir(TEST_MODULES), 0);
  setenv("TENON_BACKEND_PATH", "::", 1);
  FAILS(tenon_backend_open("frozen", nullptr, &backend), TENON_UNAVAILABLE,
        "cannot load backend 'frozen'");
  OK(tenon_backend_open("./libtenon-frozen.so", nullptr, &backend));
  tenon_backend_close(backend);
  setenv("TENON_BACKEND_PATH", TEST_MODULES, 1);
  OK(tenon_backend_open("frozen", nullptr, &backend));
  tenon_backend_close(backend);
}

static void another_abi_is_refused(void **state) {
  tenon_backend *backend = nullptr;
  FAILS(tenon_backend_open(TEST_MODULES "/libtenon-other_version.so", nullptr, &backend),
        TENON_UNAVAILABLE, "ABI version 2");
  FAILS(tenon_backend_open(TEST_MODULES "/libtenon-other_symbol.so", nullptr, &backend),
        TENON_UNAVAILABLE, "another ABI");
}

static void options_are_checked(void **state) {
  static const tenon_option wrong[] = {
      {"colour", "red"}, {"threads", "0"}, {"threads", "2x"}, {"isa", "sse"}};
  for (int32_t i = 0; i < TENON_COUNT(wrong); i++) {
    tenon_backend *backend = nullptr;
    const tenon_backend_options options = {TENON_SIZED(tenon_backend_options), .options = &wrong[i],
                                           .option_count = 1};
    FAILS(tenon_backend_open("cpu", &options, &backend), TENON_INVALID, wrong[i].key);
  }
}

static void a_kernel_never_gets_a_feature_that_it_lacks(void **state) {
  int32_t packings = 0;
  tenon_backend *backend = open_frozen(&packings);
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(1, 2));
  const tenon_value *w = constant(&s, F32(2, 2), FLOATS(1, 2, 3, 4));
  const tenon_value *product = node(&s, "fully_connected", nullptr, VALUES(x, w));
  output(&s, "y", node(&s, "clamp", &(tenon_clamp_attrs){{0, 8}}, VALUES(product)));
  tenon_executable *executable = compile(&s, backend, nullptr);
  assert_int_equal(step_count(executable), 2);
  assert_string_equal(tenon_executable_step(executable, 0)->variant->name, "short");
  float y[2];
  OK(try_run(executable, PORTS({"x", FLOATS(1, 2)}, {"y", y})));
  assert_floats(y, FLOATS(7, 8), 2, 0);
  tenon_executable_destroy(executable);

  output(&s, "z",
         node(&s, "fully_connected", nullptr, VALUES(x, w, constant(&s, F32(2), FLOATS(1, 1)))));
  FAILS(tenon_compile(s.function, backend, nullptr, &executable), TENON_UNSUPPORTED,
        "takes no bias");
  tenon_module_destroy(s.module);
  tenon_backend_close(backend);
}

static void functions_of_a_module_share_packed_weights(void **state) {
  int32_t packings = 0;
  tenon_backend *backend = open_frozen(&packings);
  sketch s = start_sketch();
  float *values = random_floats(90, 3);
  const tenon_value *w = constant(&s, F32(9, 5), values);
  tenon_executable *executables[3];
  for (int32_t i = 0; i < 3; i++) {
    OK(tenon_module_add_function(s.module, &s.function));
    const tenon_value *weights = i < 2 ? w : constant(&s, F32(9, 5), values + 45);
    output(
        &s, "y",
        node(&s, "fully_connected", nullptr, VALUES(placeholder(&s, "x", F32(i + 1, 9)), weights)));
    executables[i] = compile(&s, backend, nullptr);
    assert_int_equal(packings, i < 2 ? 1 : 2);
  }
  assert_string_equal(tenon_executable_step(executables[0], 0)->variant->name, "any");
  tenon_executable *refused = nullptr;
  FAILS(tenon_compile(
            s.function, backend,
            &(tenon_compile_options){TENON_SIZED(tenon_compile_options), .variant = "short"},
            &refused),
        TENON_UNSUPPORTED, "k is over 8");
  tenon_module_destroy(s.module);
  tenon_executable_destroy(executables[0]);
  const float rows[18] = {[0] = 1, [10] = 1};
  float y[10];
  OK(try_run(executables[1], PORTS({"x", rows}, {"y", y})));
  assert_floats(y, values, 10, 0);
  tenon_executable_destroy(executables[1]);
  tenon_executable_destroy(executables[2]);
  tenon_backend_close(backend);
  free(values);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_failure_lists_each_path),
                                     cmocka_unit_test(the_working_directory_is_never_searched),
                                     cmocka_unit_test(another_abi_is_refused),
                                     cmocka_unit_test(options_are_checked),
                                     cmocka_unit_test(a_kernel_never_gets_a_feature_that_it_lacks),
                                     cmocka_unit_test(functions_of_a_module_share_packed_weights)};
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
