// Nodes that run on another backend, and what an executable says of its time and memory.
#include "testing.h"

static void keep_message(void *user, tenon_log_level level, const char *message) {
  if (level == TENON_LOG_WARNING) strncpy(user, message, 255);
}

static tenon_backend *open_module(const char *name, void *warning) {
  const tenon_backend_options options = {TENON_SIZED(tenon_backend_options),
                                         .directories = TENON_NAMES(TEST_MODULES),
                                         .log = keep_message, .log_user = warning};
  tenon_backend *backend = nullptr;
  OK(tenon_backend_open(name, &options, &backend));
  return backend;
}

static tenon_status try_compile(const sketch *from, tenon_backend *backend, tenon_backend *first,
                                tenon_backend *second, tenon_executable **out_executable) {
  const tenon_compile_options options = {TENON_SIZED(tenon_compile_options),
                                         .fallbacks = (tenon_backend *[]){first, second, nullptr}};
  return tenon_compile(from->function, backend, &options, out_executable);
}

// `wanted` has the first letter of each step's backend.
static void assert_places(const tenon_executable *executable, const char *wanted) {
  char places[16] = "";
  for (int64_t i = 0; i < tenon_executable_step_count(executable); i++)
    places[i] = tenon_executable_step(executable, i)->backend->name[0];
  assert_string_equal(places, wanted);
}

static const tenon_value *clamp(sketch *in, const tenon_value *x, double high) {
  return node(in, "clamp", &(tenon_clamp_attrs){{0, high}}, VALUES(x));
}

static void a_node_falls_back_only_when_asked(void **state) {
  char warning[256] = "";
  tenon_backend *frozen = open_module("frozen", warning);
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(1, 2));
  const tenon_value *w = constant(&s, F32(2, 2), FLOATS(1, 2, 3, 4));
  const tenon_value *twice = node(&s, "add", nullptr, VALUES(x, x));
  // cpu could fuse this clamp, but then nothing would be left for the backend that was chosen.
  output(&s, "y", clamp(&s, node(&s, "fully_connected", nullptr, VALUES(twice, w)), 10));
  tenon_executable *executable = nullptr;
  FAILS(try_compile(&s, frozen, nullptr, nullptr, &executable), TENON_UNSUPPORTED, "has no kernel");
  FAILS(try_compile(&s, frozen, frozen, nullptr, &executable), TENON_UNSUPPORTED,
        "in f32; backend 'frozen' has no kernel");
  OK(try_compile(&s, frozen, frozen, backends[1], &executable));
  assert_places(executable, "cff");
  assert_non_null(strstr(warning, "node '0' (add) falls back to cpu: backend 'frozen' has no"));
  float y[2];
  OK(try_run(executable, PORTS({"x", FLOATS(1, 1)}, {"y", y})));
  assert_floats(y, FLOATS(8, 10), 2, 0);
  tenon_executable_destroy(executable);
  if (HAS_OPENCL) {
    FAILS(try_compile(&s, frozen, backends[2], nullptr, &executable), TENON_INVALID,
          "cannot be a fallback");
  }
  tenon_module_destroy(s.module);
  tenon_backend_close(frozen);
}

// The device has only clamp, so the steps between the clamps leave it.
static void steps_leave_a_device_and_come_back(void **state) {
  char warning[256] = "";
  tenon_backend *device = open_module("device", warning);
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(2, 2));
  const tenon_value *w = constant(&s, F32(2, 2), FLOATS(1, 2, 3, 4));
  const tenon_value *a = clamp(&s, clamp(&s, x, 5), 3);
  const tenon_value *b = node(&s, "fully_connected", nullptr, VALUES(a, w));
  const tenon_value *c = clamp(&s, node(&s, "add", nullptr, VALUES(w, b)), 20);
  output(&s, "b", b);
  output(&s, "w", w);
  const tenon_reduce_attrs sum = {{1, {1}}, TENON_REDUCE_MAX, TENON_NAN_PROPAGATE, false, 1, 2};
  output(&s, "y", node(&s, "reduce", &sum, VALUES(clamp(&s, c, 19))));
  output(&s, "c", c);
  for (int32_t fallback = 0; fallback < 2; fallback++) {
    tenon_executable *executable = nullptr;
    OK(try_compile(&s, device, backends[fallback], nullptr, &executable));
    assert_true(tenon_executable_footprint(executable)->fallback_bytes >= 128);
    assert_places(executable, fallback == 0 ? "ddiiddi" : "ddccddc");
    float got[3][4];
    float y[2] = {100, 200};
    OK(try_run(executable, PORTS({"x", FLOATS(-1, 2, 9, 3)}, {"b", got[0]}, {"c", got[1]},
                                 {"w", got[2]}, {"y", y})));
    assert_floats(got[0], FLOATS(6, 8, 12, 18), 4, 0);
    assert_floats(got[1], FLOATS(7, 10, 15, 20), 4, 0);
    assert_floats(got[2], FLOATS(1, 2, 3, 4), 4, 0);
    assert_floats(y, FLOATS(210, 419), 2, 0);
    tenon_executable_destroy(executable);
  }
  tenon_module_destroy(s.module);
  tenon_backend_close(device);
}

static void a_timed_run_finds_the_slow_step(void **state) {
  enum { SIDE = 256, SIZE = SIDE * SIDE, RUNS = 5 };
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(1, SIDE, SIDE));
  output(&s, "y", node(&s, "matmul", nullptr, VALUES(x, x)));
  output(&s, "z", clamp(&s, placeholder(&s, "small", F32(1)), 1));
  static float wanted[SIZE];
  static float y[SIZE];
  float *values = random_floats(SIZE, 2);
  float z = 0;
  evaluate(&s, backends[1], PORTS({"x", values}, {"y", wanted}, {"small", FLOATS(7)}, {"z", &z}));
  for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
    tenon_executable *executable = compile(&s, *backend, nullptr);
    tenon_context *context = nullptr;
    OK(tenon_context_create(executable, &context));
    bind_ports(executable, context,
               PORTS({"x", values}, {"y", y}, {"small", FLOATS(7)}, {"z", &z}));
    memset(y, 0, sizeof y);
    double least[2] = {INFINITY, INFINITY};
    double seconds[2];
    FAILS(tenon_run_timed(context, seconds, 1), TENON_INVALID, "2 steps to time, not 1");
    for (int32_t run = 0; run < RUNS; run++) {
      OK(tenon_run_timed(context, seconds, 2));
      for (int32_t i = 0; i < 2; i++) least[i] = fmin(least[i], seconds[i]);
    }
    assert_true(least[1] >= 0 && least[0] > least[1] && least[0] < 10);
    assert_floats(y, wanted, SIZE, 0);
    tenon_context_destroy(context);
    tenon_executable_destroy(executable);
  }
  free(values);
  tenon_module_destroy(s.module);
}

static void the_footprint_counts_each_constant_once(void **state) {
  char warning[256];
  tenon_backend *frozen = open_module("frozen", warning);
  sketch s = start_sketch();
  const tenon_value *y = placeholder(&s, "x", F32(1, 2));
  for (int32_t i = 0; i < 3; i++)
    y = node(&s, "fully_connected", nullptr,
             VALUES(y, constant(&s, F32(2, 2), FLOATS(1, 2, 3, 4))));
  output(&s, "y", y);
  output(&s, "kept", constant(&s, F32(1), FLOATS(1)));
  tenon_executable *executable = compile(&s, frozen, nullptr);
  const tenon_footprint wanted = {.constant_bytes = 16 + 4, .arena_bytes = 512};
  assert_memory_equal(tenon_executable_footprint(executable), &wanted, sizeof wanted);
  tenon_executable_destroy(executable);
  tenon_module_destroy(s.module);
  tenon_backend_close(frozen);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_node_falls_back_only_when_asked),
                                     cmocka_unit_test(steps_leave_a_device_and_come_back),
                                     cmocka_unit_test(a_timed_run_finds_the_slow_step),
                                     cmocka_unit_test(the_footprint_counts_each_constant_once)};
  return cmocka_run_group_tests(tests, open_backends, close_backends);
}
