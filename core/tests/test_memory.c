// Buffers and arenas in memory of the caller's.
#include "testing.h"

static void a_context_works_in_the_arena_that_it_is_given(void **state) {
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(1, 2));
  const tenon_value *w = constant(&s, F32(2, 2), FLOATS(1, 2, 3, 4));
  const tenon_value *hidden = node(&s, "fully_connected", nullptr, VALUES(x, w));
  output(&s, "y", node(&s, "fully_connected", nullptr, VALUES(hidden, w)));
  for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
    tenon_executable *executable = compile(&s, *backend, nullptr);
    const int64_t bytes = tenon_executable_arena_bytes(executable);
    tenon_buffer *arena = nullptr;
    tenon_context *context = nullptr;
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
  for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
    float memory[2] = {1, 2};
    tenon_buffer *buffer = nullptr;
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
  const tenon_value *b = node(&s, "fully_connected", nullptr,
                              VALUES(view, constant(&s, F32(2, 2), FLOATS(1, 2, 3, 4))));
  const tenon_value *c =
      node(&s, "fully_connected", nullptr, VALUES(b, constant(&s, F32(2, 2), FLOATS(0, 1, 1, 0))));
  const tenon_value *d = node(&s, "concat", nullptr, VALUES(c, view));
  const tenon_value *y = node(&s, "reshape", &(tenon_shape_attrs){{1, {8}}}, VALUES(d));
  output(&s, "y", y);
  output(&s, "again", y);
  for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
    tenon_executable *executable = compile(&s, *backend, nullptr);
    assert_int_equal(tenon_executable_step_count(executable), 3);
    float got[2][8];
    OK(try_run(executable, PORTS({"x", FLOATS(-1, 1, 2, 3)}, {"y", got[0]}, {"again", got[1]})));
    for (int32_t i = 0; i < 2; i++) assert_floats(got[i], FLOATS(4, 3, 16, 11, 0, 1, 2, 3), 8, 0);
    tenon_executable_destroy(executable);
  }
  tenon_module_destroy(s.module);
}

static const tenon_value *at_most(sketch *in, const tenon_value *x, double high) {
  return node(in, "clamp", &(tenon_clamp_attrs){{-9, high}}, VALUES(x));
}

static const tenon_value *join(sketch *in, const tenon_value *const *pieces, int32_t count) {
  return node(in, "concat", &(tenon_concat_attrs){-1}, pieces, count);
}

static const tenon_value *reshape(sketch *in, const tenon_value *x, tenon_list shape) {
  return node(in, "reshape", &(tenon_shape_attrs){shape}, VALUES(x));
}

static int64_t concat_steps(const tenon_executable *executable) {
  int64_t count = 0;
  for (int64_t i = 0; i < tenon_executable_step_count(executable); i++)
    count += strcmp(tenon_executable_step(executable, i)->variant->op, "concat") == 0;
  return count;
}

// Runs a function of x = {5, 1} whose outputs are y and z, and destroys it.
static void assert_joins(sketch *s, int64_t steps, const float *y, int64_t y_count, const float *z,
                         int64_t z_count) {
  for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
    tenon_executable *executable = compile(s, *backend, nullptr);
    assert_int_equal(concat_steps(executable), steps);
    float got[2][16] = {{0}};
    OK(try_run(executable, PORTS({"x", FLOATS(5, 1)}, {"y", got[0]}, {"z", got[1]})));
    assert_floats(got[0], y, y_count, 0);
    assert_floats(got[1], z, z_count, 0);
    assert_true(got[0][y_count] == 0 && got[1][z_count] == 0);
    tenon_executable_destroy(executable);
  }
  tenon_module_destroy(s->module);
}

static void pieces_are_written_into_the_output(void **state) {
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(1, 2));
  const tenon_value *a = at_most(&s, x, 4);
  const tenon_value *b = at_most(&s, x, 3);
  const tenon_value *b_line = reshape(&s, b, (tenon_list){1, {2}});
  const tenon_value *inner = join(&s, VALUES(a, constant(&s, F32(1, 0), nullptr), b));
  const tenon_value *outer = join(&s, VALUES(at_most(&s, x, 2), inner));
  output(&s, "y", reshape(&s, outer, (tenon_list){1, {6}}));
  // A piece that is viewed as an output is copied there.
  output(&s, "z", reshape(&s, b_line, (tenon_list){2, {2, 1}}));
  assert_joins(&s, 0, FLOATS(2, 1, 4, 1, 3, 1), 6, FLOATS(3, 1), 2);
}

static void a_result_in_the_arena_lives_as_long_as_any_piece(void **state) {
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(1, 2));
  const tenon_value *swap = constant(&s, F32(2, 2), FLOATS(0, 1, 1, 0));
  const tenon_value *a = at_most(&s, x, 4);
  const tenon_value *b = node(&s, "fully_connected", nullptr, VALUES(x, swap));
  b = node(&s, "fully_connected", nullptr, VALUES(b, swap));
  output(&s, "y", at_most(&s, join(&s, VALUES(a, b)), 9));
  const tenon_value *later = node(&s, "fully_connected", nullptr, VALUES(x, swap));
  later = node(&s, "fully_connected", nullptr, VALUES(later, swap));
  // The first concat has `b`, so this one copies.
  output(&s, "z", join(&s, VALUES(b, later, a)));
  assert_joins(&s, 1, FLOATS(4, 1, 5, 1), 4, FLOATS(5, 1, 5, 1, 4, 1), 6);
}

static void pieces_with_a_place_of_their_own_are_copied(void **state) {
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(1, 2));
  const tenon_value *twice = at_most(&s, x, 4);
  const tenon_value *named = at_most(&s, x, 3);
  const tenon_value *column = reshape(&s, at_most(&s, x, 2), (tenon_list){2, {2, 1}});
  const tenon_value *other = reshape(&s, at_most(&s, x, 0), (tenon_list){2, {2, 1}});
  const tenon_value *parts[] = {
      join(&s, VALUES(twice, reshape(&s, twice, (tenon_list){2, {1, 2}}))), join(&s, VALUES(x)),
      join(&s, VALUES(named)),
      reshape(&s, join(&s, VALUES(column, other)), (tenon_list){2, {1, 4}})};
  output(&s, "y", join(&s, parts, TENON_COUNT(parts)));
  output(&s, "z", named);
  assert_joins(&s, 4, FLOATS(4, 1, 4, 1, 5, 1, 3, 1, 2, 0, 1, 0), 12, FLOATS(3, 1), 2);
}

static void only_pieces_that_keep_their_scale_are_written_in_place(void **state) {
  static const tenon_quantization second[] = {{1, 0}, {0.5F, 0}, {1, 3}};
  for (int32_t i = 0; i < TENON_COUNT(second); i++) {
    sketch s = start_sketch();
    const tenon_value *x = placeholder(&s, "x", F32(1, 2));
    s.quantization = second[i];
    const tenon_value *b = node(&s, "convert", &(tenon_convert_attrs){TENON_QS8}, VALUES(x));
    s.quantization = second[0];
    const tenon_value *a = node(&s, "convert", &(tenon_convert_attrs){TENON_QS8}, VALUES(x));
    const tenon_value *joined = join(&s, VALUES(a, b));
    s.quantization = (tenon_quantization){};
    output(&s, "y", node(&s, "convert", &(tenon_convert_attrs){TENON_F32}, VALUES(joined)));
    assert_joins(&s, i > 0, FLOATS(5, 1, 5, 1), 4, nullptr, 0);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_context_works_in_the_arena_that_it_is_given),
      cmocka_unit_test(only_a_host_backend_wraps_memory),
      cmocka_unit_test(views_take_no_step),
      cmocka_unit_test(pieces_are_written_into_the_output),
      cmocka_unit_test(a_result_in_the_arena_lives_as_long_as_any_piece),
      cmocka_unit_test(pieces_with_a_place_of_their_own_are_copied),
      cmocka_unit_test(only_pieces_that_keep_their_scale_are_written_in_place),
  };
  return cmocka_run_group_tests(tests, open_backends, close_backends);
}
