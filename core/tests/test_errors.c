// Bad graphs, bindings and input values get a status and a message that names the cause.
#include "testing.h"

static void types_are_checked(void **state) {
  tenon_tensor tensor;
  FAILS(tenon_tensor_describe(F32(2, -1), &tensor), TENON_INVALID, "f32[2,-1] has a negative size");
  FAILS(tenon_tensor_describe(F32(INT64_C(1) << 32, INT64_C(1) << 32), &tensor), TENON_INVALID,
        "overflows");
  FAILS(tenon_tensor_describe(F32(0, INT64_MAX, INT64_MAX), &tensor), TENON_INVALID, "overflows");
  FAILS(tenon_tensor_describe(&(tenon_type){TENON_F32, 9}, &tensor), TENON_INVALID, "rank 9");
  FAILS(tenon_tensor_describe(TYPE(TENON_QS8, 4), &tensor), TENON_INVALID, "scale");
  FAILS(tenon_tensor_describe(&(tenon_type){TENON_QS8, .quantization = {1, 128}}, &tensor),
        TENON_INVALID, "zero point 128");
  FAILS(tenon_tensor_describe(nullptr, &tensor), TENON_INVALID, "NULL");
}

static void nodes_are_checked_when_they_are_added(void **state) {
  sketch s = start_sketch();
  sketch other = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(1, 4, 4, 6));
  const tenon_value *w = placeholder(&s, "w", F32(4, 3, 3, 6));
  const tenon_conv2d_attrs defaults = TENON_CONV2D_DEFAULTS;
  tenon_conv2d_attrs attrs[5] = {defaults, defaults, defaults, defaults, defaults};
  attrs[0].stride[1] = 0;
  attrs[1].dilation[0] = 2;
  attrs[2].groups = 3;
  attrs[3].clamp[0] = NAN;
  attrs[4].pad[0] = attrs[4].pad[1] = INT64_C(1) << 40;
  static const char *const causes[] = {"node '0' (conv2d): stride is 0",
                                       "does not fit the padded input's height of 4", "3 groups",
                                       "clamp is [nan", "overflows"};
  for (int32_t i = 0; i < 5; i++)
    FAILS(try_node(&s, "conv2d", &attrs[i], VALUES(x, w)), TENON_INVALID, causes[i]);
  FAILS(try_node(&s, "conv3d", nullptr, VALUES(x, w)), TENON_INVALID, "no operator 'conv3d'");
  FAILS(try_node(&s, "conv2d", nullptr, VALUES(x)), TENON_INVALID, "needs 2");
  FAILS(try_node(&s, "conv2d", nullptr, VALUES(x, nullptr)), TENON_INVALID, "input 1 is NULL");
  FAILS(try_node(&s, "conv2d", nullptr, VALUES(x, w, x)), TENON_INVALID,
        "bias is f32[1,4,4,6], but must be f32[4]");
  FAILS(try_node(&s, "matmul", nullptr, VALUES(x, w)), TENON_INVALID, "rank 3");
  FAILS(try_node(&s, "concat", nullptr, VALUES(x, w)), TENON_INVALID, "x1 is f32[4,3,3,6]");
  FAILS(try_node(&s, "reduce", &(tenon_reduce_attrs){{2, {3, -1}}}, VALUES(x)), TENON_INVALID,
        "axis 3 twice");
  FAILS(try_node(&other, "clamp", nullptr, VALUES(x)), TENON_INVALID, "another module");

  tenon_executable *executable = nullptr;
  FAILS(tenon_compile(s.function, backends[1], nullptr, &executable), TENON_INVALID, "no output");
  output(&s, "y", node(&s, "conv2d", nullptr, VALUES(x, w)));
  FAILS(tenon_compile(s.function, backends[1], nullptr, &executable), TENON_INVALID,
        "w must be a constant");
  output(&other, "x", placeholder(&other, "x", F32(1)));
  FAILS(tenon_compile(other.function, backends[1], nullptr, &executable), TENON_INVALID,
        "named 'x'");
  tenon_module_destroy(s.module);
  tenon_module_destroy(other.module);
}

static void check_bindings(tenon_backend *backend, const tenon_executable *executable) {
  float memory[9] = {};
  tenon_context *context = nullptr;
  tenon_buffer *buffer = nullptr;
  OK(tenon_context_create(executable, &context));
  OK(tenon_buffer_create(backend, 32, &buffer));
  FAILS(tenon_run(context), TENON_INVALID, "'x' is not bound");
  FAILS(tenon_bind_input(context, "z", memory, 16), TENON_INVALID, "named 'z'");
  FAILS(tenon_bind_input(context, "y", memory, 16), TENON_INVALID, "is an output");
  FAILS(tenon_bind_input(context, "x", memory, 12), TENON_INVALID, "16 bytes, not 12");
  FAILS(tenon_bind_buffer(context, "x", buffer, 20), TENON_INVALID, "do not fit");
  FAILS(tenon_bind_buffer(context, "x", buffer, 2), TENON_INVALID, "not aligned");
  OK(tenon_bind_input(context, "x", memory, 16));
  OK(tenon_bind_output(context, "y", memory + 3, 16));
  FAILS(tenon_run(context), TENON_INVALID, "overlaps");
  OK(tenon_bind_buffer(context, "x", buffer, 0));
  OK(tenon_bind_buffer(context, "y", buffer, 12));
  FAILS(tenon_run(context), TENON_INVALID, "overlaps");
  OK(tenon_bind_buffer(context, "y", buffer, 16));
  OK(tenon_buffer_write(buffer, 0, FLOATS(-1, 2, -3, 4), 16));
  OK(tenon_run(context));
  OK(tenon_buffer_read(buffer, 16, memory, 16));
  assert_floats(memory, FLOATS(0, 2, 0, 4), 4, 0);
  tenon_context_destroy(context);
  tenon_buffer_destroy(buffer);
}

static void bindings_are_checked(void **state) {
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(4));
  output(&s, "y", node(&s, "clamp", &(tenon_clamp_attrs){{0, INFINITY}}, VALUES(x)));
  for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
    tenon_executable *executable = compile(&s, *backend, nullptr);
    check_bindings(*backend, executable);
    tenon_executable_destroy(executable);
  }
  tenon_module_destroy(s.module);
}

static void a_bad_index_or_length_is_named_and_the_context_goes_on(void **state) {
  static const struct {
    int64_t indices[4];
    int32_t lengths[2];
    const char *message;
  } inputs[] = {
      {{0, 1, 7, 2}, {1, 3}, "(sparse_lengths_sum): indices[2] is 7, but the table has 3 rows"},
      {{0, 1, 1, INT64_MIN}, {1, 3}, "indices[3] is -9223372036854775808"},
      {{0, 1, 1, 2}, {5, -1}, "lengths[1] is -1"},
      {{0, 1, 1, 2}, {2, 3}, "add up to 5, but there are 4 indices"},
      {{0, 1, 1, 2}, {1, 3}, nullptr}};
  sketch s = start_sketch();
  const tenon_value *operands[] = {
      constant(&s, F32(3, 1), FLOATS(1, 10, 100)), placeholder(&s, "indices", TYPE(TENON_I64, 4)),
      placeholder(&s, "lengths", TYPE(TENON_I32, 2)), constant(&s, F32(4), FLOATS(1, 1, 2, 1))};
  output(&s, "y", node(&s, "sparse_lengths_sum", nullptr, operands, 4));
  for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
    tenon_executable *executable = compile(&s, *backend, nullptr);
    tenon_context *context = nullptr;
    OK(tenon_context_create(executable, &context));
    float y[2];
    for (int32_t i = 0; i < TENON_COUNT(inputs); i++) {
      bind_ports(executable, context,
                 PORTS({"indices", inputs[i].indices}, {"lengths", inputs[i].lengths}, {"y", y}));
      FAILS(tenon_run(context), inputs[i].message != nullptr ? TENON_INVALID : TENON_OK,
            inputs[i].message != nullptr ? inputs[i].message : "");
    }
    assert_floats(y, FLOATS(1, 130), 2, 0);
    tenon_context_destroy(context);
    tenon_executable_destroy(executable);
  }
  tenon_module_destroy(s.module);
}

static void an_index_outside_its_window_is_named(void **state) {
  const tenon_pool_attrs attrs = {{1, 2}, {1, 2}, {0}, {1, 1}, {1, 1, 4, 1}};
  sketch s = start_sketch();
  const tenon_value *operands[] = {placeholder(&s, "dy", F32(1, 1, 2, 1)),
                                   placeholder(&s, "index", TYPE(TENON_I32, 1, 1, 2, 1))};
  output(&s, "dx", node(&s, "max_pool2d_grad", &attrs, operands, 2));
  for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
    tenon_executable *executable = compile(&s, *backend, nullptr);
    float dx[4];
    FAILS(try_run(executable,
                  PORTS({"dy", FLOATS(1, 2)}, {"index", (const int32_t[]){1, 1}}, {"dx", dx})),
          TENON_INVALID, "index[1] is 1, which is outside its window");
    tenon_executable_destroy(executable);
  }
  tenon_module_destroy(s.module);
}

// Two images of 3 by 4 pixels and 2 channels, with one window each. `taps` has a bit for each
// pixel.
static void try_every_index(const tenon_pool_attrs *attrs, uint32_t taps, int32_t first_tap) {
  enum { IMAGE = 24 };
  sketch s = start_sketch();
  const tenon_value *operands[] = {placeholder(&s, "dy", F32(2, 1, 1, 2)),
                                   placeholder(&s, "index", TYPE(TENON_I32, 2, 1, 1, 2))};
  output(&s, "dx", node(&s, "max_pool2d_grad", attrs, operands, 2));
  for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
    tenon_executable *executable = compile(&s, *backend, nullptr);
    for (int32_t tried = -IMAGE; tried < 3 * IMAGE; tried++) {
      const int32_t index[] = {2 * first_tap, 2 * first_tap + 1, IMAGE + 2 * first_tap, tried};
      const bool is_tap = tried / IMAGE == 1 && tried % 2 == 1 && (taps >> tried % IMAGE / 2 & 1);
      float dx[2 * IMAGE];
      FAILS(try_run(executable, PORTS({"dy", FLOATS(1, 2, 3, 4)}, {"index", index}, {"dx", dx})),
            is_tap ? TENON_OK : TENON_INVALID, is_tap ? "" : "index[3]");
    }
    tenon_executable_destroy(executable);
  }
  tenon_module_destroy(s.module);
}

static void only_a_real_tap_of_its_image_and_channel_is_an_index(void **state) {
  try_every_index(&(tenon_pool_attrs){{3, 3}, {4, 4}, {1, 0, 0, 0}, {1, 1}, {2, 3, 4, 2}}, 0x077,
                  0);
  try_every_index(&(tenon_pool_attrs){{3, 3}, {1, 1}, {2, 1, 0, 0}, {2, 2}, {2, 3, 4, 2}}, 0xa0a,
                  1);
}

// The leak checker sees whether each call has freed what it took.
static void a_spent_module_goes_with_what_it_adopted_even_in_a_failure(void **state) {
  for (int32_t fails = 0; fails < 2; fails++) {
    sketch s = start_sketch();
    float *weights = random_floats(1, 0);
    const float weight = *weights;
    const tenon_value *w = nullptr;
    FAILS(tenon_module_adopt_constant(s.module, F32(1, 1), weights, 8, &w), TENON_INVALID, "not 8");
    OK(tenon_module_adopt_constant(s.module, F32(1, 1), weights, 4, &w));
    const tenon_value *y = placeholder(&s, "x", F32(1, 1));
    for (int32_t i = 0; i < 2; i++) y = node(&s, "fully_connected", nullptr, VALUES(y, w));
    output(&s, "y", y);
    const tenon_compile_options options = {TENON_SIZED(tenon_compile_options),
                                           .variant = fails ? "none" : nullptr,
                                           .spent_module = s.module};
    tenon_executable *executable = nullptr;
    assert_int_equal(tenon_compile(s.function, backends[1], &options, &executable),
                     fails ? TENON_INVALID : TENON_OK);
    if (fails) continue;
    float got = 0;
    OK(try_run(executable, PORTS({"x", FLOATS(1)}, {"y", &got})));
    assert_floats(&got, FLOATS(weight * weight), 1, 0);
    tenon_executable_destroy(executable);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(types_are_checked),
      cmocka_unit_test(nodes_are_checked_when_they_are_added),
      cmocka_unit_test(bindings_are_checked),
      cmocka_unit_test(a_bad_index_or_length_is_named_and_the_context_goes_on),
      cmocka_unit_test(an_index_outside_its_window_is_named),
      cmocka_unit_test(only_a_real_tap_of_its_image_and_channel_is_an_index),
      cmocka_unit_test(a_spent_module_goes_with_what_it_adopted_even_in_a_failure)};
  return cmocka_run_group_tests(tests, open_backends, close_backends);
}
