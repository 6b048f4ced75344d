// Buffers and arenas in memory of the caller's.
#include "testing.h"

static void a_context_works_in_the_arena_that_it_is_given(void **state) {
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(1, 2));
  const tenon_value *w = constant(&s, F32(2, 2), FLOATS(1, 2, 3, 4));
  const tenon_value *hidden = node(&s, "fully_connected", NULL, VALUES(x, w));
  output(&s, "y", node(&s, "fully_connected", NULL, VALUES(hidden, w)));
  for (tenon_backend **backend = backends; *backend != NULL; backend++) {
    tenon_executable *executable = compile(&s, *backend, NULL);
    const int64_t bytes = tenon_executable_arena_bytes(executable);
    tenon_buffer *arena = NULL;
    tenon_context *context = NULL;
    float y[2];
    float before[16] = {-1};
    OK(tenon_buffer_create(*backend, 64 + bytes, &arena));
    OK(tenon_buffer_write(arena, 0, before, sizeof before));
    FAILS(tenon_context_create_in(executable, arena, 4, &context), TENON_INVALID, "not aligned");
    FAILS(tenon_context_create_in(executable, arena, 128, &context), TENON_INVALID, "do not fit");
    OK(tenon_context_create_in(executable, arena, 64, &context));
    bind_ports(executable, context, PORTS({"x", FLOATS(1, 1)}, {"y", y}));
    OK(tenon_run(context));
    assert_floats(y, FLOATS(22, 32), 2, 0);
    tenon_context_destroy(context);
    OK(tenon_buffer_read(arena, 0, before, sizeof before));
    assert_floats(before, FLOATS(-1, 0), 2, 0);
    tenon_buffer_destroy(arena);
    tenon_executable_destroy(executable);
  }
  tenon_module_destroy(s.module);
}

static void only_a_host_backend_wraps_memory(void **state) {
  for (tenon_backend **backend = backends; *backend != NULL; backend++) {
    float memory[2] = {1, 2};
    tenon_buffer *buffer = NULL;
    if (tenon_backend_describe(*backend)->has_device_memory) {
      FAILS(tenon_buffer_wrap(*backend, memory, sizeof memory, &buffer), TENON_INVALID,
            "device memory");
      continue;
    }
    OK(tenon_buffer_wrap(*backend, memory, sizeof memory, &buffer));
    OK(tenon_buffer_write(buffer, 4, FLOATS(7), 4));
    tenon_buffer_destroy(buffer);
    assert_floats(memory, FLOATS(1, 7), 2, 0);
  }
}

static void views_take_no_step(void **state) {
  const tenon_shape_attrs flat = {{1, {4}}};
  const tenon_shape_attrs square = {{2, {2, 2}}};
  sketch s = start_sketch();
  const tenon_value *x = node(&s, "reshape", &flat, VALUES(placeholder(&s, "x", F32(2, 2))));
  const tenon_value *a = node(&s, "clamp", &(tenon_clamp_attrs){{0, 9}}, VALUES(x));
  const tenon_value *view = node(&s, "reshape", &square, VALUES(a));
  // The memory of `a` stays taken while only its view is read later.
  const tenon_value *b =
      node(&s, "fully_connected", NULL, VALUES(view, constant(&s, F32(2, 2), FLOATS(1, 2, 3, 4))));
  const tenon_value *c =
      node(&s, "fully_connected", NULL, VALUES(b, constant(&s, F32(2, 2), FLOATS(0, 1, 1, 0))));
  const tenon_value *d = node(&s, "concat", NULL, VALUES(c, view));
  const tenon_value *y = node(&s, "reshape", &(tenon_shape_attrs){{1, {8}}}, VALUES(d));
  output(&s, "y", y);
  output(&s, "again", y);
  for (tenon_backend **backend = backends; *backend != NULL; backend++) {
    tenon_executable *executable = compile(&s, *backend, NULL);
    assert_int_equal(tenon_executable_step_count(executable), 4);
    float got[2][8];
    OK(try_run(executable, PORTS({"x", FLOATS(-1, 1, 2, 3)}, {"y", got[0]}, {"again", got[1]})));
    for (int32_t i = 0; i < 2; i++) assert_floats(got[i], FLOATS(4, 3, 16, 11, 0, 1, 2, 3), 8, 0);
    tenon_executable_destroy(executable);
  }
  tenon_module_destroy(s.module);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_context_works_in_the_arena_that_it_is_given),
      cmocka_unit_test(only_a_host_backend_wraps_memory),
      cmocka_unit_test(views_take_no_step),
  };
  return cmocka_run_group_tests(tests, open_backends, close_backends);
}
